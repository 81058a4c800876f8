"""Each guard holds what it should, says so, and lets go."""

import json
from datetime import datetime, timedelta
from glob import glob
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from support import cli, disruption_budget, events

from testbed import ROOT, api, objects, until

IGNORE = "reaper.cpu.limit.check/ignore"


def test_protected_pods_are_held_once_each_while_a_runaway_goes(fleet):
    node = fleet.node()
    mirror = {f"kubernetes.io/config.{key}": "0123456789abcdef" for key in ("mirror", "hash")}
    protected = {
        "static_pod": fleet.pod("static", node, annotations=mirror),
        "critical": fleet.pod("critical", priorityClassName="system-cluster-critical"),
        "ignored": fleet.pod("ignored", annotations={IGNORE: "T"}),
        "bad_annotation": fleet.pod("unreadable", annotations={IGNORE: "yes please"}),
        "suspended": fleet.pod("suspended"),
        "spared": fleet.pod("unowned"),
    }
    last_ready, leaving = fleet.deploy("last")[0], fleet.pod("leaving")
    fleet.pod("patient", annotations={"reaper.cpu.limit.check/for-seconds": "600"})
    runaway = fleet.pod("runaway", annotations={IGNORE: "false"})
    fleet.kubelet.stuck.add("leaving")
    api.delete("pods", fleet.name, "leaving")
    plain = ["static", "critical", "ignored", "unreadable", "leaving", "patient", "runaway"]
    fleet.policy("hot", *plain)
    fleet.policy("suspended", "suspended", suspend=True)
    fleet.policy("sparing", "unowned", "last", spare=["Unowned", "LastReady"])
    fleet.hot.update(fleet.kubelet.counters)

    for reason, pod in [*protected.items(), ("spared", last_ready)]:
        fleet.held(pod, reason)
    fleet.held(leaving, "terminating", event=False)
    fleet.let_pass(3)
    assert fleet.removed(2) == [leaving["uid"], runaway["uid"]]
    assert len(events(fleet.name, "ReapHeld")) == len(protected) + 1


def test_the_evidence_outlives_the_pod(fleet):
    fleet.node()
    pod = fleet.deploy("web")[0]
    fleet.policy(action="Delete")
    fleet.hot.add(pod["uid"])
    until("the status", lambda: fleet.status().get("reaps") == 1)
    until("the Events", lambda: len(events(fleet.name, "Reaped")) == 3)
    subjects = {event["involvedObject"]["kind"] for event in events(fleet.name, "Reaped")}
    assert subjects == {"Pod", "Deployment", "CpuReaperPolicy"}
    assert "of its 100m quota" in api.kubectl("-n", fleet.name, "describe", "deployment/web")
    row = api.kubectl("-n", fleet.name, "get", "crp", "-o", "wide", "--no-headers").split()
    assert row[:8] == ["hot", "100", "1", "Delete", "Enforcing", "True", "1", "0"] and pod["name"] in row
    assert "was reaped at" in cli("explain", pod["name"], "-n", fleet.name)


def test_concurrent_writers_lose_no_count_and_share_the_hourly_budget(fleet):
    pods = [fleet.pod(f"job{number}", fleet.node()) for number in range(8)]
    fleet.policy(budget={"maxPerHour": 6})
    fleet.hot.update(pod["uid"] for pod in pods)
    gone = fleet.removed(6)
    for pod in pods:
        if pod["uid"] not in gone:
            fleet.held(pod, "hourly_budget")
    until("six to be counted", lambda: fleet.status().get("reaps") == 6)
    assert {reap["uid"] for reap in fleet.status()["recentReaps"]} == set(fleet.removed(6))


