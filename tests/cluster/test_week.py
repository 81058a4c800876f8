"""A week of made-up series in a real Prometheus, which allows few samples in one query."""

import json
import subprocess
import time

from prometheus import Prometheus
from support import cli_json, seconds

from testbed import AGENT, api
from testbed.objects import policy

DAY, STEP = 86400, 60
NOW = int(time.time()) // STEP * STEP
BEGIN, HOT = NOW - 7 * DAY, NOW - 3 * DAY
# For each pod: its app, when it is at its limit, and when it is not scraped.
PODS = {
    "web-runaway": ("web", range(HOT, HOT + 3600), range(0)),
    "web-spike": ("web", range(HOT, HOT + 480), range(0)),
    "web-unseen": ("web", range(HOT, HOT + 1800), range(HOT + 400, HOT + 1400)),
    "batch-0": ("batch", range(BEGIN, NOW), range(0)),
}


def openmetrics():
    for name, (app, hot, unseen) in PODS.items():
        pod = f'namespace="shop",pod="{name}"'
        series = {
            f'container_cpu_usage_seconds_total{{{pod},container="app"}}': lambda at, hot=hot: (
                0.01 * (at - BEGIN) + 0.09 * len(range(hot.start, min(at, hot.stop)))
            ),
            f'container_cpu_cfs_periods_total{{{pod},container="app"}}': lambda at: 10 * (at - BEGIN),
            f'container_cpu_cfs_throttled_periods_total{{{pod},container="app"}}': lambda at, hot=hot: (
                10 * len(range(hot.start, min(at, hot.stop)))
            ),
            f'kube_pod_container_resource_limits{{{pod},container="app",resource="cpu"}}': lambda at: 0.1,
            f'kube_pod_labels{{{pod},label_app_kubernetes_io_name="{app}"}}': lambda at: 1,
        }
        for labels, value in series.items():
            yield from (f"{labels} {value(at)} {at}\n" for at in range(BEGIN, NOW, STEP) if at not in unseen)
    yield "# EOF\n"


def test_a_week_is_paged_and_selected_by_labels(tmp_path):
    (tmp_path / "week.txt").write_text("".join(openmetrics()))
    backfill = "promtool tsdb create-blocks-from openmetrics --quiet --max-block-duration=200h"
    api.run(*backfill.split(), tmp_path / "week.txt", tmp_path / "data")
    file = tmp_path / "policy.json"
    replay = ["replay", file, "-n", "shop", "--since=7d", "--prometheus"]

    def use(labels, **spec):
        file.write_text(json.dumps(policy("p", podSelector={"matchLabels": labels}, **spec)))

    with Prometheus(tmp_path, {}, "--query.max-samples=2000") as server:
        use({"app.kubernetes.io/name": "web"}, forSeconds=600, checkIntervalSeconds=60)
        found = cli_json(*replay, server.url, "--sweep-for=5m,2h", "--sweep-threshold=100")
        (reap,) = found["reaps"]
        assert reap["pod"] == "web-runaway" and 600 <= seconds(reap["time"]) - HOT <= 600 + 2 * STEP
        assert found["podsSelected"] == 3 and [cell["reaps"] for cell in found["sweep"]] == [3, 0]
        notes = "\n".join(found["notes"])
        assert "labels in kube_pod_labels" in notes and "gaps of over" in notes and "coarse" not in notes

        use({"app": "batch"})
        told = subprocess.run([AGENT, *replay, server.url], capture_output=True, text=True, check=True)
        assert "too coarse" in told.stdout and "name pattern batch" in told.stdout and "100%" in told.stderr
        use({"tier": "front"})
        assert "--pod-pattern" in subprocess.run([AGENT, *replay, server.url], capture_output=True, text=True).stderr
