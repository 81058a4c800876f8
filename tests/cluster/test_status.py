"""A policy's status says what the agents do with it."""

import time

import pytest
from support import grant_replace, seconds

from testbed import api, until

# Every agent writes the status of every policy in the cluster.
pytestmark = pytest.mark.alone


def conditions(fleet):
    return {entry["type"]: entry for entry in fleet.status().get("conditions", [])}


def state_becomes(fleet, reason, within=60):
    until(f"the state {reason}", lambda: conditions(fleet).get("Ready", {}).get("reason") == reason, within)


def overwrite(fleet, **status):
    api.patch("cpureaperpolicies", fleet.name, "hot/status", {"status": status})


def test_the_status_follows_the_pause_and_the_spec(fleet):
    agent = fleet.node().agent
    fleet.policy(requireLimits=False)
    state_becomes(fleet, "Enforcing")
    assert "requireLimits" in conditions(fleet)["LimitsOnly"]["message"] and "Stalled" not in conditions(fleet)
    assert not agent.total("cpu_reaper_paused")
    fleet.pause()
    state_becomes(fleet, "Paused")
    assert agent.total("cpu_reaper_paused") == 1
    fleet.resume()
    state_becomes(fleet, "Enforcing")
    fleet.edit(activeWindows=[{"name": "w", "timeZone": "Mars/Olympus"}])
    state_becomes(fleet, "Invalid")
    assert conditions(fleet)["Stalled"]["status"] == "True"
    fleet.edit(activeWindows=None, requireLimits=True)
    state_becomes(fleet, "Enforcing")
    assert set(conditions(fleet)) == {"Ready", "ThresholdReachable"}


def test_a_restart_corrects_what_another_release_wrote(fleet):
    fleet.policy()
    then = "2026-01-01T00:00:00Z"
    invalid = {"type": "Ready", "status": "False", "reason": "Invalid", "message": "unknown field"}
    later = {"type": "OfALaterRelease", "status": "True", "reason": "Kept", "message": ""}
    dry = dict.fromkeys(["pod", "uid", "node", "workload", "action"], "x") | {"result": "dry_run", "evidence": {}}
    dated = [entry | {"observedGeneration": 1, "lastTransitionTime": then} for entry in (invalid, later)]
    overwrite(fleet, observedGeneration=1, conditions=dated, dryRuns=1, recentReaps=[dry | {"time": then}])
    fleet.node()
    state_becomes(fleet, "Enforcing")
    status = fleet.status()
    assert status["dryRuns"] == len(status["recentReaps"]) == 1
    assert conditions(fleet)["OfALaterRelease"] == dated[1]


def test_agents_that_disagree_do_not_fight_and_the_one_that_stays_is_right(fleet):
    enforcing = fleet.node()
    fleet.policy()
    state_becomes(fleet, "Enforcing")
    began = time.time()
    dry = fleet.node("--dry-run")
    state_becomes(fleet, "DryRun")
    fleet.let_pass(12)
    writes = [
        entry for entry in api.audit(fleet.home) if f"/{fleet.name}/cpureaperpolicies/hot/status" in entry["requestURI"]
    ]
    assert sum(seconds(entry["requestReceivedTimestamp"]) > began for entry in writes) == 1
    dry.agent.kill()
    fleet.nodes.remove(dry)
    api.delete("nodes", "", dry.name)
    state_becomes(fleet, "Enforcing")
    assert enforcing.agent.is_ready()


def test_a_policy_whose_action_the_agents_have_no_right_to_says_so_until_they_have(fleet):
    agent = fleet.node().agent
    fleet.policy(action="Replace")
    state_becomes(fleet, "Forbidden", within=15)
    assert "rbac.actions" in conditions(fleet)["Ready"]["message"] and conditions(fleet)["Stalled"]["status"] == "True"
    grant_replace(fleet.home)
    state_becomes(fleet, "Enforcing")
    rules = api.get("clusterroles", "", fleet.home)["rules"]
    api.patch("clusterroles", "", fleet.home, {"rules": [rule for rule in rules if "eviction" not in str(rule)]})
    agent.kill()
    agent.start()
    state_becomes(fleet, "Forbidden", within=15)
