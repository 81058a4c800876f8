"""A dry run changes no pod, as the API server's audit log shows."""

import time

import pytest
from support import events, grant_replace, seconds

from testbed import api, until

ACTIONS = ["Evict", "Delete", "Replace"]


def pod_writes(fleet, since=0):
    """The agents' requests that could change a pod: those sent as dry runs, and the real ones."""
    uris = [
        entry["requestURI"]
        for entry in api.audit(fleet.home)
        if entry.get("objectRef", {}).get("resource") == "pods"
        and entry["verb"] not in ("get", "list", "watch")
        and seconds(entry["requestReceivedTimestamp"]) >= since
    ]
    return [uri for uri in uris if "dryRun=All" in uri], [uri for uri in uris if "dryRun=All" not in uri]


def versions(fleet):
    return {pod["metadata"]["name"]: pod["metadata"]["resourceVersion"] for pod in api.items("pods", fleet.name)}


@pytest.mark.ci
@pytest.mark.parametrize("set_on", ["the agent", "the policy"])
def test_no_action_changes_a_pod(fleet, set_on):
    grant_replace(fleet.home)
    fleet.node(*["--dry-run"] * (set_on == "the agent"))
    pods = [fleet.deploy(action.lower())[0] for action in ACTIONS]
    before = versions(fleet)
    for action in ACTIONS:
        fleet.policy(action.lower(), action.lower(), action=action, dryRun=set_on == "the policy")
    fleet.hot.update(pod["uid"] for pod in pods)
    until("a report of each", lambda: len(fleet.logs("would reap")) == len(pods))
    dry, real = pod_writes(fleet)
    assert all(any(pod["name"] in uri for uri in dry) for pod in pods)
    assert not real and versions(fleet) == before


@pytest.mark.ci
def test_an_agent_that_restarts_in_a_dry_run_reports_its_swaps_and_leaves_them_for_later(fleet):
    grant_replace(fleet.home)
    agent = fleet.node().agent
    (kept,), (swapped,) = fleet.deploy("kept"), fleet.deploy("swapped")
    fleet.kubelet.unready.add("swapped")
    fleet.policy(action="Replace", keepSeconds=8)
    fleet.hot.add(swapped["uid"])
    (new,) = (pod for pod in fleet.running("swapped", 2) if pod["uid"] != swapped["uid"])
    fleet.hot.add(kept["uid"])
    until("a kept pod", lambda: fleet.logs("reaped", uid=kept["uid"]), every=0.05)
    agent.kill()
    # A pod that has calmed down is reported too.
    fleet.hot.remove(swapped["uid"])
    fleet.set_ready(new, True)
    before, restarted = versions(fleet), time.time()
    agent.command.append("--dry-run")
    agent.start()
    until("the agent to be ready", agent.is_ready)
    fleet.let_pass(1)
    for pod in swapped, kept:
        assert "dry" in fleet.held(pod, "swap_unfinished")
    assert pod_writes(fleet, restarted) == ([], []) and versions(fleet) == before
    assert not events(fleet.name, "SwapUndone")

    agent.kill()
    agent.command.remove("--dry-run")
    agent.start()
    assert set(fleet.removed(2)) == {kept["uid"], swapped["uid"]}