def test_hot_replacements_are_reaped_at_doubling_intervals_and_the_lease_goes(fleet):
    fleet.node(), fleet.node()
    fleet.deploy("web")
    fleet.policy(budget={"cooldownSeconds": 2, "maxCooldownSeconds": 16})
    fleet.hot.add("web")
    fleet.removed(3)
    assert "Restarting does not help" in fleet.held(fleet.running("web", 1)[0], "kill_loop")
    fleet.removed(4)
    fleet.hot.clear()
    gaps = [later.time - earlier.time for earlier, later in pairwise(fleet.removals)]
    assert len(gaps) == 3 and all(gap >= least for gap, least in zip(gaps, [4, 8, 16], strict=True))
    for lease in fleet.leases():
        state = lease["annotations"]["reaper.cpu.limit.check/state"]
        assert json.loads(state)["version"] == 1 and len(state) < 1024
    until("the Lease to go", lambda: not any(lease["name"].startswith("turns") for lease in fleet.leases()))


def test_the_next_reap_waits_for_a_ready_replacement(fleet):
    fleet.node(), fleet.node()
    pods = fleet.deploy("web", 2)
    fleet.kubelet.unready.add("web")
    fleet.policy(budget={"cooldownSeconds": 0})
    fleet.hot.update(pod["uid"] for pod in pods)
    gone = fleet.removed(1)
    fleet.held(next(pod for pod in pods if pod["uid"] not in gone), "not_ready")
    assert len(fleet.removals) == 1
    replacement = next(pod for pod in fleet.running("web", 2) if pod["uid"] not in fleet.hot)
    fleet.set_ready(replacement, True)
    assert set(fleet.removed(2)) == fleet.hot


def test_a_hung_pod_is_not_held_by_its_own_unreadiness(fleet):
    fleet.node()
    first, hung, other = fleet.deploy("web", 3)
    fleet.policy(budget={"cooldownSeconds": 0})
    fleet.hot.add(first["uid"])
    fleet.removed(1)
    until("the replacement", lambda: first["uid"] not in {pod["uid"] for pod in fleet.running("web", 3)})
    fleet.kubelet.unready.add("web")
    fleet.set_ready(hung, False)
    fleet.hot.add(hung["uid"])
    assert fleet.removed(2)[1] == hung["uid"]
    # Its replacement never turns Ready, so a pod that still serves has to wait.
    fleet.hot.add(other["uid"])
    fleet.held(other, "not_ready")
    assert len(fleet.removals) == 2


@pytest.mark.parametrize("newcomers", ["not Ready", "in their startup grace", "not selected"])
def test_scaling_up_does_not_lift_an_overload_hold(fleet, newcomers):
    node = fleet.node()
    pods = fleet.deploy("web", 3)
    selector = {"matchLabels": {"old": "yes"}} if newcomers == "not selected" else {}
    for pod in pods:
        api.patch("pods", fleet.name, pod["name"], {"metadata": {"labels": {"old": "yes"}}})
        fleet.backdate(pod)
    fleet.policy(podSelector=selector, startupGraceSeconds=300, budget={"maxHotPercent": 50})
    fleet.hot.update(pod["uid"] for pod in pods)
    for pod in pods:
        fleet.held(pod, "overload")
    if newcomers == "not Ready":
        fleet.kubelet.unready.add("web")
    api.patch("deployments", fleet.name, "web", {"spec": {"replicas": 6}})
    added = [pod for pod in fleet.running("web", 6) if pod["uid"] not in fleet.hot]
    if newcomers != "in their startup grace":
        for pod in added:
            fleet.backdate(pod)
    # An edit makes every held pod try again at once.
    fleet.edit(gracePeriodSeconds=2)
    fleet.let_pass(5)
    assert not fleet.removals and node.agent.total("cpu_reaper_held", reason="overload") == 3
    if newcomers == "in their startup grace":
        for pod in added:
            fleet.backdate(pod)
        fleet.removed(1)


def test_a_dry_runs_earlier_reaps_are_no_overload(fleet):
    fleet.node()
    pods = fleet.deploy("web", 3)
    fleet.policy(dryRun=True, budget={"cooldownSeconds": 0, "maxHotPercent": 50})
    for pod in pods[:2]:
        fleet.hot.add(pod["uid"])
        fleet.held(pod, "dry_run", event=False)
    assert not fleet.logs("held", reason="overload")


