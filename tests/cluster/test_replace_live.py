"""action: Replace, with the DaemonSet on the real node."""

import contextlib
import http.client
import json
import threading
from pathlib import Path

import pytest
from installs import agent_pod
from support import disruption_budget, events, grant_replace, is_alive, refusal, running

from testbed import NODE, api, until
from testbed.agent import fetch
from testbed.objects import BUSY, container, controller, pod, policy

pytestmark = pytest.mark.alone
# It serves, and one of its processes loops once /stick exists.
SERVER = f"""echo started; mkdir /www; echo ok >/www/index.html; busybox httpd -h /www
until [ -e /stick ]; do sleep 1; done; {BUSY}"""


@pytest.fixture(scope="module", autouse=True)
def rights(daemon_set):
    grant_replace("cpu-reaper")


@contextlib.contextmanager
def ready_addresses(namespace):
    """The pods that are Ready in each version of the Service's EndpointSlice."""
    versions = []

    def follow():
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
            for line in answer:
                endpoints = json.loads(line)["object"]["endpoints"] or []
                versions.append({entry["targetRef"]["name"] for entry in endpoints if entry["conditions"]["ready"]})

    with contextlib.closing(api.connect(admin=True)) as link:
        link.request("GET", api.path("endpointslices", namespace) + "?watch=true&resourceVersion=0")
        answer = link.getresponse()
        (reader := threading.Thread(target=follow, daemon=True)).start()
        try:
            yield versions
        finally:
            link.sock.shutdown(2)
            reader.join()


@pytest.mark.parametrize("keep", [0, 15])
def test_a_singleton_behind_a_budget_is_swapped_with_no_outage(namespace, keep):
    probe = {
        "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 3, "periodSeconds": 1, "timeoutSeconds": 5}
    }
    api.create("deployments", namespace, controller(pod("web", container(SERVER) | probe)))
    api.create(
        "services",
        namespace,
        {"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}},
    )
    (old,) = running(namespace, "app=web")
    name = old["metadata"]["name"]
    disruption_budget(namespace, "web", "web", 1)
    api.create(
        "cpureaperpolicies",
        namespace,
        policy("hot", action="Replace", keepSeconds=keep, forSeconds=3, thresholdPercent=60, spare=["LastReady"]),
    )
    until("an address", lambda: "'ready': True" in str(api.items("endpointslices", namespace)))
    with ready_addresses(namespace) as versions:
        api.kubectl("-n", namespace, "exec", name, "--", "sh", "-c", ": >/stick")
        until("the old pod to leave the Service", lambda: len(versions) > 1 and name not in versions[-1])
    (new,) = running(namespace, "app=web")
    assert all(versions) and versions[0] == {name} and versions[-1] == {new["metadata"]["name"]}
    assert fetch(f"http://{new['status']['podIP']}/") == (200, b"ok\n")
    assert is_alive(old) == bool(keep)
    if keep:
        assert api.kubectl("-n", namespace, "logs", name).strip() == "started"
        assert "stick" in api.kubectl("-n", namespace, "exec", name, "--", "sh", "-c", "echo /*")
        until("the kept pod to go", lambda: not is_alive(old))
    until("the Events", lambda: len(events(namespace, "Reaped")) == 3)
    until("the status to count it", lambda: api.get("cpureaperpolicies", namespace, "hot")["status"]["reaps"])
    assert is_alive(new) and api.get("cpureaperpolicies", namespace, "hot")["status"]["reaps"] == 1


def test_the_right_to_patch_is_confined(namespace):
    mounted = Path("/var/lib/kubelet/pods", agent_pod()["metadata"]["uid"]).glob("volumes/*projected/*/token")
    token, label, held = next(mounted).read_text(), "pod-template-hash", "reaper.cpu.limit.check/pod-template-hash"
    for name, node in ("here", NODE), ("there", "another-node"):
        made = pod(name, annotations={"theirs": "x"}, nodeName=node)
        made["metadata"]["labels"][label] = "abc"
        api.create("pods", namespace, made)

    def patch(name="here", spec=None, **metadata):
        body = {"metadata": metadata} | ({"spec": spec} if spec else {})
        return refusal(lambda: api.call("PATCH", api.path("pods", namespace, name), body, token))

    assert "only the pods of its own node" in patch("there", labels={label: None})
    containers = api.get("pods", namespace, "here")["spec"]["containers"]
    assert "only a pod's labels" in patch(spec={"containers": [containers[0] | {"image": "other"}]})
    for metadata in {"annotations": {"new": "x"}}, {"annotations": {"theirs": None}}, {"finalizers": ["a.b/c"]}:
        assert "only a pod's labels" in patch(**metadata)
    for metadata in {"labels": {"new": "x"}}, {"labels": {"app": "x"}}, {"annotations": {held: "other"}}:
        assert "never had" in patch(**metadata)
    safe = "cluster-autoscaler.kubernetes.io/safe-to-evict"
    assert "only a pod's labels" in patch(annotations={safe: "true"})
    assert not patch(labels={label: None}, annotations={held: "abc", "reaper.cpu.limit.check/swap": "{}"})
    assert "only a pod's labels" in patch(annotations={safe: "false"})
    assert not patch(annotations={safe: "true"})
    assert "never had" in patch(labels={label: "other"})
    assert not patch(labels={label: "abc"}, annotations={held: None})
    api.delete("pods", namespace, gracePeriodSeconds=0)
