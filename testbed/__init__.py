"""A real one-node Kubernetes cluster in namespaces of its own, and the means to drive it."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

ROOT = Path(__file__).resolve().parent.parent
IMAGES = ROOT / "target/images"
LOGS = Path(os.environ.get("TESTBED_LOGS", ROOT / "target/testbed-logs"))
AGENT = Path(os.environ.get("TESTBED_AGENT", IMAGES / "cpu-reaper"))
IS_VIRTUAL = os.environ.get("TESTBED_NODE") == "virtual"
TOOLS = Path(os.environ.get("CPU_REAPER_TOOLS", "/opt/cpu-reaper-tools"))
# On a tmpfs that only the cluster's mount namespace has.
STATE = Path("/run/testbed")
KUBECONFIG = STATE / "super-admin.conf"
NODE = "node-1"
ADDRESS = "10.89.0.1"
BUSYBOX = "testbed.invalid/busybox:1"


def until(what: str, condition: Callable[[], T | None], seconds: float = 60, every: float = 0.2) -> T:
    """Gives the first true value of `condition`. An emulated node gets four times as long."""
    seconds *= 4 if IS_VIRTUAL else 1
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:.0f} s for {what}")
        time.sleep(every)
    return value
