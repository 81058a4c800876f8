"""The plain rule, under the systemd driver."""

import json

import pytest
from installs import reaps, scraped
from support import is_alive, running

from testbed import api, until
from testbed.objects import BUSY, container, pod, policy, steady
from testbed.virtual_node import shell

pytestmark = pytest.mark.usefixtures("daemon_set")


def basis(namespace, name):
    return [
        (it["source"], cores) for it, cores in scraped("cpu_reaper_pod_cpu_basis_cores", namespace=namespace, pod=name)
    ]


def test_a_pinned_pod_is_reaped_and_a_spiky_one_and_a_resized_one_are_not(namespace):
    assert scraped("cpu_reaper_build_info", cgroup="v2")
    api.create("pods", namespace, pod("pinned", container(BUSY)))
    spiky = pod("spiky", container(f"while :; do timeout 20 sh -c '{BUSY}'; sleep 10; done"))
    spared = [api.create("pods", namespace, item) for item in (spiky, pod("resized", container(steady(200))))]
    running(namespace, "", 3)
    api.create("cpureaperpolicies", namespace, policy("hot", forSeconds=40))

    def seconds_over(name):
        return sum(seconds for _, seconds in scraped("cpu_reaper_pod_over_threshold_seconds", pod=name))

    until("the pod to be at its limit", lambda: seconds_over("resized") > 5, every=1)
    patch = json.dumps({"spec": {"containers": [container(steady(200), "2")]}})
    api.kubectl("-n", namespace, "patch", "pod/resized", "--subresource=resize", "--patch", patch)
    until("the new limit", lambda: basis(namespace, "resized") == [("quota", 2)], every=1)
    line = until("the reap", lambda: reaps(namespace).get("pinned"), every=3)
    assert (line["basis_millicores"], line["basis_source"]) == (100, "quota") and line["throttled_percent"] > 50
    assert 40 <= line["duration_seconds"] <= 42

    def spiky_seconds():
        return scraped("cpu_reaper_container_cpu_usage_seconds_total", pod="spiky")[0][1]

    until("three spikes", lambda: spiky_seconds() > 6, every=3)
    assert all(map(is_alive, spared))


def test_the_basis_is_the_quota_that_systemd_sets_in_each_class_of_pod(namespace):
    guaranteed = container() | {"resources": {"limits": {"cpu": "250m", "memory": "64Mi"}}}
    expected = {
        "odd": (pod("odd", container(BUSY, "15m")), [("quota", 0.015)]),
        "guaranteed": (pod("guaranteed", guaranteed), [("quota", 0.25)]),
        "whole": (pod("whole", container(limit=""), resources={"limits": {"cpu": "70m"}}), [("pod_limit", 0.07)]),
    }
    for item in pod("best-effort", container(limit="")), *(item for item, _ in expected.values()):
        api.create("pods", namespace, item)
    for name, (_, wanted) in expected.items():
        until(f"{name} to have {wanted}", lambda name=name, wanted=wanted: basis(namespace, name) == wanted, every=2)
    # Any package can cause this. systemd then sets each quota again, in whole percent, and no pod changes.
    shell("systemctl daemon-reload")
    until("the rounded quota", lambda: basis(namespace, "odd") == [("quota", 0.02)], every=2)
    until("its use", lambda: scraped("cpu_reaper_container_cpu_usage_seconds_total", pod="best-effort"), every=2)
    assert not basis(namespace, "best-effort") and not scraped("cpu_reaper_pod_unmeasured")
    assert scraped("cpu_reaper_sample_errors_total")[0][1] == 0
