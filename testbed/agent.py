"""An agent as a process of the test's own."""

import contextlib
import json
import os
import re
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from . import AGENT, LOGS, Json, until

SERIES = re.compile(r"^(\w+)(?:\{(.*)\})? (\S+)$", re.MULTILINE)


def fetch(url: str, headers: dict[str, str] | None = None) -> tuple[int, bytes]:
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers or {}), timeout=10) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def metrics_of(url: str) -> str:
    return fetch(f"{url}/metrics")[1].decode()


def series(page: str, name: str, **labels: str) -> list[tuple[dict[str, str], float]]:
    """Those of this name that have at least these labels."""
    lines = ((dict(re.findall(r'(\w+)="([^"]*)"', text)), float(value))
             for found, text, value in SERIES.findall(page) if found == name)  # fmt: skip
    return [(have, value) for have, value in lines if labels.items() <= have.items()]


@contextlib.contextmanager
def port_forward() -> Iterator[str]:
    """Gives a URL at which the DaemonSet's agent serves /v1/."""
    command = ["kubectl", "-n", "cpu-reaper", "port-forward", "daemonset/cpu-reaper", ":9479"]
    output = LOGS / "port-forward.log"
    with output.open("w") as log, subprocess.Popen(command, stdout=log) as forwarder:
        try:
            yield "http://" + until("the port-forward", lambda: re.findall(r"127\S+", output.read_text()))[0]
        finally:
            forwarder.terminate()


class Agent:
    def __init__(self, name: str, *flags: object, command: list[str] | None = None, **environment: str) -> None:
        """`command` stands in for the binary."""
        self.log_file = LOGS / f"agent-{name}.log"
        self.command = [*(command or [str(AGENT)]), "run", "--log-format=json", "--listen=127.0.0.1:0"]
        self.command += map(str, flags)
        self.environment = os.environ | environment
        self.start()

    def start(self) -> None:
        with self.log_file.open("a") as log:
            starts = len(self.logs("started"))
            self.process = subprocess.Popen(self.command, env=self.environment, stderr=log)
        started = until(f"{self.log_file} to say started", lambda: self.logs("started")[starts:], every=0.02)
        self.url = f"http://{started[0]['address']}"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def logs(self, message: str = "", **fields: object) -> list[Json]:
        """The lines whose message starts so, and which have these fields."""
        lines = map(json.loads, self.log_file.read_text().split("\n")[:-1])
        return [line for line in lines if line["message"].startswith(message) and fields.items() <= line.items()]

    def is_ready(self) -> bool:
        return fetch(f"{self.url}/readyz")[0] == 200

    def series(self, name: str, **labels: str) -> list[tuple[dict[str, str], float]]:
        return series(metrics_of(self.url), name, **labels)

    def total(self, name: str, **labels: str) -> float:
        return sum(value for _, value in self.series(name, **labels))

    def wait_samples(self, count: int) -> None:
        goal = self.total("cpu_reaper_sample_duration_seconds_count") + count
        until(f"{count} samples", lambda: self.total("cpu_reaper_sample_duration_seconds_count") >= goal, 60 + count)

    @property
    def proc(self) -> Path:
        return Path(f"/proc/{self.process.pid}")
