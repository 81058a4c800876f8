"""The built image, installed both ways."""

import pytest
from installs import HOME, LABEL, Helm, Kustomize, agent_pod, held
from support import ORIGINAL_CRD, install_crd, is_alive, running

from testbed import NODE, api, until
from testbed.objects import BUSY, apps, container, controller, pod, policy

pytestmark = pytest.mark.alone

VIRTUAL = {"eks.amazonaws.com/compute-type": "fargate", "type": "virtual-kubelet"}


@pytest.fixture(params=[pytest.param(Kustomize, marks=pytest.mark.ci), Helm])
def tool(request, no_crd, tmp_path):
    tool = request.param(tmp_path)
    yield tool
    api.patch("nodes", "", NODE, {"spec": {"taints": None}, "metadata": {"labels": dict.fromkeys(["pool", *VIRTUAL])}})
    tool.uninstall()


def scheduled():
    return api.get("daemonsets", HOME, "cpu-reaper")["status"]["desiredNumberScheduled"]


def test_upgrade_over_the_original_reap_roll_place_and_uninstall(tool, namespace):
    install_crd(ORIGINAL_CRD)
    spec = {"podSelector": apps("web"), "thresholdPercent": 100, "forSeconds": 3, "checkIntervalSeconds": 0}
    stored = api.create("cpureaperpolicies", namespace, policy("old", **spec))
    api.create("deployments", namespace, controller(pod("web", container(BUSY)), 2))
    calm = api.create("pods", namespace, pod("calm") | {"metadata": {"name": "calm", "labels": {"app": "web"}}})
    replicas = running(namespace, "pod-template-hash", 2)

    tool.install()
    before = agent_pod()
    upgraded = api.get("cpureaperpolicies", namespace, "old")
    assert upgraded["metadata"]["uid"] == stored["metadata"]["uid"] and spec.items() <= upgraded["spec"].items()
    assert upgraded["spec"]["budget"]["cooldownSeconds"] == 60
    assert api.get("namespaces", "", HOME)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "privileged"
    until("a reap", lambda: api.get("cpureaperpolicies", namespace, "old").get("status", {}).get("reaps"))

    api.kubectl("-n", HOME, "rollout", "restart", "daemonset/cpu-reaper")
    until("a new agent", lambda: agent_pod()["metadata"]["uid"] != before["metadata"]["uid"])
    until("the other replica to be held", lambda: held("cooldown"))
    assert sum(map(is_alive, replicas)) == 1 and is_alive(calm)
    assert api.get("cpureaperpolicies", namespace, "old")["status"]["reaps"] == 1
    api.delete("deployments", namespace)

    api.kubectl("-n", HOME, "create", "configmap", "cpu-reaper-pause")
    runaway = api.create("pods", namespace, pod("web", container(BUSY)))
    tool.remove_agents()
    until("the agents to go", lambda: not api.items("pods", HOME))
    tool.install()
    agent_pod()
    until("the pause to hold the new runaway", lambda: any(labels["pod"] == "web" for labels, _ in held("paused")))
    assert is_alive(runaway)

    def runs_with(**pod_spec):
        tool.place(**pod_spec)

        def seen():
            agents = api.get("daemonsets", HOME, "cpu-reaper")
            return agents["status"]["observedGeneration"] == agents["metadata"]["generation"] and agents["status"]

        return until("the controller to see it", seen)["desiredNumberScheduled"] == 1

    taint = {"key": "dedicated", "effect": "NoSchedule"}
    api.patch("nodes", "", NODE, {"spec": {"taints": [taint]}, "metadata": {"labels": {"pool": "web"}}})
    assert not runs_with(tolerations=[])
    assert runs_with(tolerations=[taint | {"operator": "Exists"}])
    assert not runs_with(tolerations=[{"key": "other", "operator": "Exists"}])
    assert not runs_with(nodeSelector={"pool": "db"})
    assert runs_with(nodeSelector={"pool": "web", "kubernetes.io/os": None})
    until("an agent on the tainted node", lambda: agent_pod()["spec"].get("nodeSelector") == {"pool": "web"})

    for key, value in VIRTUAL.items():
        for label, agents in (value, 0), ("other", 1):
            api.patch("nodes", "", NODE, {"metadata": {"labels": {key: label}}})
            until(f"{agents} agents with {key}={label}", lambda agents=agents: scheduled() == agents)

    tool.uninstall()
    kinds = "namespaces,clusterroles,clusterrolebindings,priorityclasses,flowschemas"
    kinds += ",validatingadmissionpolicies,validatingadmissionpolicybindings"
    assert not api.kubectl("get", kinds, "-l", LABEL, "-o", "name")
    assert len(api.kubectl("get", "crds", "-l", LABEL, "-o", "name").split()) == 3
    assert api.get("cpureaperpolicies", namespace, "old")
