"""action: Replace, with the real controllers and fake nodes."""

import json
import threading
import time
from itertools import pairwise

import pytest
from support import cli, disruption_budget, events, grant_replace, seconds

from testbed import api, objects, until

SWAP = "reaper.cpu.limit.check/swap"


@pytest.fixture(autouse=True)
def rights(fleet):
    grant_replace(fleet.home)


def now(fleet, pod):
    """Its metadata, unless it is gone or going."""
    found = api.get("pods", fleet.name, pod["name"])
    return found and "deletionTimestamp" not in found["metadata"] and found["metadata"]


def is_untouched(fleet, pod):
    meta = now(fleet, pod)
    owners = meta and [(owner["uid"], owner["controller"]) for owner in meta["ownerReferences"]]
    before = (pod["labels"], None, [(pod["ownerReferences"][0]["uid"], True)])
    return meta and (meta["labels"], meta.get("annotations"), owners) == before


def in_mid_swap(fleet):
    """A singleton whose replacement does not turn Ready."""
    (old,) = fleet.deploy("web")
    fleet.kubelet.unready.add("web")
    fleet.policy(action="Replace")
    fleet.hot.add(old["uid"])
    fleet.held(old, "replacing", event=False)
    fleet.running("web", 2)
    return old


def test_a_swap_holds_the_turn_and_waits_for_the_replacement(fleet):
    fleet.node(), fleet.node()
    pods = fleet.deploy("web", 2)
    fleet.kubelet.unready.add("web")
    fleet.policy(action="Replace", budget={"cooldownSeconds": 0})
    fleet.hot.add(pods[0]["uid"])
    (new,) = (pod for pod in fleet.running("web", 3) if pod["uid"] not in {old["uid"] for old in pods})
    fleet.hot.add(pods[1]["uid"])
    fleet.held(pods[1], "cooldown")
    # Longer than an ordinary claim.
    fleet.let_pass(23)
    assert not fleet.removals and is_untouched(fleet, pods[1])
    fleet.hot.remove(pods[1]["uid"])
    fleet.set_ready(new, True)
    assert fleet.removed(1) == [pods[0]["uid"]]
    until("the count", lambda: fleet.status().get("reaps") == 1)
    assert fleet.agent_of(pods[0]).total("cpu_reaper_reaps_total", action="Replace", result="done") == 1
    assert "Its replacement was Ready first" in cli("explain", pods[0]["name"], "-n", fleet.name)


@pytest.mark.parametrize("trouble", ["never Ready", "no room"])
def test_with_no_replacement_the_pod_is_put_back_and_retries_back_off(fleet, trouble):
    node = fleet.node(proxied=True)
    (old,) = fleet.deploy("web")
    (fleet.kubelet.unready if trouble == "never Ready" else fleet.kubelet.unschedulable).add("web")
    fleet.policy(action="Replace", replaceTimeoutSeconds=4, budget={"cooldownSeconds": 0})
    fleet.hot.add(old["uid"])
    assert "no replacement turned Ready within 4s" in fleet.held(old, "no_replacement")
    until("the third swap to end", lambda: len(node.agent.logs("undoing the swap")) == 3, 90)
    until("things to be as before", lambda: is_untouched(fleet, old) and len(api.items("pods", fleet.name)) == 1)
    times = [seconds(line["timestamp"]) for line in node.agent.logs("starting a replacement")]
    assert all(later - earlier >= 4 + wait for (earlier, later), wait in zip(pairwise(times), [4, 8], strict=True))
    assert all("dryRun=All" in request.path for request in node.proxy.removals())
    until("three to be counted", lambda: node.agent.total("cpu_reaper_swaps_undone_total", policy="hot") == 3)
    assert len(node.agent.logs("undid the swap", reason="no_replacement")) == 3
    until("an Event for each", lambda: len(events(fleet.name, "SwapUndone")) == 3)


