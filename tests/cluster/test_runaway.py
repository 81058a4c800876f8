"""Real pods under the real kubelet and kernel."""

import json
import signal
import statistics
import subprocess
import time

import pytest
from support import (
    ORIGINAL_CRD,
    OUR_CRD,
    cli_json,
    events,
    install_crd,
    is_alive,
    report,
    running,
    seconds,
)

from testbed import AGENT, api, until
from testbed.node import STATIC_PODS
from testbed.objects import BUSY, apps, container, controller, pod, policy, spike, steady
from testbed.sandbox import highest_cpu_weight

pytestmark = pytest.mark.alone
RULE = {"thresholdPercent": 100, "forSeconds": 30, "checkIntervalSeconds": 10}


@pytest.fixture(params=[OUR_CRD, ORIGINAL_CRD], ids=["our CRD", "the original CRD"])
def crd(request, no_crd):
    install_crd(request.param)
    return request.param


@pytest.fixture
def elsewhere(name):
    api.create_namespace(other := f"{name}-other")
    yield other
    api.delete("pods", other)


@pytest.fixture(autouse=True)
def cpu_weight():
    with highest_cpu_weight():
        yield


def test_a_runaway_goes_after_30_to_33_seconds_and_nothing_else_does(crd, namespace, elsewhere, agent, tmp_path):
    policies = [policy("hot", podSelector=apps("runaway", "ninety", "spike", "sidecar"), **RULE)]
    if crd == OUR_CRD:
        policies.append(policy("each", podSelector=apps("sidecar"), scope="Container", **RULE))
    for item in policies:
        api.create("cpureaperpolicies", namespace, item)
    until("the agent", agent.is_ready)
    recording = tmp_path / "node.rec"
    recorder = subprocess.Popen([AGENT, "record", "--url", agent.url, "--duration=5m", "--out", recording])

    bystanders = [
        api.create("pods", namespace, pod("ninety", container(steady(180), "200m"))),
        api.create("pods", namespace, pod("spike", container(spike(25)))),
        api.create("pods", namespace, pod("unselected", container(BUSY))),
        api.create("pods", elsewhere, pod("runaway", container(BUSY))),
    ]
    sidecar = api.create("pods", namespace, pod("sidecar", container(BUSY), container(limit="500m", name="idle")))
    running(namespace, "", 4), running(elsewhere, "")
    announce = "read now _ </proc/uptime; echo $now; "
    api.create("deployments", namespace, controller(pod("runaway", container(announce + BUSY))))
    first = running(namespace, "app=runaway")[0]["metadata"]["name"]
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    began = booted + float(api.kubectl("-n", namespace, "logs", first))

    (line,) = until("the reap", lambda: agent.logs("reaped", pod=first), every=1)
    (request,) = (entry for entry in api.audit(f"{namespace}-agents") if f"{first}/eviction" in entry["requestURI"])
    lasted = seconds(request["requestReceivedTimestamp"]) - began
    report(f"A busy loop under forSeconds: 30 was evicted after {lasted:.1f} s, at {line['usage_percent']}%")
    assert 30 <= lasted <= 33
    assert (line["basis_millicores"], line["basis_source"], line["hottest_container"]) == (100, "quota", "app")
    assert line["throttled_percent"] > 50
    assert running(namespace, "app=runaway")[0]["metadata"]["name"] != first
    until("its series to go", lambda: not agent.series("cpu_reaper_pod_cpu_usage_seconds_total", pod=first))
    assert any(first in event["message"] for event in events(namespace, "Reaped"))

    # So the survivors were as busy as they are meant to be.
    (ninety,) = cli_json("explain", "ninety", "--url", agent.url)["pods"]
    assert 87 <= statistics.mean(ninety["policies"][0]["plot"]) <= 93
    assert agent.total("cpu_reaper_container_cpu_usage_seconds_total", pod="spike") > 2.3
    assert agent.total("cpu_reaper_container_cpu_throttled_periods_total", namespace=elsewhere) > 200
    assert all(map(is_alive, bystanders))
    live = {line["pod"]: line for line in agent.logs("reaped")}
    if crd == OUR_CRD:
        assert live.keys() == {first, "sidecar"} and live["sidecar"]["policy"] == "each"
    else:
        assert live.keys() == {first} and is_alive(sidecar)

    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(10) == 0
    (file := tmp_path / "policies.json").write_text(json.dumps({"kind": "List", "items": policies}))
    replayed = cli_json("replay", file, "-n", namespace, "--recording", recording)["reaps"]
    assert {reap["pod"] for reap in replayed} == live.keys()
    assert all(abs(seconds(reap["time"]) - seconds(live[reap["pod"]]["timestamp"])) <= 1 for reap in replayed)