def test_two_policies_and_two_revisions_share_one_turn(fleet):
    fleet.node(), fleet.node()
    fleet.deploy("web")
    fleet.kubelet.unready.add("web")
    api.kubectl("-n", fleet.name, "rollout", "restart", "deployment/web")
    pods = fleet.running("web", 2)
    for number, pod in enumerate(pods):
        fleet.policy(f"p{number}", podSelector={"matchLabels": pod["labels"]})
    fleet.hot.update(pod["uid"] for pod in pods)
    gone = fleet.removed(1)
    fleet.held(next(pod for pod in pods if pod["uid"] not in gone), "cooldown")
    assert len(fleet.removals) == 1


def test_clocks_a_minute_apart_keep_the_cooldown(fleet):
    (library,) = glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    for offset in "-60", "+60":
        skewed = {"LD_PRELOAD": library, "FAKETIME": offset, "DONT_FAKE_MONOTONIC": "1"}
        fleet.node(command=[str(ROOT / "target/debug/cpu-reaper")], **skewed)
    slow, fast = (datetime.fromisoformat(line["timestamp"]) for line in fleet.logs("started"))
    assert fast - slow > timedelta(seconds=119)
    pods = fleet.deploy("web", 4)
    fleet.policy(budget={"cooldownSeconds": 4})
    behind, ahead = ([pod["uid"] for pod in pods if pod["node"] == node.name] for node in fleet.nodes)
    for count, uid in enumerate([behind[0], ahead[0], behind[1]], 1):
        fleet.hot.add(uid)
        assert fleet.removed(count, seconds=30)[-1] == uid
    assert all(later.time - earlier.time >= 4 for earlier, later in pairwise(fleet.removals))


# A paused agent writes that into the status of every policy in the cluster.
@pytest.mark.alone
def test_one_command_stops_all_reaping_and_another_resumes_it(fleet):
    pod = fleet.pod("web", fleet.node())
    fleet.policy()
    fleet.pause()
    fleet.hot.add("web")
    fleet.held(pod, "paused")
    assert not fleet.removals
    fleet.resume()
    fleet.removed(1)


def test_a_node_selector_follows_the_nodes_labels(fleet):
    first, second = fleet.pod("first", fleet.node()), fleet.pod("second", fleet.node())
    fleet.policy(nodeSelector={"matchLabels": {"pool": "web"}})
    fleet.hot.update(["first", "second"])
    fleet.let_pass(3)
    assert "its nodeSelector needs pool=web" in cli("explain", "first", "--url", fleet.agent_of(first).url)
    api.patch("nodes", "", second["node"], {"metadata": {"labels": {"pool": "web"}}})
    assert fleet.removed(1) == [second["uid"]]


def test_no_reap_starts_outside_a_window_or_outlasts_it(fleet):
    def window(begin, end):
        now = datetime.now(ZoneInfo("Asia/Kathmandu"))
        begin, end = (f"{now + timedelta(minutes=minutes):%H:%M}" for minutes in (begin, end))
        return [{"name": "w", "begin": begin, "end": end, "timeZone": "Asia/Kathmandu"}]

    pod = fleet.pod("web", fleet.node(), terminationGracePeriodSeconds=3600)
    fleet.policy(activeWindows=window(30, 60))
    fleet.hot.add("web")
    assert "none of the policy's active windows is open" in fleet.held(pod, "outside_window")
    fleet.edit(activeWindows=window(-30, 30))
    until("the grace period to count", lambda: "would outlast" in fleet.held(pod, "outside_window"))
    assert not fleet.removals
    fleet.edit(gracePeriodSeconds=5)
    fleet.removed(1)


