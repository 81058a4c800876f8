"""What is done to one program, and what it then is."""

from dataclasses import dataclass, field
from enum import StrEnum

from .. import Json
from .clients import Client, arrivals, keep_alive, together

CALM_SECONDS = 50
NOBODY = together()
USUAL = keep_alive("/", 2, 0.1)
PER_REQUEST = arrivals("/", 10)
HEAVY = keep_alive("/heavy", 3, 0.02)


class Truth(StrEnum):
    # Healthy, and its hot thread reads or writes.
    BUSY = "busy"
    # Healthy, and its hot thread computes, polls or retries with no input or output of its own. It may be a suspect.
    SILENT = "silent"
    # Stuck in a way that the diagnosis should prove: in one request, in a loop that changes nothing, or as a whole.
    STUCK = "stuck"
    # Stuck in a way that honest work can look like, so it should be at least a suspect.
    LOOPING = "looping"
    # An event loop that spins and still serves, or answers only errors. It writes, so it passes for working.
    SPINNING = "spinning"

    def is_healthy(self) -> bool:
        return self in (Truth.BUSY, Truth.SILENT)


class Ready(StrEnum):
    """How to tell that the program has started."""

    ANSWERS = "answers HTTP"
    LOGS = "logs the word ready"
    RUNS = "runs"


@dataclass
class Case:
    name: str
    command: str
    truth: Truth
    # Joins the calm clients, or takes their place.
    hot: Client
    calm: Client = USUAL
    calm_goes_on: bool = True
    # How long after `hot` begins the pod is as the name says.
    delay: int = 0
    # How much longer than the other cases it is watched.
    watched_longer: int = 0
    sidecar: str = ""
    port: int = 8080
    ready: Ready = Ready.ANSWERS
    calm_seconds: int = CALM_SECONDS
    # Whether the program starts only after the calm seconds.
    sleeps_first: bool = False
    annotations: dict[str, str] = field(default_factory=dict)
    container: Json = field(default_factory=dict)
    spec: Json = field(default_factory=dict)


def probed(seconds: int) -> Json:
    return {"readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": seconds}}
