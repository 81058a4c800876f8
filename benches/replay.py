"""Replays made-up recordings of 110 pods, sampled every second."""

import json
import subprocess
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from testbed import AGENT, STATE
from testbed.objects import policy

from .meter import show

PODS = 110
START_MILLIS = 1_700_000_000_000
# Tags of a slot; docs/rehearsing.md has the format.
ABSENT, WHOLE, GROWTH = 0, 2, 3


def numbers(*values: int) -> bytes:
    out = bytearray()
    for value in values:
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def frame(kind: bytes, second: int, payload: bytes) -> bytes:
    body = kind + numbers(0, START_MILLIS + second * 1000) + payload
    return len(body).to_bytes(4, "little") + body + zlib.crc32(body).to_bytes(4, "little")


def samples(slots: list[list[int]]) -> bytes:
    """All pods are read at the same moment, a second after the last."""
    return b"".join(numbers(0 if at else 2 * 1_000_000, ABSENT, *slot) for at, slot in enumerate(slots))


def recording(seconds: int) -> Iterator[bytes]:
    """Every pod is pinned for 30 s of every 5 minutes. The first ten are from the half-way point on."""
    yield b"cpu-reaper recording 1\n"
    yield frame(b"N", 0, json.dumps({"name": "node", "intervalMillis": 1000}).encode())
    for at in range(PODS):
        container = {"name": "app", "running": True, "id": f"c{at}", "limit": 100_000}
        pod = {"uid": f"u{at}", "namespace": "default", "name": f"pod-{at}", "containers": [container]}
        yield frame(b"P", 0, json.dumps({"pod": pod, "monoNanos": 0, "wall": "2023-11-14T22:13:20Z"}).encode())
    yield frame(b"S", 1, samples([[WHOLE, 1, 10_000, 100_000, 1, 0, 0, 0]] * PODS))
    pinned, calm = [GROWTH, 100_000_000, 10, 10, 900_000_000], [GROWTH, 20_000_000, 10, 0, 0]
    halves = [
        [samples([pinned if at < runaways or (second + at * 7) % 300 < 30 else calm for at in range(PODS)])
         for second in range(300)]
        for runaways in (0, 10)
    ]  # fmt: skip
    for second in range(2, seconds):
        yield frame(b"S", second, halves[second * 2 // seconds][second % 300])
    yield frame(b"E", seconds, b"")


def play(file: Path, what: str, for_seconds: int, most: float | None = None) -> None:
    (rules := STATE / "replay.json").write_text(json.dumps(policy("p", forSeconds=for_seconds)))
    command = ["time", "--format=%M", str(AGENT), "replay", str(rules), "--recording", str(file), "-ojson"]
    began = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    show(f"{what}, forSeconds {for_seconds}: {len(json.loads(done.stdout)['reaps'])} reaps in",
         time.monotonic() - began, "s", most)  # fmt: skip
    show("peak resident", int(done.stderr) / 1024, "MiB")


def replay() -> None:
    file = STATE / "made-up.rec"
    file.write_bytes(b"".join(recording(3600)))
    play(file, "an hour", 60)
    file.write_bytes(b"".join(recording(86_400)))
    show("a day's recording", file.stat().st_size / 2**20, "MiB")
    play(file, "a day", 60, most=10)
    play(file, "a day", 86_400, most=10)
    file.unlink()