@pytest.mark.parametrize("meanwhile", ["a sibling hangs", "the agent is down past the deadline"])
def test_a_ready_replacement_ends_the_swap(fleet, meanwhile):
    node = fleet.node()
    old, sibling = fleet.deploy("web", 2)
    fleet.kubelet.unready.add("web")
    fleet.policy(action="Replace", replaceTimeoutSeconds=300 if meanwhile == "a sibling hangs" else 8)
    fleet.let_pass(1)
    fleet.hot.add(old["uid"])
    (new,) = (pod for pod in fleet.running("web", 3) if pod["uid"] not in (old["uid"], sibling["uid"]))
    node.agent.kill()
    if meanwhile == "a sibling hangs":
        fleet.set_ready(sibling, False)
    else:
        deadline = json.loads(now(fleet, old)["annotations"][SWAP])["deadline"]
        until("the deadline", lambda: time.time() > deadline + 3)
    fleet.set_ready(new, True)
    node.agent.start()
    assert fleet.removed(1) == [old["uid"]] and until("the reap", lambda: node.agent.logs("reaped"))
    (hourly,) = (lease for lease in fleet.leases() if lease["name"].startswith("hourly"))
    assert json.loads(hourly["annotations"]["reaper.cpu.limit.check/state"])["reaps"][0][0] < time.time() + 5


def test_a_pod_that_may_not_be_kept_is_evicted(fleet):
    node = fleet.node(proxied=True)
    (old,) = fleet.deploy("web")
    node.proxy.before = lambda request: b"keptUntil" in request.body and (403, {}, b"the label app is required")
    fleet.policy(action="Replace", keepSeconds=600)
    fleet.hot.add(old["uid"])
    assert "the label app is required" in until("the reap", lambda: fleet.logs("reaped"))[0]["remedy"]
    assert fleet.removed(1) == [old["uid"]]


def test_a_budget_that_refuses_even_with_the_replacement_undoes_the_swap(fleet):
    fleet.node()
    (old,) = fleet.deploy("web")
    disruption_budget(fleet.name, "web", "web", 2)
    fleet.policy(action="Replace", replaceTimeoutSeconds=6)
    fleet.hot.add(old["uid"])
    assert (
        "the swap was undone" in until("the end", lambda: fleet.logs("held", reason="disruption_budget"))[0]["detail"]
    )
    # Both pods are Ready and nearly of one age, so the ReplicaSet may keep either.
    until("only one pod", lambda: len(api.items("pods", fleet.name)) == 1)
    (left,) = fleet.running("web", 1)
    assert is_untouched(fleet, old | {"name": left["name"]}) and not fleet.logs("reaped")


@pytest.mark.parametrize(
    "change",
    [pytest.param("pause", marks=pytest.mark.alone), "policy deleted", "ignored", "rollout",
     "scale to zero", "Deployment deleted", "drain"],
)  # fmt: skip
def test_whatever_happens_in_mid_swap_every_pod_ends_owned_or_gone(fleet, change):
    node = fleet.node()
    old = in_mid_swap(fleet)
    kubectl = ["-n", fleet.name]
    if change == "rollout":
        fleet.kubelet.unready.clear()
    {
        "pause": fleet.pause,
        "policy deleted": lambda: api.delete("cpureaperpolicies", fleet.name, "hot"),
        "ignored": lambda: api.kubectl(*kubectl, "annotate", "pod", old["name"], "reaper.cpu.limit.check/ignore=true"),
        "rollout": lambda: api.kubectl(*kubectl, "rollout", "restart", "deployment/web"),
        "scale to zero": lambda: api.kubectl(*kubectl, "scale", "deployment/web", "--replicas=0"),
        "Deployment deleted": lambda: (node.agent.kill(), api.delete("deployments", fleet.name, "web")),
        "drain": lambda: api.kubectl("drain", node.name, "--timeout=30s"),
    }[change]()
    wanted = 0 if change in ("scale to zero", "Deployment deleted") else 1

    def all_is_owned():
        pods = [pod["metadata"] for pod in api.items("pods", fleet.name)]
        owned = all(pod["ownerReferences"][0]["kind"] == "ReplicaSet" and SWAP not in str(pod) for pod in pods)
        return owned and len(pods) == wanted

    until("only the ReplicaSet's pods", all_is_owned)
    assert bool(now(fleet, old)) == (change in ("pause", "policy deleted", "ignored"))
    if change == "Deployment deleted":
        node.agent.start()
    else:
        until("the claim to end", lambda: '"claim"' not in str(fleet.leases()))
    assert len(fleet.logs("reaped")) == (change == "rollout")
    why = {"pause": "paused", "policy deleted": "policy is gone", "ignored": "ignored"}
    if change in why:
        assert why[change] in until("the reason", lambda: fleet.logs("undid the swap"))[0]["detail"]
    if change == "pause":
        fleet.resume()
        fleet.held(old, "swap_undone")
        assert len(fleet.logs("starting a replacement")) == 1


