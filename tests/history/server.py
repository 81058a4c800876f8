"""A real Prometheus on loopback, filled with given series, and the replay command run against it."""

import contextlib
import json
import os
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

    def __init__(self, series, *flags, span=SPAN):
        self.folder, self.start = tempfile.TemporaryDirectory(), int(time.time()) // 15 * 15 - span
        with Path(self.folder.name, "history").open("w") as file:
            for name, labels, points in sorted(series, key=lambda each: each.name):
                selector = ",".join(f'{key}="{value}"' for key, value in labels.items())
                file.writelines(f"{name}{{{selector}}} {x} {self.start + at:.3f}\n" for at, x in points.items())
            file.write("# EOF\n")
        backfill = "promtool tsdb create-blocks-from openmetrics --quiet --max-block-duration=2000h history data"
        subprocess.run(backfill.split(), cwd=self.folder.name, check=True)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            address = f"127.0.0.1:{spare.getsockname()[1]}"
        self.url = f"http://{address}"
        command = ["prometheus", f"--config.file={os.devnull}", "--storage.tsdb.path=data", "--log.level=error"]
        self.process = subprocess.Popen([*command, f"--web.listen-address={address}", *flags], cwd=self.folder.name)

    def __enter__(self):
        def is_ready():
            assert self.process.poll() is None, "Prometheus ended"
            with contextlib.suppress(OSError), HTTP.open(f"{self.url}/-/ready", timeout=5):
                return True

        until("Prometheus", is_ready, every=0.05)
        return self

    def __exit__(self, *_):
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


def reaped(report):
    return sorted(reap["pod"] for reap in report["reaps"])