def test_a_refused_eviction_is_no_delete_and_gives_its_turn_back(fleet):
    node = fleet.node(proxied=True)
    pods, doubled = fleet.deploy("web", 2), fleet.deploy("doubled")[0]
    disruption_budget(fleet.name, "web", "web", 2)
    disruption_budget(fleet.name, "one", "doubled", 0), disruption_budget(fleet.name, "two", "doubled", 0)
    fleet.policy(budget={"cooldownSeconds": 600, "maxPerHour": 1})
    fleet.hot.add("doubled")
    fleet.held(doubled, "conflicting_budgets")
    fleet.hot.add(pods[0]["uid"])
    fleet.held(pods[0], "disruption_budget")
    assert node.agent.total("cpu_reaper_reaps_total", result="refused") >= 2
    assert not fleet.removals

    fleet.hot.clear()
    until("the holds to end", lambda: not node.agent.series("cpu_reaper_held"))
    api.delete("poddisruptionbudgets", fleet.name, "web")
    fleet.hot.add(pods[1]["uid"])
    assert fleet.removed(1) == [pods[1]["uid"]]
    assert all(request.method == "POST" for request in node.proxy.removals())
    assert sum(doubled["name"] in request.path for request in node.proxy.removals()) == 1


def test_a_dry_run_tells_the_truth_and_blocks_no_real_policy(fleet):
    fleet.node(), fleet.node()
    pods, guarded = fleet.deploy("web", 2), fleet.deploy("guarded")[0]
    deleted = fleet.pod("deleted")
    disruption_budget(fleet.name, "guarded", "guarded", 1)
    fleet.policy("dry", "web", "guarded", dryRun=True, budget={"cooldownSeconds": 600})
    fleet.policy("dry-delete", "deleted", dryRun=True, action="Delete")
    fleet.hot.update([*(pod["uid"] for pod in pods), "guarded", "deleted"])
    first = until("a would-be reap", lambda: fleet.logs("would reap", policy="dry"))[0]["uid"]
    for pod in pods:
        fleet.held(pod, *(("dry_run", False) if pod["uid"] == first else ("cooldown",)))
    fleet.held(guarded, "disruption_budget")
    fleet.held(deleted, "dry_run", event=False)
    fleet.let_pass(4)
    assert len(fleet.logs("would reap")) == 2 and not fleet.removals
    until("the status", lambda: (fleet.status("dry").get("dryRuns"), fleet.status("dry").get("reaps")) == (1, 0))
    assert "lastReapTime" not in fleet.status("dry")
    assert all(lease["name"].startswith("dry-") for lease in fleet.leases())

    fleet.policy("real", "web")
    fleet.removed(1)
    assert fleet.removals[0].app == "web"


def test_an_invalid_policy_says_why_and_disturbs_no_other(fleet):
    node = fleet.node()
    fleet.pod("safe"), fleet.pod("web")
    fleet.policy("bad", "safe", activeWindows=[{"name": "w", "timeZone": "Mars/Olympus"}])
    fleet.policy("high", "none", thresholdPercent=150)
    fleet.policy("hot", "web")
    fleet.hot.update(["safe", "web"])

    def conditions(name):
        return {entry["type"]: entry for entry in until("the status", lambda: fleet.status(name))["conditions"]}

    assert conditions("bad")["Ready"]["status"] == "False" and "Mars/Olympus" in conditions("bad")["Ready"]["message"]
    assert conditions("high")["ThresholdReachable"]["status"] == "False"
    assert node.agent.series("cpu_reaper_policy_valid", policy="bad")[0][1] == 0
    fleet.removed(1)
    assert [removal.app for removal in fleet.removals] == ["web"]


def test_a_cron_jobs_runs_are_one_workload(fleet):
    fleet.node()
    template = fleet.template("nightly", restartPolicy="Never")
    job = {"spec": {"template": objects.controller(template)["spec"]["template"]}}
    spec = {"schedule": "@yearly", "suspend": True, "jobTemplate": job}
    api.create("cronjobs", fleet.name, {"metadata": {"name": "nightly"}, "spec": spec})
    for run in "nightly-1", "nightly-2":
        api.kubectl("-n", fleet.name, "create", "job", run, "--from=cronjob/nightly")
    pods = fleet.running("nightly", 2)
    fleet.policy()
    fleet.hot.update(pod["uid"] for pod in pods)
    gone = fleet.removed(1)
    fleet.held(next(pod for pod in pods if pod["uid"] not in gone), "cooldown")
    assert [line["workload"] for line in fleet.logs("reaped")] == ["CronJob/nightly"]


