"""A real server on loopback, filled with given series, and the replay command run against it.

HISTORY_SERVER=victoria-metrics runs every test against that in place of Prometheus.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from series import SPAN

from testbed import ROOT, until
from testbed.objects import policy

BINARY = ROOT / "target/debug/cpu-reaper"
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Prometheus(contextlib.AbstractContextManager):
    """The history begins about `span` seconds before now, at a step of the replay, so that every run is alike."""

    program, readiness = "prometheus", "/-/ready"

    def __init__(self, series, span=SPAN, max_samples=None):
        assert shutil.which(self.program), f"these tests need {self.program} on PATH; run . scripts/tools.sh"
        self.series, self.max_samples = series, max_samples
        self.folder, self.start = tempfile.TemporaryDirectory(), int(time.time()) // 15 * 15 - span
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.address = f"127.0.0.1:{spare.getsockname()[1]}"
        self.url, self.process = f"http://{self.address}", None

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.fill_and_start()
            on_failure.pop_all()
        return self

    def fill_and_start(self):
        with Path(self.folder.name, "history").open("w") as file:
            for name, labels, points in sorted(self.series, key=lambda each: each.name):
                selector = ",".join(f'{key}="{value}"' for key, value in labels.items())
                file.writelines(f"{name}{{{selector}}} {x} {self.start + at:.3f}\n" for at, x in points.items())
            file.write("# EOF\n")
        backfill = "promtool tsdb create-blocks-from openmetrics --quiet --max-block-duration=2000h history data"
        subprocess.run(backfill.split(), cwd=self.folder.name, check=True)
        flags = [f"--config.file={os.devnull}", "--storage.tsdb.path=data", "--log.level=error"]
        flags += [f"--query.max-samples={self.max_samples}"] if self.max_samples else []
        self.launch(f"--web.listen-address={self.address}", *flags)

    def launch(self, *flags):
        def is_ready():
            assert self.process.poll() is None, f"{self.program} ended"
            with contextlib.suppress(OSError), HTTP.open(self.url + self.readiness, timeout=5):
                return True

        self.process = subprocess.Popen([self.program, *flags], cwd=self.folder.name)
        until(self.program, is_ready, every=0.05)

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.folder.cleanup()

    def run(self, *flags, url=None, env=None, policies=None, namespace="shop", **spec):
        """Replays the whole history. With no `policies`, one selects every pod."""
        spec = {"podSelector": {}, "thresholdPercent": 100, "forSeconds": 300} | spec
        text = "\n---\n".join(map(json.dumps, policies or [policy("p", **spec)]))
        source = [f"--prometheus={url or self.url}", f"--since={int(time.time()) - self.start + 20}s"]
        command = [BINARY, "replay", "-", "-n", namespace, *source, *flags]
        return subprocess.run(command, input=text, env=env or {}, capture_output=True, text=True, timeout=120)

    def report(self, *flags, **options):
        done = self.run("-ojson", *flags, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


class VictoriaMetrics(Prometheus):
    program, readiness = "victoria-metrics", "/health"

    def fill_and_start(self):
        # max_samples is left out. The limit here counts whole stored blocks, so no shorter query would get under it.
        self.launch(f"-httpListenAddr={self.address}", "-storageDataPath=data", "-loggerLevel=ERROR")
        lines = [
            {
                "metric": {"__name__": name} | labels,
                "timestamps": [round((self.start + at) * 1000) for at in points],
                "values": list(points.values()),
            }
            for name, labels, points in self.series
            if points
        ]
        HTTP.open(f"{self.url}/api/v1/import", "\n".join(map(json.dumps, lines)).encode(), timeout=60).close()

        def has_all():
            HTTP.open(f"{self.url}/internal/force_flush", timeout=60).close()
            with HTTP.open(f"{self.url}/metrics", timeout=60) as metrics:
                figures = dict(line.rsplit(" ", 1) for line in metrics.read().decode().splitlines())
            stored = sum(int(figures[f'vm_rows{{type="storage/{size}"}}']) for size in ("small", "big"))
            return stored >= sum(len(line["values"]) for line in lines)

        until("the samples to be stored", has_all, every=0.05)


SERVERS = {each.program: each for each in (Prometheus, VictoriaMetrics)}
Server = SERVERS[os.environ.get("HISTORY_SERVER", "prometheus")]


def reaped(report):
    return sorted(reap["pod"] for reap in report["reaps"])
