"""Whatever fails: no wrong deletion, no budget exceeded, sampling goes on, the cause shows, and it recovers."""

import json
import os
import re
import signal
import threading
import time

import pytest
from support import ORIGINAL_CRD, OUR_CRD, events, install_crd, refusal

from testbed import api, objects, until
from testbed.agent import fetch
from testbed.node import pid_of, start_api_server


def once(hook_owner, hook, matches, action):
    """Runs `action` at the first request that `matches`. Gives an Event that is set afterwards."""
    done = threading.Event()

    def intercept(request):
        if matches(request) and not done.is_set():
            result = action()
            done.set()
            return result

    setattr(hook_owner, hook, intercept)
    return done


def is_claim(request):
    return request.method in ("POST", "PUT") and b'"turns-' in request.body


def steps(node, since):
    return [request for request in node.proxy.requests[since:] if not request.is_watch]


def test_a_watch_that_falls_silent_is_opened_again_without_alarm(fleet):
    node = fleet.node(proxied=True)
    faults = len(node.agent.logs("source failed"))
    node.proxy.muted = list(node.proxy.watches)
    fleet.pod("web")
    fleet.policy()
    fleet.hot.add("web")
    fleet.let_pass(5)
    assert not node.agent.series("cpu_reaper_pod_cpu_basis_cores")
    fleet.removed(1, seconds=130)
    assert len(node.agent.logs("source failed")) == faults


def test_a_watch_from_a_version_in_the_future_is_listed_again(fleet):
    node = fleet.node(proxied=True)

    def from_the_future(request):
        if not node.agent.logs("the API server is behind", source="pods"):
            request.path = re.sub(r"(/v1/pods\?.*resourceVersion=)(?=[1-9])", r"\g<1>9000", request.path)

    node.proxy.before = from_the_future
    node.proxy.cut_watches()
    until("the new watch", lambda: any("resourceVersion=9000" in request.path for request in node.proxy.requests))
    fleet.pod("web")
    fleet.policy()
    fleet.hot.add("web")
    fleet.removed(1, seconds=130)
    assert node.agent.logs("the API server is behind", source="pods")


def test_kill_9_after_each_request_of_an_action(fleet):
    def stage(app):
        node = fleet.node(proxied=True)
        pods = fleet.deploy(app, 2, node)
        fleet.policy(app, app, budget={"cooldownSeconds": 600})
        return node, pods

    def settled(apps):
        until("the status", lambda: all(fleet.status(app) for app in apps))
        fleet.let_pass(1)

    node, pods = stage("uncut")
    settled(["uncut"])
    since = len(node.proxy.requests)
    fleet.hot.add(pods[0]["uid"])
    until("the reap to be counted", lambda: fleet.status("uncut")["reaps"])
    writes = [number for number, request in enumerate(steps(node, since), 1) if is_claim(request)]
    assert len(writes) == 2 and writes[1] > 10

    cast = {f"cut{step}": (step, *stage(f"cut{step}")) for step in range(1, writes[1] + 2)}
    settled(cast)
    kills = []
    for step, node, pods in cast.values():
        since = len(node.proxy.requests)
        kills.append(once(node.proxy, "after", lambda _, n=node, s=since, k=step: len(steps(n, s)) >= k,
                          node.agent.kill))  # fmt: skip
        fleet.hot.add(pods[0]["uid"])
    for killed, (_, node, pods) in zip(kills, cast.values(), strict=True):
        assert killed.wait(60)
        fleet.hot.add(pods[1]["uid"])
        node.agent.start()

    gone = fleet.removed(len(cast) + 1)
    for _, _, pods in cast.values():
        (survivor,) = (pod for pod in pods if pod["uid"] not in gone)
        fleet.held(survivor, "cooldown")
    fleet.let_pass(8)
    assert sorted(removal.app for removal in fleet.removals) == sorted(["uncut", *cast])


@pytest.mark.parametrize("action", ["Evict", "Delete"])
def test_a_stateful_pod_replaced_just_before_the_request_survives(fleet, action):
    node = fleet.node(proxied=True)
    old = fleet.deploy("db", kind="statefulsets")[0]
    fleet.policy(action=action, budget={"cooldownSeconds": 600})

    def replace():
        api.delete("pods", fleet.name, "db-0")
        until("a namesake", lambda: fleet.running("db", 1)[0]["uid"] != old["uid"], every=0.05)

    replaced = once(node.proxy, "before", lambda request: request.is_removal, replace)
    fleet.hot.add(old["uid"])
    assert replaced.wait(60)
    fleet.let_pass(3)
    assert fleet.removed(1) == [old["uid"]] and not node.agent.logs("reaped")
    fleet.hot.add("db")
    fleet.removed(2)


