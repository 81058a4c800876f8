"""Real pods under crun and gVisor, each through a RuntimeClass."""

import pytest
from installs import reaps, scraped
from support import cli, is_alive, running

from testbed import api, until
from testbed.objects import BUSY, apps, container, pod, policy

pytestmark = [pytest.mark.alone, pytest.mark.usefixtures("daemon_set")]
RULE = {"thresholdPercent": 80, "forSeconds": 10, "checkIntervalSeconds": 5}


@pytest.fixture
def start(namespace):
    def start(runtime, name, *containers):
        item = pod(name, *containers, runtimeClassName=f"{namespace}-{runtime}")
        return api.create("pods", namespace, item)

    for runtime, overhead in ("crun", {}), ("runsc", {"overhead": {"podFixed": {"cpu": "50m"}}}):
        api.create(
            "runtimeclasses", "", {"metadata": {"name": f"{namespace}-{runtime}"}, "handler": runtime} | overhead
        )
    return start


def test_crun_is_judged_and_diagnosed_container_by_container(namespace, start):
    start("crun", "runaway", container(BUSY), container(limit="500m", name="idle"))
    calm = start("crun", "calm", container())
    running(namespace, "", 2)
    api.create("cpureaperpolicies", namespace, policy("hot", scope="Container", **RULE))
    line = until("the reap", lambda: reaps(namespace).get("runaway"), every=2)
    assert (line["basis_millicores"], line["basis_source"], line["hottest_container"]) == (100, "quota", "app")
    assert line["throttled_percent"] > 50 and '"sh" (id 1)' in line["threads"]
    assert is_alive(calm) and not scraped("cpu_reaper_pod_unmeasured", namespace=namespace)


def test_gvisor_is_judged_by_its_total_and_cannot_be_diagnosed(namespace, start):
    start("runsc", "runaway", container(BUSY))
    spared = [
        start("runsc", "calm", container()),
        start("runsc", "undiagnosed", container(BUSY)),
        # Nothing shows which of the two takes the CPU.
        start("runsc", "inseparable", container(), container(BUSY, "50m", "ignored")),
    ]
    running(namespace, "", 4)
    ignored = [{"name": "ignored", "ignore": True}]
    for rules in (
        policy("hot", podSelector=apps("runaway", "calm", "inseparable"), containers=ignored, **RULE),
        policy("stuck", podSelector=apps("undiagnosed"), onlyIfStuck=True, **RULE),
    ):
        api.create("cpureaperpolicies", namespace, rules)
    line = until("the reap", lambda: reaps(namespace).get("runaway"), every=2)
    assert (line["basis_millicores"], line["basis_source"]) == (150, "quota") and line["throttled_percent"] > 50
    until("the hold", lambda: scraped("cpu_reaper_held", pod="undiagnosed", reason="undiagnosed"))
    assert "it runs in a sandbox" in cli("explain", "undiagnosed", "-n", namespace)
    assert scraped("cpu_reaper_pod_unmeasured", namespace=namespace, pod="inseparable", reason="inseparable")
    assert scraped("cpu_reaper_pod_cpu_utilization_ratio", namespace=namespace, pod="inseparable")[0][1] > 0.8
    assert all(map(is_alive, spared))
