"""A real Prometheus with its default limits, and a made-up week of a large cluster in it."""

import contextlib
import os
import random
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from testbed import until

from .tsdb import Block, Point

NAMESPACES, PODS_OF_A_NAMESPACE, REPLICAS = 200, 25, 5
PODS = NAMESPACES * PODS_OF_A_NAMESPACE
# One pod in this many is ever hot, and no two of those are in one Deployment.
HOT_EVERY = 50
# Pods have this many different loads. The first half of them are those of the hot pods.
LOADS = 40
SCRAPE_SECONDS, HOUR, DAY = 30, 3600, 86_400
# It goes on for some hours after now, so that each replay finds a whole week.
SPAN = 7 * DAY + 3 * HOUR
LIMIT = 0.5
COUNTERS = [
    "container_cpu_usage_seconds_total",
    "container_cpu_cfs_periods_total",
    "container_cpu_cfs_throttled_periods_total",
]
GAUGES = {
    "container_spec_cpu_quota": LIMIT * 100_000,
    "container_spec_cpu_period": 100_000,
    "container_spec_cpu_shares": 256,
    "container_start_time_seconds": 1_700_000_000,
    "kube_pod_container_resource_limits": LIMIT,
    "kube_pod_container_resource_requests": 0.25,
    "kube_pod_container_status_running": 1,
    "kube_pod_owner": 1,
}


def labels(metric: str, number: int) -> list[dict[str, str]]:
    """Of one pod's series, with all that kube-prometheus adds."""
    owner, uid = f"app-{number // REPLICAS}-5d8f7c9b6d", f"00000000-0000-0000-0000-{number:012}"
    pod = {"__name__": metric, "namespace": f"team-{number // PODS_OF_A_NAMESPACE}", "pod": f"{owner}-{number:05}"}
    pod |= {"instance": f"10.0.0.{number % 50}:10250"}
    if metric.startswith("kube_"):
        pod |= {"uid": uid, "job": "kube-state-metrics", "service": "kube-state-metrics", "endpoint": "http"}
        if metric == "kube_pod_owner":
            return [pod | {"owner_kind": "ReplicaSet", "owner_name": owner, "owner_is_controller": "true"}]
        return [pod | {"container": "app"} | ({"resource": "cpu", "unit": "core"} if "resource" in metric else {})]
    pod |= {"job": "kubelet", "service": "kubelet", "endpoint": "https-metrics", "metrics_path": "/metrics/cadvisor"}
    pod |= {"node": f"node-{number % 50}"} | ({"cpu": "total"} if "usage" in metric else {})
    home = f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid.replace('-', '_')}.slice"
    app = {"id": f"{home}/cri-containerd-{number:064}.scope", "name": f"{number:064}", "image": "shop/app:1.4"}
    return [pod | {"id": home}, pod | app | {"container": "app"}]


def load_of(number: int) -> int:
    return number // HOT_EVERY % (LOADS // 2) if number % HOT_EVERY == 0 else LOADS // 2 + number % (LOADS // 2)


def is_pinned(load: int, second: float) -> bool:
    """A hot pod is at its limit for 2 to 11 minutes of each day. One in five stays there for the last six hours."""
    is_stuck = load % 5 == 0 and second > 7 * DAY - 6 * HOUR
    return load < LOADS // 2 and (is_stuck or (second + load * 4321) % DAY < (2 + load % 10) * 60)


@cache
def counters(load: int, start: int) -> list[list[Point]]:
    """cAdvisor reads a cgroup every 10 to 20 s, and each scrape gets the latest reading, with that reading's time.
    A calm pod uses 5% to 45% of its limit."""
    chance, read, upcoming, used, throttled = random.Random(load), 0.0, 0.0, 1000.0, 0.0
    series: list[list[Point]] = [[], [], []]
    for scrape in range(0, SPAN, SCRAPE_SECONDS):
        while upcoming <= scrape:
            pinned, length = is_pinned(load, read), upcoming - read
            used += length * LIMIT * (0.995 if pinned else chance.uniform(0.05, 0.45))
            throttled += length * 10 * pinned
            read, upcoming = upcoming, upcoming + chance.uniform(10, 20)
        for points, value in zip(series, [round(used, 6), int(read * 10) + 40_000, int(throttled)], strict=True):
            points.append((round((start + read) * 1000), value))
    return series


def fill(database: Path) -> None:
    """With a block for each day."""
    start = int(time.time()) - 7 * DAY
    for day in range(start, start + SPAN, DAY):
        block = Block(day * 1000, min(day + DAY, start + SPAN) * 1000)
        scrapes = range(block.start, block.end, SCRAPE_SECONDS * 1000)
        gauges = {metric: block.store([(at, value) for at in scrapes]) for metric, value in GAUGES.items()}
        loads = [
            gauges | dict(zip(COUNTERS, map(block.store, counters(load, start)), strict=True)) for load in range(LOADS)
        ]
        series = (
            (each, chunks)
            for number in range(PODS)
            for metric, chunks in loads[load_of(number)].items()
            for each in labels(metric, number)
        )
        block.write(database, series)


@contextlib.contextmanager
def serving() -> Iterator[str]:
    """Gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"

    def is_ready() -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), direct.open(f"http://{address}/-/ready", timeout=5):
            return True
        return False

    with tempfile.TemporaryDirectory() as database:
        fill(Path(database))
        flags = [f"--config.file={os.devnull}", f"--storage.tsdb.path={database}", f"--web.listen-address={address}"]
        with subprocess.Popen(["prometheus", "--log.level=error", *flags]) as server:
            try:
                until("Prometheus", is_ready)
                yield f"http://{address}"
            finally:
                server.kill()