@pytest.mark.parametrize(
    "change",
    [
        "policy deleted",
        "policy suspended",
        "label removed",
        "annotated",
        pytest.param("paused", marks=pytest.mark.alone),
    ],
)
def test_a_change_just_before_the_action_stops_it(fleet, change):
    node = fleet.node(proxied=True)
    fleet.pod("web")
    fleet.policy("hot", "web")

    def edit(**metadata):
        api.patch("pods", fleet.name, "web", {"metadata": metadata})

    # A change to the pod is caught even while the request is on its way.
    moment, act = {
        "policy deleted": (is_claim, lambda: api.delete("cpureaperpolicies", fleet.name, "hot")),
        "policy suspended": (is_claim, lambda: fleet.edit(suspend=True)),
        "paused": (is_claim, fleet.pause),
        "label removed": (lambda request: request.is_removal, lambda: edit(labels=None)),
        "annotated": (lambda request: request.is_removal,
                      lambda: edit(annotations={"reaper.cpu.limit.check/ignore": "true"})),
    }[change]  # fmt: skip
    changed = once(node.proxy, "before", moment, act)
    fleet.hot.add("web")
    assert changed.wait(60)
    fleet.let_pass(3)
    assert not fleet.removals
    until("the turn to be given back", lambda: not fleet.leases())


@pytest.mark.parametrize("field", ["annotations", "labels"])
def test_a_pod_that_keeps_changing_is_reaped_with_no_failed_eviction(fleet, field):
    node = fleet.node(proxied=True)
    pods = fleet.deploy("web", 2)
    fleet.policy(budget={"cooldownSeconds": 0})
    ignore = {"metadata": {"annotations": {"reaper.cpu.limit.check/ignore": "true"}}}
    api.patch("pods", fleet.name, pods[1]["name"], ignore)

    def touch(_=None):
        for pod in pods:
            refusal(
                lambda p=pod: api.patch("pods", fleet.name, p["name"], {"metadata": {field: {"at": str(time.time())}}})
            )

    node.proxy.before = touch
    fleet.hot.update(pod["uid"] for pod in pods)
    until("the reap", lambda: touch() or fleet.removals, every=0.1)
    fleet.held(pods[1], "ignored")
    assert fleet.removed(1) == [pods[0]["uid"]] and len(node.proxy.removals()) == 1


def test_an_agent_frozen_for_a_minute_does_not_act_on_its_old_turn(fleet):
    frozen, other = fleet.node(proxied=True), fleet.node()
    pods = {pod["node"]: pod for pod in fleet.deploy("web", 2)}
    fleet.policy(budget={"cooldownSeconds": 10, "maxCooldownSeconds": 600})

    def is_last_check(request):
        return "/cpureaperpolicies/hot" in request.path and any(map(is_claim, frozen.proxy.requests))

    stopped = once(frozen.proxy, "after", is_last_check, lambda: frozen.agent.process.send_signal(signal.SIGSTOP))
    fleet.hot.add(pods[frozen.name]["uid"])
    assert stopped.wait(60)
    began = time.monotonic()
    fleet.hot.add(pods[other.name]["uid"])
    assert fleet.removed(1) == [pods[other.name]["uid"]]
    # The pod recovers while its agent cannot see it.
    fleet.hot.clear()
    until("a minute to pass", lambda: time.monotonic() > began + 60, 70)
    frozen.agent.process.send_signal(signal.SIGCONT)
    frozen.agent.wait_samples(12)
    assert not frozen.proxy.removals() and frozen.agent.total("cpu_reaper_samples_skipped_total") > 200
    fleet.hot.add(pods[frozen.name]["uid"])
    fleet.removed(2)


def test_a_verdict_that_stays_out_of_date_becomes_a_hold(fleet):
    node = fleet.node(proxied=True)
    pod = fleet.pod("web")
    fleet.policy()
    until("the policy", lambda: node.agent.logs("policy loaded"))
    node.proxy.before = lambda request: request.is_watch and (503, {}, b"")
    node.proxy.cut_watches()
    fleet.edit(forSeconds=600)
    fleet.hot.add("web")
    assert "keeps differing" in fleet.held(pod, "unconfirmed")
    assert not fleet.removals


