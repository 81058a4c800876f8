"""Replays made-up history: of one node that is sampled every second, and of a large cluster."""

import json
import subprocess
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from testbed import AGENT, STATE, Json
from testbed.objects import policy

from . import made_up_prometheus
from .meter import show
from .tsdb import numbers

PODS = 110
NODES, PODS_OF_A_NODE, NAMESPACES = 50, 100, 200
MINUTES_OF_A_WEEK = 7 * 24 * 60
START_MILLIS = 1_700_000_000_000
# Tags of a slot; the replay's delta codec has the format.
ABSENT, WHOLE, GROWTH = 0, 2, 3


def frame(kind: bytes, second: int, payload: bytes, node: int = 0) -> bytes:
    body = kind + numbers(node, START_MILLIS + second * 1000) + payload
    return len(body).to_bytes(4, "little") + body + zlib.crc32(body).to_bytes(4, "little")


def samples(slots: list[list[int]], every: int = 1) -> bytes:
    """All pods are read at the same moment, `every` seconds after the last."""
    return b"".join(numbers(0 if at else 2 * every * 1_000_000, ABSENT, *slot) for at, slot in enumerate(slots))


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


def cluster_pod(number: int) -> bytes:
    """One of a Deployment's five replicas."""
    deployment = number % (NODES * PODS_OF_A_NODE // 5)
    pod = {
        "uid": f"00000000-0000-0000-0000-{number:012}",
        "namespace": f"team-{deployment % NAMESPACES}",
        "name": f"app-{deployment}-5d8f7c9b6d-{number:05}",
        "labels": {"app": f"app-{deployment}", "pod-template-hash": "5d8f7c9b6d"},
        "owner": {"kind": "ReplicaSet", "name": f"app-{deployment}-5d8f7c9b6d"},
        "containers": [{"name": "app", "running": True, "id": f"{number:064}", "limit": 100_000}],
        "ready": True,
    }
    return json.dumps({"pod": pod, "monoNanos": 0, "wall": "2023-11-14T22:13:20Z"}).encode()


def week() -> Iterator[bytes]:
    """A sample a minute. Every pod is pinned for 2 to 11 minutes of every four hours, and one of each node's pods
    from the half-way point on."""
    yield b"cpu-reaper recording 1\n"
    for node in range(NODES):
        yield frame(b"N", 0, json.dumps({"name": f"node-{node}", "intervalMillis": 60_000}).encode(), node)
        yield from (frame(b"P", 0, cluster_pod(node * PODS_OF_A_NODE + at), node) for at in range(PODS_OF_A_NODE))
        yield frame(b"S", 0, samples([[WHOLE, 1, 10_000, 100_000, 1, 0, 0, 0]] * PODS_OF_A_NODE), node)
    pinned, calm = [GROWTH, 6_000_000_000, 600, 600, 0], [GROWTH, 1_200_000_000, 600, 0, 0]
    halves = [
        [samples([pinned if at < runaways or (minute + at * 7) % 240 < 2 + at % 10 else calm
                  for at in range(PODS_OF_A_NODE)], 60)
         for minute in range(240)]
        for runaways in (0, 1)
    ]  # fmt: skip
    for minute in range(1, MINUTES_OF_A_WEEK):
        half = halves[minute * 2 // MINUTES_OF_A_WEEK]
        yield from (frame(b"S", minute * 60, half[(minute + node) % 240], node) for node in range(NODES))
    yield frame(b"E", MINUTES_OF_A_WEEK * 60, b"")


def run(for_seconds: int, *flags: str) -> tuple[bytes, float, float]:
    """Gives the output, the CPU-seconds that it took, and the peak of resident memory in MiB."""
    rules = json.dumps(policy("p", forSeconds=for_seconds)).encode()
    command = ["time", "--format=%U %S %M", str(AGENT), "replay", "-", *flags]
    done = subprocess.run(command, input=rules, capture_output=True, check=True)
    user, system, peak = map(float, done.stderr.splitlines()[-1].split())
    return done.stdout, user + system, peak / 1024


def play(file: Path, what: str, for_seconds: int, most: float | None = None) -> None:
    output, seconds, memory = run(for_seconds, f"--recording={file}", "-ojson")
    show(f"{what}, forSeconds {for_seconds}: {len(json.loads(output)['reaps'])} reaps in", seconds, "CPU-seconds", most)
    show("peak resident", memory, "MiB")


def page(what: str, *flags: str) -> None:
    output, seconds, memory = run(300, "-A", "-ohtml", *flags)
    show(f"5,000 pods, -A -o html: {what}", seconds, "CPU-seconds")
    show("peak resident", memory, "MiB", most=500)
    show(f"the page, with {output.count(b'<svg')} charts", len(output) / 1e6, "MB", most=5)


def replay() -> None:
    file = STATE / "made-up.rec"
    file.write_bytes(b"".join(recording(3600)))
    play(file, "an hour", 60)
    file.write_bytes(b"".join(recording(86_400)))
    show("a day's recording", file.stat().st_size / 2**20, "MiB")
    play(file, "a day", 60, most=10)
    play(file, "a day", 86_400, most=10)
    with file.open("wb") as out:
        out.writelines(week())
    page("a week's recording", f"--recording={file}")
    page("the same with --sweep", f"--recording={file}", "--sweep")
    file.unlink()


def swept_week(what: str, url: str, *flags: str, most_memory: float | None = None) -> tuple[Json, float]:
    """Gives the report, and the seconds that it took."""
    began = time.monotonic()
    output, cpu, memory = run(300, f"--prometheus={url}", "--since=7d", "--sweep", "-ojson", *flags)
    report, seconds = json.loads(output), time.monotonic() - began
    show(f"{what}: {report['podsEvaluated']} pods, {len(report['reaps'])} reaps in", seconds, "s")
    show("of which its own work", cpu, "CPU-seconds")
    show("peak resident", memory, "MiB", most_memory)
    return report, seconds


def from_prometheus() -> None:
    with made_up_prometheus.serving() as url:
        compare_with_full_fetch(url)


def compare_with_full_fetch(url: str) -> None:
    """Reading every sample of the whole cluster would take an hour or more, so that is measured on a fiftieth."""
    part = "--match=namespace=~'team-[0-3]'"
    whole, seconds = swept_week("a week, searched", url, "-A", most_memory=300)
    searched, _ = swept_week("a part, searched", url, "-A", part)
    full, full_seconds = swept_week("that part, --no-search", url, "-A", part, "--no-search")
    assert any("read only in part" in note for note in whole["notes"]), "the search failed"
    # `workloads` is left out, as the episodes that go on grow between the two runs.
    for key in "reaps", "holds", "sweep", "suggestions", "podsEvaluated":
        assert searched[key] == full[key], key
    show("the week, searched", seconds, "s", most=300)
    scaled = full_seconds * whole["podsSelected"] / full["podsSelected"]
    show(f"against {scaled:.0f} s for all pods at the rate of --no-search", seconds / scaled, most=0.05)