def test_one_thread_under_a_limit_of_one_core_is_caught(namespace, agent):
    api.create("cpureaperpolicies", namespace, policy("hot", forSeconds=5, checkIntervalSeconds=5))
    api.create("pods", namespace, pod("thread", container(BUSY, "1")))
    (line,) = until("the reap", lambda: agent.logs("reaped"), every=1)
    assert (line["basis_millicores"], line["threshold_percent"]) == (1000, 100)


def test_threshold_cpu_catches_a_pod_with_no_basis_and_one_far_under_its_limit(namespace, agent):
    spec = {"thresholdCpu": 0.05, "requireLimits": True, "forSeconds": 5, "checkIntervalSeconds": 5}
    api.create("cpureaperpolicies", namespace, policy("hot", **spec))
    calm = api.create("pods", namespace, pod("calm", container(steady(10), "")))
    for name, limit in ("free", ""), ("roomy", "1"):
        api.create("pods", namespace, pod(name, container(steady(150), limit)))
    lines = until("both reaps", lambda: len(found := agent.logs("reaped")) == 2 and found, every=1)
    assert {(line["pod"], line["basis_source"], line["basis_millicores"]) for line in lines} == {
        ("free", "threshold_cpu", 50),
        ("roomy", "threshold_cpu", 50),
    }
    assert is_alive(calm)


def test_the_basis_follows_what_the_kubelet_really_runs(namespace, agent):
    def basis(name):
        found = agent.series("cpu_reaper_pod_cpu_basis_cores", namespace=namespace, pod=name)
        return [(labels["source"], cores) for labels, cores in found]

    asks = container(limit="") | {"resources": {"requests": {"cpu": "30m"}}}
    native = container(limit="50m", name="native") | {"restartPolicy": "Always"}
    expected = {
        "tiny": (pod("tiny", container(limit="5m")), ("quota", 0.01)),
        "asks": (pod("asks", asks), ("request", 0.03)),
        "init": (pod("init", initContainers=[container("true", "1", "setup"), native]), ("quota", 0.15)),
        "whole": (pod("whole", container(limit=""), resources={"limits": {"cpu": "70m"}}), ("pod_limit", 0.07)),
        "shares": (pod("shares", container(limit=""), resources={"requests": {"cpu": "40m"}}), ("pod_request", 0.04)),
        "resized": (pod("resized"), ("quota", 0.1)),
    }
    for item, _ in expected.values():
        api.create("pods", namespace, item)
    api.create("pods", namespace, pod("restarts", container("sleep 4")))
    static = pod("static", container(BUSY))
    static["metadata"]["namespace"] = namespace
    (STATIC_PODS / "static.json").write_text(json.dumps(static))
    api.create("cpureaperpolicies", namespace, policy("hot", podSelector=apps("static"), forSeconds=3))
    try:
        for name, (_, wanted) in expected.items():
            until(f"the basis of {name} to be {wanted}", lambda name=name, wanted=wanted: basis(name) == [wanted])
        api.kubectl("-n", namespace, "patch", "pod/resized", "--subresource=resize", "--patch",
                    json.dumps({"spec": {"containers": [container(limit="300m")]}}))  # fmt: skip
        until("the new limit", lambda: basis("resized") == [("quota", 0.3)], 15)

        def measured_after_a_restart():
            status = api.get("pods", namespace, "restarts")["status"]["containerStatuses"][0]
            ratio = agent.series("cpu_reaper_pod_cpu_utilization_ratio", pod="restarts")
            return status["restartCount"] and "running" in status["state"] and ratio

        until("the restarted container to be measured", measured_after_a_restart)
        until("the static pod to be held", lambda: agent.total("cpu_reaper_held", reason="static_pod"))
        assert not agent.logs("reaped") and not agent.total("cpu_reaper_sample_errors_total")
    finally:
        (STATIC_PODS / "static.json").unlink()