def test_a_lost_answer_is_one_reap(fleet):
    node = fleet.node(proxied=True)
    pods = fleet.deploy("web", 2)
    fleet.policy(budget={"cooldownSeconds": 600})
    node.proxy.after = lambda request: request.is_removal
    fleet.hot.update(pod["uid"] for pod in pods)
    until("the reap to be counted", lambda: fleet.status().get("reaps"))
    fleet.held(next(pod for pod in pods if pod["uid"] not in fleet.removed(1)), "cooldown")
    assert len(node.proxy.removals()) == 1


@pytest.mark.parametrize("lands", [True, False], ids=["lands late", "never lands"])
def test_an_eviction_that_times_out_is_counted_by_what_became_of_the_pod(fleet, lands):
    node = fleet.node(proxied=True)
    pod = fleet.deploy("web")[0]
    fleet.policy()

    def delay():
        fleet.held(pod, "unconfirmed", event=False)
        fleet.let_pass(3)
        fleet.hot.clear()
        return not lands and (504, {}, b"")

    delayed = once(node.proxy, "before", lambda request: request.is_removal, delay)
    fleet.hot.add(pod["uid"])
    assert delayed.wait(60)
    until("a result", lambda: node.agent.total("cpu_reaper_reaps_total"))
    assert node.agent.total("cpu_reaper_reaps_total", result="done" if lands else "failed") == 1
    if lands:
        until("the evidence", lambda: events(fleet.name, "Reaped") and fleet.status().get("reaps") == 1)
    assert node.agent.total("cpu_reaper_reaps_total") == 1 and len(fleet.removals) == lands


def test_load_shedding_is_no_disruption_budget_and_retry_after_is_obeyed(fleet):
    node = fleet.node(proxied=True)
    pod = fleet.pod("web")
    fleet.policy()
    times = []

    def shed(request):
        if request.is_removal:
            times.append(time.monotonic())
            return len(times) == 1 and (429, {"Retry-After": "6"}, b"Too many requests, please try again later.\n")

    node.proxy.before = shed
    fleet.hot.add("web")
    assert "Too many requests" in fleet.held(pod, "unconfirmed")
    fleet.removed(1)
    assert times[1] - times[0] >= 6 and node.agent.total("cpu_reaper_reaps_total", result="failed") == 1


def test_an_expired_watch_is_listed_again_and_pods_that_went_are_dropped(fleet):
    node = fleet.node(proxied=True)
    fleet.pod("gone"), fleet.pod("stays")
    fleet.policy()
    until("the pod's series", lambda: node.agent.series("cpu_reaper_pod_cpu_basis_cores", pod="gone"))
    cut, changed = threading.Event(), threading.Event()

    def expire(request):
        if request.is_watch and "/pods?" in request.path and not cut.is_set():
            cut.set()
            changed.wait(60)
            return 200, {}, b'{"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}}\n'

    node.proxy.before = expire
    node.proxy.cut_watches()
    assert cut.wait(60)
    api.delete("pods", fleet.name, "gone", gracePeriodSeconds=0)
    new = fleet.pod("new")
    changed.set()
    fleet.hot.add("new")
    assert fleet.removed(2)[1] == new["uid"]
    assert node.agent.logs("the watch expired", source="pods")
    assert not node.agent.series("cpu_reaper_pod_cpu_basis_cores", pod="gone")


def test_rbac_withdrawn_and_restored(fleet):
    node = fleet.node()
    pod = fleet.deploy("web")[0]
    fleet.policy()
    until("the policy", lambda: node.agent.logs("policy loaded"))
    subjects = api.get("clusterrolebindings", "", fleet.home)["subjects"]
    api.patch("clusterrolebindings", "", fleet.home, {"subjects": []})
    fleet.hot.add(pod["uid"])
    assert "forbidden" in fleet.held(pod, "denied", event=False)
    fleet.let_pass(2)
    assert not fleet.removals
    api.patch("clusterrolebindings", "", fleet.home, {"subjects": subjects})
    assert fleet.removed(1) == [pod["uid"]]


def test_a_rotated_token_is_picked_up(fleet):
    node = fleet.node()
    fleet.pod("web")
    fleet.policy()
    file = node.folder / "kube.token"
    old = api.token(fleet.home, "cpu-reaper", api.create("secrets", fleet.home, {"metadata": {"name": "old"}}))
    file.write_text(old)
    node.agent.kill()
    node.agent.start()
    until("the agent", node.agent.is_ready)
    file.write_text(api.token(fleet.home, "cpu-reaper"))
    api.delete("secrets", fleet.home, "old")
    until("the old token to die", lambda: "401" in refusal(lambda: api.call("GET", "/api", token=old)))
    fleet.hot.add("web")
    fleet.removed(1)