@pytest.mark.parametrize("moment", ["list", "eviction"])
def test_a_pod_that_is_put_back_just_before_a_request_stays(fleet, moment):
    node = fleet.node(proxied=True)
    old = in_mid_swap(fleet)
    (new,) = (pod for pod in fleet.running("web", 2) if pod["uid"] != old["uid"])
    done = threading.Event()

    def put_back(request):
        is_eviction = request.is_removal and "dryRun" not in request.path
        if not done.is_set() and {"list": "labelSelector" in request.path, "eviction": is_eviction}[moment]:
            done.set()
            fleet.set_ready(new, False)
            api.patch(
                "pods", fleet.name, old["name"], {"metadata": {key: old[key] for key in ("labels", "ownerReferences")}}
            )

    # The eviction of a pod that changes this often has no resource version, unless it ends a swap.
    for value in "1", None:
        api.patch("pods", fleet.name, old["name"], {"metadata": {"annotations": {"touched": value}}})
    node.proxy.before = put_back
    fleet.set_ready(new, True)
    (end,) = until("the swap to end", lambda: fleet.logs("undid the swap") + fleet.logs("reaped"))
    assert done.is_set() and "put its label and its owner back" in end.get("detail", ""), end
    assert fleet.removed(1) == [new["uid"]] and is_untouched(fleet, old)


def test_kill_9_after_each_write_of_a_swap(fleet):
    def is_write(request):
        return request.method != "GET" and not any(word in request.path for word in ("/events", "/status", "reviews"))

    def kill_after(node, count, killed):
        def intercept(request):
            if not killed.is_set() and sum(map(is_write, node.proxy.requests)) >= count:
                node.agent.kill()
                killed.set()

        node.proxy.after = intercept

    # Two dry runs, the claim, the charge, the patch, two renewals around a dry run, the eviction, and two records.
    cast = []
    for count in range(3, 12):
        node, app, killed = fleet.node(proxied=True), f"cut{count}", threading.Event()
        pods = fleet.deploy(app, 2, node)
        fleet.policy(app, app, action="Replace", budget={"cooldownSeconds": 600})
        kill_after(node, count, killed)
        cast.append((node, app, pods, killed))
    fleet.hot.update(pods[0]["uid"] for _, _, pods, _ in cast)
    for node, _, pods, killed in cast:
        assert killed.wait(60)
        fleet.hot.add(pods[1]["uid"])
        node.agent.start()
    # Up to the patch, the agent that comes back cannot know that no replacement was started, so the turn is spent.
    unpatched, cast = cast[:2], cast[2:]
    for _, _, pods, _ in unpatched:
        assert all("held (cooldown)" in fleet.held(pod, "cooldown") and is_untouched(fleet, pod) for pod in pods)
    gone = fleet.removed(len(cast))
    for _, app, pods, _ in cast:
        assert pods[0]["uid"] in gone and len(fleet.running(app, 2)) == 2
        fleet.held(pods[1], "cooldown")
    fleet.let_pass(5)
    assert len(fleet.removals) == len(cast) and all(is_untouched(fleet, pods[1]) for _, _, pods, _ in cast)