def test_a_replica_that_is_not_ready_skips_the_cooldown_but_not_the_kill_loop_backoff(fleet):
    fleet.node()
    first, hung, serving = fleet.deploy("web", 3)
    fleet.policy(budget={"cooldownSeconds": 600})
    fleet.kubelet.unready.add("web")
    fleet.hot.add(first["uid"])
    fleet.removed(1)
    fleet.hot.update([hung["uid"], serving["uid"]])
    fleet.held(hung, "cooldown"), fleet.held(serving, "cooldown")
    fleet.set_ready(hung, False)
    assert fleet.removed(2, seconds=15) == [first["uid"], hung["uid"]]
    replacement = next(pod for pod in fleet.running("web", 3) if pod["uid"] not in fleet.hot)
    fleet.hot.add(replacement["uid"])
    fleet.held(replacement, "kill_loop"), fleet.held(serving, "cooldown")
    assert len(fleet.removals) == 2


def test_a_policy_for_every_pod_spares_unowned_pods_and_any_controllers_jobs_unless_told_not_to(fleet):
    fleet.node()
    step = fleet.template("step", restartPolicy="Never")
    step["metadata"]["ownerReferences"] = [custom_owner(fleet, "workflow")]
    api.create("pods", fleet.name, step)
    spared, (web,) = [fleet.pod("bare"), *fleet.running("step", 1)], fleet.deploy("web")
    fleet.policy(spare=None)
    fleet.hot.update(pod["uid"] for pod in [*spared, web])
    assert ["Unowned" in fleet.held(pod, "spared") for pod in spared] == [True, False]
    assert fleet.removed(1) == [web["uid"]]
    fleet.edit(spare=[])
    assert set(fleet.removed(3)) == fleet.hot


def custom_owner(fleet, name):
    """Stands in for an operator's object. It has to exist, or its pods would be collected."""
    uid = api.create("configmaps", fleet.name, {"metadata": {"name": name}})["metadata"]["uid"]
    return {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid, "controller": True}


def test_a_rollouts_preview_pod_does_not_count_as_another_ready_replica(fleet):
    fleet.node()
    rollout = custom_owner(fleet, "web")
    for revision in "active", "preview":
        template = fleet.template("web")
        template["metadata"]["labels"]["rollouts-pod-template-hash"] = revision
        metadata = {"name": f"web-{revision}", "ownerReferences": [rollout]}
        api.create("replicasets", fleet.name, objects.controller(template) | {"metadata": metadata})
    (active,) = (pod for pod in fleet.running("web", 2) if "active" in pod["name"])
    fleet.policy(spare=["LastReady"])
    fleet.hot.add(active["uid"])
    assert "LastReady" in fleet.held(active, "spared")
    api.patch("replicasets", fleet.name, "web-active", {"spec": {"replicas": 2}})
    assert fleet.removed(1) == [active["uid"]]
    api.delete("replicasets", fleet.name)


def test_an_eviction_that_a_webhook_turns_into_a_migration_starts_the_cooldown(fleet):
    node = fleet.node(proxied=True)
    message = 'admission webhook "virt-launcher-eviction-interceptor.kubevirt.io" denied the request: evacuation'
    answer = (429, {}, json.dumps({"kind": "Status", "code": 429, "message": message}).encode())
    node.proxy.before = lambda request: request.is_removal and answer
    first, second = fleet.deploy("vm", 2)
    fleet.policy()
    fleet.hot.add(first["uid"])
    assert "evacuation" in until("the hold", lambda: fleet.logs("held", reason="denied"))[0]["detail"]
    fleet.hot.add(second["uid"])
    fleet.held(second, "cooldown")
    assert len(node.proxy.removals()) == 1
