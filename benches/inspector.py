"""What the inspector costs, and what it takes from the pod, beside py-spy and perf on the same process."""

import contextlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from testbed import until
from testbed.bare_pod import BarePod, Inspector
from testbed.zoo import programs

from .meter import cpu_seconds, memory, show

SECONDS = 30
LIMIT_MILLIS = 50
LOOPS = {
    "Python": "/usr/bin/python3 hot.py parse",
    "Ruby": "ruby hot.rb follow",
    "Go": "./hot-go watch",
    "Rust": "./hot-rust drain",
    "Java": "java -Xmx32m Hot follow",
}


def used_with_children(pid: int) -> float:
    """Includes the children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[13]) + int(fields[14])) / 100 + cpu_seconds(pid)


def watch(pid: int, keep_going: Callable[[], object] = lambda: None, seconds: int = SECONDS) -> tuple[float, float]:
    """Gives the millicores, and the most MiB, of a process and its children."""
    before, began, peak = used_with_children(pid), time.monotonic(), 0.0
    while time.monotonic() < began + seconds:
        keep_going()
        with contextlib.suppress(OSError):
            peak = max(peak, memory(pid, "VmHWM"))
        time.sleep(0.03)
    used = until("the figures", lambda: readable(pid))
    return (used - before) * 1000 / seconds, peak


def readable(pid: int) -> float | None:
    """A child can end while it is read."""
    with contextlib.suppress(OSError):
        return used_with_children(pid)
    return None


@contextlib.contextmanager
def started(command: str) -> Iterator[BarePod]:
    with contextlib.closing(BarePod(command, 1000, programs.BUILT)) as pod:
        time.sleep(2)
        pod.limit(LIMIT_MILLIS)
        yield pod


def asking(inspector: Inspector, pod: BarePod) -> Callable[[], None]:
    """Asks about as often as the agent does."""
    target, due = pod.target(), [0.0]

    def ask() -> None:
        if time.monotonic() > due[0]:
            inspector.ask(pod, target)
            due[0] = time.monotonic() + 5

    return ask


def peers(pod: BarePod, folder: Path) -> dict[str, list[str]]:
    """Both at their default rates."""
    pid = str(pod.process.pid)
    return {
        "py-spy record": ["py-spy", "record", "--nonblocking", "--pid", pid, "--output", str(folder / "profile")],
        "perf record": ["perf", "record", "--quiet", "-g", "--pid", pid, "--output", str(folder / "perf.data")],
    }


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as peer:
        try:
            yield peer.pid
        finally:
            peer.kill()


def cost() -> None:
    programs.build({"hot-go", "hot-rust", "hot-java"})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for language, command in LOOPS.items():
            with started(command) as pod, contextlib.closing(Inspector(folder)) as inspector:
                millicores, peak = watch(inspector.process.pid, asking(inspector, pod))
                if not {"stack", "repetition"} <= inspector.ask(pod).keys():
                    raise RuntimeError(f"the loop in {language} was not found: {inspector.ask(pod)}")
                show(f"looking at a loop in {language}", millicores, "millicores", most=20)
                show(f"looking at a loop in {language}, at most", peak, "MiB", most=128)
                if language == "Python":
                    idle_and_peers(inspector, pod, folder)


def idle_and_peers(inspector: Inspector, pod: BarePod, folder: Path) -> None:
    pid = inspector.process.pid
    until("the watch to end", lambda: len(list(Path(f"/proc/{pid}/task").iterdir())) == 1)
    before, began = used_with_children(pid), time.monotonic()
    for name, command in peers(pod, folder).items():
        with running(command) as peer:
            millicores, peak = watch(peer)
        show(f"{name} on the same process", millicores, "millicores")
        show(f"{name} on the same process, at most", peak, "MiB")
    idle = (used_with_children(pid) - before) * 1000 / (time.monotonic() - began)
    show("with nothing hot", idle, "millicores", most=0.1)
    show("with nothing hot", memory(pid), "MiB", most=4)


def percent_lost(
    totals: Path, pid: int, keep_going: Callable[[], object] = lambda: None, seconds: int = SECONDS
) -> float:
    def latest() -> list[int]:
        return [int(word) for word in totals.read_text().split()[-2:]]

    before = latest()
    watch(pid, keep_going, seconds)
    lost, used = (now - then for now, then in zip(latest(), before, strict=True))
    return lost / used * 100


def loss() -> None:
    """This loop counts, so each look starts anew. That takes the most samples."""
    with tempfile.TemporaryDirectory() as name:
        folder, totals = Path(name), Path(name) / "totals"
        subprocess.run(["cc", "-O2", "-o", folder / "loop", Path(__file__).with_name("interrupted.c")], check=True)
        with started(f"{folder}/loop >{totals}") as pod:
            alone = percent_lost(totals, pod.process.pid)
            show("of the pod's CPU time, interrupts take", alone, "%")
            with contextlib.closing(Inspector(folder)) as inspector:
                lost = percent_lost(totals, pod.process.pid, asking(inspector, pod), 60)
            show("the inspector adds, in its first minute", lost - alone, "%", most=2)
            with running(peers(pod, folder)["perf record"]):
                show("perf record adds", percent_lost(totals, pod.process.pid) - alone, "%")


def request_time(totals: Path, keep_going: Callable[[], object], seconds: int) -> float:
    """Of a request to `echo.c`, as a multiple of its arithmetic."""

    def latest() -> list[int]:
        return [int(word) for word in totals.read_text().split()[-2:]]

    before, end = latest(), time.monotonic() + seconds
    while time.monotonic() < end:
        keep_going()
        time.sleep(1)
    in_calls, in_arithmetic = (now - then for now, then in zip(latest(), before, strict=True))
    return 1 + in_calls / in_arithmetic


def busy_server() -> None:
    """The server is watched itself, and then runs beside a stuck pod, whose calls are counted without a pause."""
    programs.build({"hot-c"})
    with tempfile.TemporaryDirectory() as name:
        folder, totals = Path(name), Path(name) / "totals"
        subprocess.run(["cc", "-O2", "-o", folder / "echo", Path(__file__).with_name("echo.c")], check=True)
        with started(f"{folder}/echo >{totals}") as server, started("./hot-c count") as stuck:
            server.limit(900)
            lost: dict[BarePod, list[float]] = {server: [], stuck: []}
            for watched, seconds in [(server, 24), (stuck, 8)] * 3:
                alone = request_time(totals, lambda: None, 4)
                with contextlib.closing(Inspector(folder)) as inspector:
                    before = used_with_children(inspector.process.pid)
                    lost[watched].append(100 * (request_time(totals, asking(inspector, watched), seconds) / alone - 1))
                    if watched is server:
                        millicores = (used_with_children(inspector.process.pid) - before) * 1000 / seconds
            show("a busy server that is watched loses", statistics.median(lost[server]), "%", most=2)
            show("the inspector uses for it", millicores, "millicores", most=20)
            show("beside a stuck pod that is watched, it loses", statistics.median(lost[stuck]), "%", most=1)
            alone = request_time(totals, lambda: None, 4)
            trace = ["perf", "record", "--quiet", "-e", "raw_syscalls:sys_exit", "--pid", str(server.process.pid)]
            with running([*trace, "--output", "/dev/null"]):
                show(
                    "under perf record of its calls, it loses",
                    100 * (request_time(totals, lambda: None, 8) / alone - 1),
                    "%",
                )