def test_where_a_second_pod_is_unsafe_it_evicts_and_says_why(fleet):
    node = fleet.node(proxied=True)
    for name, mode in ("own", "ReadWriteOnce"), ("shared", "ReadWriteMany"):
        claim = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
        api.create("persistentvolumeclaims", fleet.name, {"metadata": {"name": name}, "spec": claim})
        fleet.deploy(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])
    api.create("deployments", fleet.name, objects.controller(fleet.template("once"), strategy={"type": "Recreate"}))
    no_surge = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    api.create("deployments", fleet.name, objects.controller(fleet.template("tight"), strategy=no_surge))
    host = [{"name": "host", "hostPath": {"path": "/data"}}]
    for app, more in {
        "port": {"ports": [{"containerPort": 80, "hostPort": 8080}]},
        "writer": {"volumeMounts": [{"name": "host", "mountPath": "/data"}]},
        "shared-reader": {"volumeMounts": [{"name": "host", "mountPath": "/data", "readOnly": True}]},
    }.items():
        template = fleet.template(app, volumes=host)
        template["spec"]["containers"][0] |= more
        api.create("deployments", fleet.name, objects.controller(template))
    pods = [fleet.running(app, 1)[0] for app in ("own", "shared", "once", "tight", "port", "writer", "shared-reader")]
    pods += [fleet.deploy("db", kind="statefulsets")[0], fleet.pod("bare")]
    fleet.policy(action="Replace")
    fleet.hot.update(pod["uid"] for pod in pods)
    until("every reap", lambda: len(fleet.logs("reaped")) == len(pods))
    why = ["PersistentVolumeClaim own", "was Ready first", "Recreate", "maxSurge: 0", "hostPort 8080"]
    why += ["hostPath volume host", "was Ready first", "StatefulSet/db", "no controller"]
    for pod, words in zip(pods, why, strict=True):
        assert words in fleet.logs("reaped", uid=pod["uid"])[0]["remedy"]
    assert all(
        "/pods/shared-" in request.path
        for request in node.proxy.requests
        if "/pods/" in request.path and request.method == "PATCH"
    )


def test_one_pod_is_kept_at_a_time_and_none_that_would_lose_a_network_policy(fleet):
    node = fleet.node()
    (first, second), (guarded,) = fleet.deploy("web", 2), fleet.deploy("guarded")
    for app in "web", "guarded":
        api.create(
            "services", fleet.name, {"metadata": {"name": app}, "spec": {"selector": {"app": app}, "clusterIP": "None"}}
        )
    for name, selector in ("all", {}), ("guarded", {"matchLabels": {"app": "guarded"}}):
        api.create("networkpolicies", fleet.name, {"metadata": {"name": name}, "spec": {"podSelector": selector}})
    fleet.policy(action="Replace", keepSeconds=25, budget={"cooldownSeconds": 0})
    fleet.policy("other", forSeconds=15, budget={"cooldownSeconds": 0})

    def remedy(pod):
        fleet.hot.add(pod["uid"])
        return until("the reap", lambda: fleet.logs("reaped", uid=pod["uid"]))[0]["remedy"]

    assert f"kubectl exec -it -n {fleet.name} {first['name']}" in remedy(first)
    assert "NetworkPolicy guarded" in remedy(guarded)
    assert f"{first['name']} of the same workload is kept already" in remedy(second)
    kept_until = json.loads(now(fleet, first)["annotations"][SWAP])["keptUntil"]
    node.agent.kill()
    node.agent.start()
    fleet.held(first, "kept", event=False)
    assert fleet.removed(3)[2] == first["uid"] and fleet.removals[2].time >= kept_until
    assert len(fleet.logs("reaped")) == 3


def test_a_dry_run_and_an_agent_without_the_right_touch_nothing(fleet):
    fleet.node()
    (dry,), (denied,) = fleet.deploy("dry"), fleet.deploy("denied")
    disruption_budget(fleet.name, "dry", "dry", 1)
    fleet.policy("dry", "dry", action="Replace", dryRun=True, spare=["LastReady"])
    fleet.hot.add(dry["uid"])
    assert "would be started first" in until("the Event", lambda: events(fleet.name, "WouldReap"))[0]["message"]
    rules = api.get("clusterroles", "", fleet.home)["rules"]
    api.patch(
        "clusterroles",
        "",
        fleet.home,
        {"rules": [rule for rule in rules if rule["resources"] + rule["verbs"] != ["pods", "patch"]]},
    )
    fleet.policy("denied", "denied", action="Replace")
    fleet.hot.add(denied["uid"])
    assert "rbac.actions" in fleet.held(denied, "denied")
    assert not fleet.removals and is_untouched(fleet, dry) and is_untouched(fleet, denied)


