"""Answers a replay's queries for a large cluster. A real Prometheus would take hours to fill with that much."""

import contextlib
import http.server
import json
import re
import threading
import urllib.parse
from collections.abc import Iterator

NAMESPACES, PODS_OF_A_NAMESPACE = 200, 25
SCRAPE_SECONDS = 30
CYCLE_SECONDS = 4 * 3600
# What each counter gains in a second, while calm and while pinned at a limit of 500m.
COUNTERS = {
    "container_cpu_usage_seconds_total": (0.1, 0.5),
    "container_cpu_cfs_periods_total": (10, 10),
    "container_cpu_cfs_throttled_periods_total": (0, 10),
}
GAUGES = {
    "container_spec_cpu_quota": 50_000,
    "container_spec_cpu_period": 100_000,
    "container_spec_cpu_shares": 256,
    "container_start_time_seconds": 1_700_000_000,
    "kube_pod_container_resource_limits": 0.5,
    "kube_pod_container_resource_requests": 0.25,
    "kube_pod_container_status_running": 1,
    "kube_pod_owner": 1,
}


def labels(metric: str, namespace: str, replica: int) -> list[dict[str, str]]:
    """Of one pod's series, with all that kube-prometheus adds."""
    number = int(namespace.removeprefix("team-")) * PODS_OF_A_NAMESPACE + replica
    owner, uid = f"app-{number // 5}-5d8f7c9b6d", f"00000000-0000-0000-0000-{number:012}"
    pod = {"namespace": namespace, "pod": f"{owner}-{number:05}", "instance": f"10.0.0.{number % 50}:10250"}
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


def value(metric: str, replica: int, second: int) -> str:
    """Every pod is pinned for 2 to 11 minutes of every four hours."""
    if metric in GAUGES:
        return str(GAUGES[metric])
    calm, pinned = COUNTERS[metric]
    cycles, within = divmod(second + replica * 570, CYCLE_SECONDS)
    spike = (2 + replica % 10) * 60
    return f"{second * calm + (cycles * spike + min(within, spike)) * (pinned - calm):.3f}"


def series(query: str, end: int) -> Iterator[str]:
    ((metric, millis),) = re.findall(r"(\w+)\{.*\}\[(\d+)ms\]", query)
    if metric not in COUNTERS | GAUGES:
        return
    scrapes = range(end - end % SCRAPE_SECONDS, end - int(millis) // 1000 - 1, -SCRAPE_SECONDS)[::-1]
    for replica in range(PODS_OF_A_NAMESPACE):
        points = [[second, value(metric, replica, second)] for second in scrapes]
        samples = json.dumps({"value": [end, str(GAUGES[metric])]} if "max_over_time" in query else {"values": points})
        for number in re.findall(r"team\\*-(\d+)", query):
            for each in labels(metric, f"team-{number}", replica):
                yield f'{{"metric":{json.dumps(each)},{samples[1:]}'


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        address = urllib.parse.urlsplit(self.path)
        asked = dict(urllib.parse.parse_qsl(address.query))
        if address.path == "/api/v1/query":
            data = f'{{"result":[{",".join(series(asked["query"], int(float(asked["time"]))))}]}}'
        elif address.path == "/api/v1/label/namespace/values":
            data = json.dumps([f"team-{number}" for number in range(NAMESPACES)])
        else:
            data = "[]"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f'{{"status":"success","data":{data}}}'.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def serving() -> Iterator[str]:
    """Gives its URL."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
