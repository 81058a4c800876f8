"""The agent as its manifests run it."""

import contextlib
import json
import os
from pathlib import Path

import pytest
import yaml
from installs import HOME, LABEL, agent_pod, held
from support import cli_json, is_alive, kubeconfig, refusal, running

from testbed import AGENT, IMAGES, NODE, api, until
from testbed.daemon_set import url_of
from testbed.objects import BUSY, container, controller, pod, policy

pytestmark = [pytest.mark.alone, pytest.mark.usefixtures("daemon_set")]


def test_the_image_is_small_and_the_agent_runs_with_no_rights():
    assert (IMAGES / "cpu-reaper").stat().st_size < 15e6 and (IMAGES / "cpu-reaper.tar").stat().st_size < 20e6
    agent = agent_pod()
    (process,) = (Path(f"/proc/{pid}") for pid in api.run("pgrep", "-f", "^/cpu-reaper run").split())
    status = dict(line.split(":\t", 1) for line in (process / "status").read_text().splitlines())
    assert status["Uid"].split() == ["60917"] * 4 and int(status["CapBnd"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    mounts = [line.split() for line in (process / "mountinfo").read_text().splitlines()]
    assert {"/", "/host/cgroup", "/host/proc"} <= {mount[4] for mount in mounts if mount[5].startswith("ro")}

    for address in "127.0.0.1", "[::1]":
        api.run(
            "nsenter", "--net", "--target", process.name, "busybox", "wget", "-qO-", f"http://{address}:9479/healthz"
        )

    # But for its hostPath, it would pass the strictest Pod Security level.
    api.kubectl("create", "namespace", "strict")
    api.kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    api.kubectl("-n", "strict", "create", "serviceaccount", "cpu-reaper")
    copy = {"metadata": {"name": "copy"}, "spec": agent["spec"]}
    why = refusal(lambda: api.call("POST", api.path("pods", "strict") + "?dryRun=All", copy))
    assert json.loads(why.split(": ", 1)[1])["message"].endswith('use restricted volume type "hostPath")')


def test_the_agent_never_reaps_itself():
    name = agent_pod()["metadata"]["name"]
    api.create("cpureaperpolicies", HOME, policy("all", requireLimits=False, thresholdPercent=1, forSeconds=1))
    until("it to be held", lambda: held("agent"))
    api.call("PATCH", api.path("cpureaperpolicies", HOME, "all"), {"spec": {"forSeconds": 600}})
    until("explain", lambda: "it would be held (agent)" in api.run(AGENT, "explain", name, "-n", HOME))
    api.delete("cpureaperpolicies", HOME)
    assert agent_pod()["metadata"]["name"] == name


def test_the_agents_own_token_is_confined(namespace):
    mounted = Path("/var/lib/kubelet/pods", agent_pod()["metadata"]["uid"]).glob("volumes/*projected/*/token")
    token = next(mounted).read_text()
    here = api.create("pods", namespace, pod("here", nodeName=NODE))
    there = api.create("pods", namespace, pod("there", nodeName="another-node"))

    def delete(name, token=token):
        return refusal(lambda: api.call("DELETE", api.path("pods", namespace, name), token=token))

    def evict(name, **options):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}} | options
        return refusal(lambda: api.call("POST", api.path("pods", namespace, f"{name}/eviction"), eviction, token))

    assert "only the pods of its own node" in delete("there")
    assert "only the pods of its own node" in delete("here", api.token(HOME, "cpu-reaper"))
    assert "only with a UID precondition" in evict("here")
    assert "only with a UID precondition" in evict("there", deleteOptions={"preconditions": {}})
    for denied in [api.path("secrets", HOME), api.path("configmaps", HOME), api.path("leases", "kube-system")]:
        assert "403" in refusal(lambda denied=denied: api.call("GET", denied, token=token))
    assert is_alive(here) and is_alive(there)
    assert not delete("here")
    # What the policy cannot confine, as docs/reference/security.md says.
    assert not evict("there", deleteOptions={"preconditions": {"uid": there["metadata"]["uid"]}})
    api.delete("pods", namespace, gracePeriodSeconds=0)