@pytest.mark.parametrize(("replicas", "guard"), [(2, None), (1, "only Ready"), (1, "spared"), (2, "disruption_budget")])
def test_with_a_full_quota_it_evicts_under_the_usual_guards_but_never_the_only_ready_pod(fleet, replicas, guard):
    fleet.node()
    old = fleet.deploy("web", replicas)[0]
    quota = {"metadata": {"name": "small"}, "spec": {"hard": {"pods": str(replicas)}}}
    api.create("resourcequotas", fleet.name, quota)
    until("the quota to count", lambda: api.get("resourcequotas", fleet.name, "small")["status"].get("used"))
    if guard == "disruption_budget":
        disruption_budget(fleet.name, "web", "web", replicas)
    fleet.policy(action="Replace", keepSeconds=600, spare=["LastReady"] if guard == "spared" else [])
    fleet.hot.add(old["uid"])
    if guard:
        undone = str(until("the swap to be undone", lambda: fleet.logs("undid the swap"))[0])
        assert "ResourceQuota small" in undone and guard in undone
        assert is_untouched(fleet, old) and not fleet.removals
    else:
        assert "ResourceQuota small" in until("the reap", lambda: fleet.logs("reaped"))[0]["remedy"]
        assert fleet.removed(1) == [old["uid"]] and fleet.running("web", replicas)
    assert len(fleet.logs("starting a replacement")) == 1


def test_a_kept_pod_does_not_block_the_autoscaler_and_goes_when_its_deployment_is_scaled_to_zero(fleet):
    fleet.node()
    (old,) = fleet.deploy("web")
    fleet.policy(action="Replace", keepSeconds=3600)
    fleet.hot.add(old["uid"])
    fleet.held(old, "kept", event=False)
    assert now(fleet, old)["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "true"
    api.kubectl("-n", fleet.name, "scale", "deployment/web", "--replicas=0")
    until("every pod to go", lambda: not api.items("pods", fleet.name))


# Every agent sees the API group.
@pytest.mark.alone
def test_under_cilium_a_pod_that_would_lose_a_label_is_not_kept(fleet):
    version = {"name": "v2", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"kind": "CiliumNetworkPolicy", "plural": "ciliumnetworkpolicies"}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    crd["metadata"] = {"name": "ciliumnetworkpolicies.cilium.io"}
    crd["spec"] = {"group": "cilium.io", "scope": "Namespaced", "names": names, "versions": [version]}
    api.kubectl("create", "-f-", stdin=json.dumps(crd))
    try:
        fleet.node()
        (served,), (worker,) = fleet.deploy("web"), fleet.deploy("worker")
        service = {"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "clusterIP": "None"}}
        api.create("services", fleet.name, service)
        fleet.policy(action="Replace", keepSeconds=600)
        fleet.hot.update([served["uid"], worker["uid"]])
        assert "Cilium" in until("the reap", lambda: fleet.logs("reaped", uid=served["uid"]))[0]["remedy"]
        fleet.held(worker, "kept", event=False)
        assert fleet.removed(1) == [served["uid"]] and now(fleet, worker)["labels"] == {"app": "worker"}
    finally:
        api.kubectl("delete", "-f-", stdin=json.dumps(crd))


def test_a_replacement_that_anti_affinity_leaves_with_no_node_ends_in_an_eviction(fleet):
    fleet.node()
    old, _ = fleet.deploy("web", 2)
    fleet.kubelet.unschedulable.add("web")
    fleet.policy(action="Replace", replaceTimeoutSeconds=6)
    fleet.let_pass(1)
    fleet.hot.add(old["uid"])
    (new,) = until("a new pod", lambda: [pod for pod in api.items("pods", fleet.name) if "nodeName" not in pod["spec"]])
    message = "0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules."
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}
    api.patch("pods", fleet.name, f"{new['metadata']['name']}/status", {"status": status})
    assert "anti-affinity" in until("the reap", lambda: fleet.logs("reaped"))[0]["remedy"]
    assert fleet.removed(1) == [old["uid"]] and not fleet.logs("undid the swap")
