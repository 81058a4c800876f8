"""Measures whole processes from outside, and loads them as Prometheus would."""

import contextlib
import http.client
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path


def show(what: str, value: float, unit: str = "", most: float | None = None) -> None:
    verdict = "" if most is None else f"  ({'within' if value <= most else 'OVER'} the bound of {most:g})"
    print(f"  {what:<62}{value:>9.{0 if isinstance(value, int) else 3}f} {unit}{verdict}", flush=True)


def family(pid: int) -> list[int]:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    children = [int(child) for task in tasks for child in (task / "children").read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def cpu_seconds(pid: int) -> float:
    files = (file for member in family(pid) for file in Path(f"/proc/{member}/task").glob("*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def thread_seconds(pid: int, name: str) -> float:
    """The CPU time of the process's one thread of that name."""
    (task,) = (task for task in Path(f"/proc/{pid}/task").iterdir() if (task / "comm").read_text() == f"{name}\n")
    return int((task / "schedstat").read_text().split()[0]) / 1e9


def memory(pid: int, field: str = "VmRSS", with_children: bool = True) -> float:
    """In MiB."""
    statuses = (Path(f"/proc/{member}/status").read_text() for member in (family(pid) if with_children else [pid]))
    return sum(int(size) for status in statuses for size in re.findall(rf"{field}:\s+(\d+)", status)) / 1024


def millicores(pids: dict[str, int], seconds: float) -> dict[str, float]:
    """All over the same stretch of time."""
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    time.sleep(seconds)
    return {name: (cpu_seconds(pid) - before[name]) * 1000 / seconds for name, pid in pids.items()}


@contextlib.contextmanager
def scraping(url: str, every: float = 15, clients: int = 1) -> Iterator[list[float]]:
    """Gives the list to which each scrape adds its duration, infinite if it failed."""
    stop = threading.Event()
    durations: list[float] = []

    def scrape() -> None:
        with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=10)) as connection:
            while True:
                began = time.monotonic()
                try:
                    connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
                    connection.getresponse().read()
                    durations.append(time.monotonic() - began)
                except (OSError, http.client.HTTPException):
                    durations.append(float("inf"))
                    connection.close()
                if stop.wait(every):
                    return

    threads = [threading.Thread(target=scrape) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield durations
    finally:
        stop.set()
        for thread in threads:
            thread.join()
