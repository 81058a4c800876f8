"""What is done to each program, and whether it is then stuck."""

from dataclasses import dataclass, field

from .. import Json
from .clients import Client, after, arrivals, flood, keep_alive, messages, once, together

CALM_SECONDS = 50
NOBODY = together()
USUAL = keep_alive("/", 2, 0.1)
PER_REQUEST = arrivals("/", 10)
HEAVY = keep_alive("/heavy", 3, 0.02)
# As many connections in both, and nearly as many answers.
SOME_SLOW = together(USUAL, keep_alive("/", 2, 1))
SOME_HEAVY = together(USUAL, keep_alive("/heavy", 2, 0, patience=30))
STICK = once("/stick")
PROBE = {"readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1}}


@dataclass
class Case:
    name: str
    command: str
    is_stuck: bool
    # Joins the calm clients, or takes their place.
    hot: Client
    calm: Client = USUAL
    calm_goes_on: bool = True
    # How long after `hot` begins the pod is as the name says.
    delay: int = 0
    # How long it is watched from then on.
    watched_for: int = 26
    has_proxy: bool = False
    # Whether it answers HTTP, and so can be waited for.
    answers: bool = True
    is_ever_calm: bool = True
    container: Json = field(default_factory=dict)
    spec: Json = field(default_factory=dict)


def server(program: str, *more: str) -> list[Case]:
    """The three cases that every server has, and those of `more`."""
    # Java has twice the limit, and is faster.
    impatient = arrivals("/heavy", 24 if program == "java" else 8, patience=1)
    cases = {
        "flood": Case("", program, False, flood),
        "heavy": Case("", program, False, HEAVY),
        "stick": Case("", program, True, STICK),
        "leak": Case("", program, True, once("/leak")),
        "long-leak": Case("", program, True, once("/leak"), watched_for=100),
        "long-stick": Case("", program, True, STICK, watched_for=100),
        "collapse": Case("", program, False, arrivals("/heavy", 40, 1), calm_goes_on=False, watched_for=40),
        "spin": Case("", program, True, once("/spin")),
        "one-heavy-client": Case("", program, False, keep_alive("/heavy", 1, 0, patience=30)),
        "clients-give-up": Case("", program, False, impatient),
        "all-turn-heavy": Case("", program, False, keep_alive("/heavy", 2, 0, patience=30), calm_goes_on=False),
        "some-turn-heavy": Case("", program, False, SOME_HEAVY, calm=SOME_SLOW, calm_goes_on=False),
        "stick-per-request": Case("", program, True, STICK, calm=PER_REQUEST),
        "stick-while-hot": Case("", program, True, together(flood, after(15, STICK)), delay=15, watched_for=40),
        "stick-behind-proxy": Case("", program, True, STICK, has_proxy=True),
        "heavy-behind-proxy": Case("", program, False, HEAVY, has_proxy=True),
    }
    for name, case in cases.items():
        case.name = f"{program}-{name}"
    return [cases[name] for name in ("flood", "heavy", "stick", *more)]


UNDER_STRAIN = "clients-give-up", "one-heavy-client", "all-turn-heavy"
LEAKING = together(USUAL, once("/forget"))
CASES = [
    *server("java", "leak", "long-leak", "clients-give-up", "one-heavy-client", "stick-while-hot"),
    *server("node", "clients-give-up", "all-turn-heavy", "stick-per-request", "stick-while-hot", "stick-behind-proxy"),
    *server("python", "collapse", "clients-give-up", "one-heavy-client", "stick-while-hot", "heavy-behind-proxy"),
    *server("go", "long-stick", "collapse", "clients-give-up", "stick-per-request", "stick-while-hot"),
    *server("c", "all-turn-heavy"),
    *server("ruby", "spin", *UNDER_STRAIN),
    *server("php", "stick-while-hot", *UNDER_STRAIN),
    *server("perl", "stick-per-request", *UNDER_STRAIN),
    *server("rust", "spin", "some-turn-heavy", *UNDER_STRAIN),
    Case("c-flood-behind-proxy", "c", False, flood, has_proxy=True),
    Case("python-host-network", "python", False, HEAVY, spec={"hostNetwork": True}),
    Case("jobs-slow-requests", "jobs threads", False, keep_alive("/slow", 2, 0, patience=60), calm_goes_on=False),
    Case("jobs-leaked-socket-then-heavy", "jobs threads", False, keep_alive("/heavy", 1, 0), calm=LEAKING),
    Case("jobs-traffic-stops", "jobs threads", False, once("/batch"), calm_goes_on=False),
    Case("jobs-only-probes", "jobs one-thread", False, once("/block"), calm=NOBODY, container=PROBE),
    Case(
        "jobs-consumer-of-more", "jobs consume", False, NOBODY, calm=messages(CALM_SECONDS, 400, 50_000), answers=False
    ),
    Case(
        "jobs-consumer-of-harder", "jobs consume", False, NOBODY, calm=messages(CALM_SECONDS, 20, 10**7), answers=False
    ),
    Case("jobs-slow-warm-up", "jobs warm-up", False, NOBODY, answers=False, is_ever_calm=False),
    Case("jobs-computation", "jobs compute", False, NOBODY, calm=NOBODY, answers=False, is_ever_calm=False),
]