def test_a_lease_of_a_later_format_holds_the_workload_and_is_left_whole(fleet):
    fleet.node()
    pods = fleet.deploy("web", 2)
    fleet.policy(budget={"cooldownSeconds": 0})
    fleet.hot.add(pods[0]["uid"])
    until("the reap to be counted", lambda: fleet.status().get("reaps"))
    (name,) = (lease["name"] for lease in fleet.leases() if lease["name"].startswith("turns"))
    later = {"reaper.cpu.limit.check/state": '{"version":2}'}
    api.patch("leases", fleet.home, name, {"metadata": {"annotations": later}})
    fleet.hot.add(pods[1]["uid"])
    assert "format is version 2" in fleet.held(pods[1], "unconfirmed")
    assert later.items() <= api.get("leases", fleet.home, name)["metadata"]["annotations"].items()
    assert len(fleet.removals) == 1


@pytest.mark.alone
def test_the_api_server_hung_then_down_then_restarted(fleet):
    node = fleet.node()
    pods, calm = fleet.deploy("web", 2), fleet.pod("calm")
    fleet.policy(budget={"cooldownSeconds": 600})
    until("the status", fleet.status)
    server = pid_of("kube-apiserver")
    os.kill(server, signal.SIGSTOP)
    try:
        fleet.hot.update([*(pod["uid"] for pod in pods), "calm"])
        assert "no answer within 5s" in fleet.held(calm, "unconfirmed", event=False)
        fleet.hot.remove("calm")
        os.kill(server, signal.SIGKILL)
        until("the cause to show", lambda: node.agent.logs("source failed", source="pods"))
        fleet.let_pass(1)
        assert not node.agent.total("cpu_reaper_source_up", source="pods")
        assert fetch(f"{node.agent.url}/healthz")[0] == 200
        # A request that blocked the sampler for its 5 s would cost 20.
        assert node.agent.total("cpu_reaper_samples_skipped_total") < 10
    finally:
        until("the server to die", lambda: not os.path.exists(f"/proc/{server}") or os.kill(server, signal.SIGKILL))
        start_api_server()
    gone = fleet.removed(1, seconds=90)
    fleet.held(next(pod for pod in pods if pod["uid"] not in gone), "cooldown")
    until("the sources to recover", lambda: all(up for _, up in node.agent.series("cpu_reaper_source_up")))
    assert node.agent.logs("the watch expired")
    assert [removal.app for removal in fleet.removals] == ["web"]


@pytest.mark.alone
def test_no_crd_at_the_start_then_the_originals_then_ours(no_crd, fleet):
    node = fleet.node(ready=False)
    pods, spared = fleet.deploy("web", 2), fleet.pod("spared")
    until("the cause to show", lambda: b"CRD is not installed" in fetch(f"{node.agent.url}/readyz")[1])
    until("sampling", lambda: node.agent.series("cpu_reaper_pod_cpu_utilization_ratio"))

    install_crd(ORIGINAL_CRD)
    fleet.policy("bad", thresholdPercent=-5)
    fleet.policy("hot", "web")
    dry = objects.policy("dry", podSelector=objects.apps("spared"), forSeconds=1, dryRun=True)
    apply_dry_run = ["-n", fleet.name, "apply", "--validate=false", "-f-"]
    api.kubectl(*apply_dry_run, stdin=json.dumps(dry))
    fleet.hot.update(pod["uid"] for pod in [*pods, spared])
    gone = fleet.removed(1)
    fleet.held(next(pod for pod in pods if pod["uid"] not in gone), "cooldown")
    assert "spec.dryRun: the last kubectl apply" in node.agent.logs("invalid policy", policy="dry")[0]["cause"]
    assert "thresholdPercent" in node.agent.logs("invalid policy")[0]["cause"]
    assert not any("/status" in entry["requestURI"] for entry in api.audit(fleet.home))

    install_crd(OUR_CRD)
    for name, reason in ("bad", "Invalid"), ("hot", "Enforcing"), ("dry", "Invalid"):
        assert until("the status", lambda name=name: fleet.status(name))["conditions"][0]["reason"] == reason
    api.kubectl(*apply_dry_run, stdin=json.dumps(dry))
    fleet.held(spared, "dry_run", event=False)
    assert len(fleet.removals) == 1