def test_the_agents_requests_rank_below_those_of_the_controllers(namespace):
    schema = api.call("GET", "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/cpu-reaper")
    levels = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations"
    level = api.call("GET", f"{levels}/workload-low")["metadata"]
    assert level["annotations"]["apf.kubernetes.io/autoupdate-spec"], "the API server made it"
    for path in api.path("leases", HOME), api.path("pods", namespace), api.path("nodes"), "/version":
        with contextlib.closing(api.connect(admin=False)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {api.token(HOME, 'cpu-reaper')}"})
            headers = connection.getresponse().headers
        assert headers["X-Kubernetes-PF-FlowSchema-UID"] == schema["metadata"]["uid"]
        assert headers["X-Kubernetes-PF-PriorityLevel-UID"] == level["uid"]


def test_explain_shows_the_annotations_of_a_calm_pods_deployment(namespace):
    api.create("cpureaperpolicies", namespace, policy("hot"))
    annotations = {"reaper.cpu.limit.check/ignore": "true", "reaper.cpu.limit.check/for-seconds": "900"}
    api.create(
        "deployments", namespace, controller(pod("web")) | {"metadata": {"name": "web", "annotations": annotations}}
    )
    name = running(namespace, "app=web")[0]["metadata"]["name"]
    story = until(
        "the policy", lambda: "selects it:" in (text := api.run(AGENT, "explain", name, "-n", namespace)) and text
    )
    assert "for 15m" in story and "it would be held (ignored): Deployment/web has the annotation" in story


def test_the_kubectl_plugin_works_with_the_shipped_roles(namespace, tmp_path, monkeypatch):
    account = f"--serviceaccount={namespace}:default"
    api.kubectl("-n", HOME, "create", "rolebinding", namespace, "--role=cpu-reaper-inspect", account)
    api.kubectl("-n", namespace, "create", "rolebinding", "view", "--clusterrole=view", account)
    api.create("cpureaperpolicies", namespace, policy("slow", forSeconds=600))
    api.create("pods", namespace, pod("web", container(BUSY)))
    # An agent that cannot answer.
    mute = pod("mute", container() | {"ports": [{"name": "http", "containerPort": 9479}]}, nodeName="lost-node")
    mute["metadata"] |= {"labels": dict([LABEL.split("=")]), "ownerReferences": [owner_of(namespace)]}
    api.create("pods", HOME, mute)
    (tmp_path / "kubectl-cpu_reaper").symlink_to(AGENT)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    config = kubeconfig(tmp_path / "kube.conf", api.token(namespace, "default"))
    flags = ["--kubeconfig", config, "--context", "it", "-n", namespace]

    def plugin(*words):
        return api.run("kubectl", "cpu-reaper", *words, *flags)

    try:
        until("the pod to show as hot", lambda: "slow" in (top := plugin("top")) and "9m" in top)
        assert [silent["agent"] for silent in cli_json("top", *flags)["silentAgents"]] == ["lost-node"]
        assert "Policy slow selects it" in plugin("explain", "web")
    finally:
        api.delete("pods", HOME, "mute", gracePeriodSeconds=0)
    plugin("record", "--duration=4s", "--out", tmp_path / "cluster.rec")
    (tmp_path / "quick.yaml").write_text(yaml.safe_dump(policy("quick", forSeconds=2, thresholdPercent=80)))
    replayed = cli_json("replay", tmp_path / "quick.yaml", "-n", namespace, "--recording", tmp_path / "cluster.rec")
    assert [reap["pod"] for reap in replayed["reaps"]] == ["web"]

    def create():
        api.call("POST", api.path("cpureaperpolicies", namespace), policy("new"), api.token(namespace, "default"))

    assert "403" in refusal(create)
    api.kubectl("-n", namespace, "create", "rolebinding", "admin", "--clusterrole=admin", account)
    until("an admin to be let in", lambda: not refusal(create))


def test_a_pod_can_scrape_the_agent_but_not_read_its_state_or_record(namespace):
    api.create("pods", namespace, pod("neighbour"))
    running(namespace, "")

    def status(path):
        script = f"wget -qS -O/dev/null '{url_of(agent_pod())}{path}' 2>&1; true"
        return api.kubectl("-n", namespace, "exec", "neighbour", "--", "sh", "-c", script).split()[1]

    assert [status(path) for path in ("/metrics", "/healthz", "/readyz")] == ["200"] * 3
    assert [status(path) for path in ("/v1/state", "/v1/record?seconds=1")] == ["403"] * 2
    with pytest.raises(RuntimeError, match="only on loopback"):
        cli_json("top", "--url", url_of(agent_pod()))
    with pytest.raises(RuntimeError, match="cpu-reaper-inspect"):
        cli_json("top", "-A", "--as", "nobody")
    assert "neighbour" in str(cli_json("top", "-n", namespace, "--as", "somebody", "--as-group", "system:masters"))


def owner_of(namespace):
    """Keeps the DaemonSet from adopting a pod that has its label."""
    uid = api.get("namespaces", "", namespace)["metadata"]["uid"]
    return {"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid, "controller": True}
