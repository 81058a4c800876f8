"""Thirty agents, and a workload with a replica on every node."""

import time
from collections import Counter
from itertools import pairwise

import pytest
from support import events, report, seconds

from testbed import api, until

NODES = 30
pytestmark = pytest.mark.alone


def requests(fleet, since, to=float("inf")):
    heard = (entry for entry in api.audit(fleet.home) if since <= seconds(entry["requestReceivedTimestamp"]) < to)
    return Counter("reads" if entry["verb"] in ("get", "list", "watch") else "writes" for entry in heard)


def tell(what, counts):
    """Four for each agent would be 20,000 at 5,000 nodes."""
    each = {kind: counts[kind] / NODES for kind in ("reads", "writes")}
    report(f"API requests per agent, {what}: {each['reads']:.2f} reads, {each['writes']:.2f} writes")
    assert counts.total() <= 4 * NODES


def calm_down(fleet):
    fleet.hot.clear()
    until("the holds to end", lambda: not any(node.agent.series("cpu_reaper_held") for node in fleet.nodes))
    api.delete("leases", fleet.home)
    return fleet.running("web", NODES)


def holds(fleet, *reasons):
    return sum(line["reason"] in reasons for line in fleet.logs("held"))


def test_storm(fleet):
    for _ in range(NODES):
        fleet.node()
    assert len({pod["node"] for pod in fleet.deploy("web", NODES)}) == NODES
    fleet.policy(budget={"cooldownSeconds": 600})
    until("the status", fleet.status)

    began = time.time()
    fleet.edit(thresholdPercent=99)
    until("the new status", lambda: fleet.status()["observedGeneration"] == 2)
    fleet.let_pass(5)
    counts = requests(fleet, began)
    tell("for a policy edit", counts)
    assert 1 <= counts["writes"] <= 5

    began = time.time()
    fleet.let_pass(5)
    assert not requests(fleet, began)

    for repeat in range(1, 21):
        began, before = time.time(), holds(fleet, "cooldown")
        fleet.hot.update(pod["uid"] for pod in fleet.running("web", NODES))
        until("the others to be held", lambda goal=before + NODES - 1: holds(fleet, "cooldown") >= goal)
        assert len(fleet.removed(repeat)) == repeat
        if repeat == 1:
            fleet.let_pass(10)
            tell("in the first 10 s of a storm", requests(fleet, began))
        calm_down(fleet)
    until("every reap to be counted", lambda: fleet.status()["reaps"] == 20)

    fleet.edit(budget={"cooldownSeconds": 2})
    fleet.hot.update(pod["uid"] for pod in fleet.running("web", NODES))
    fleet.removed(24)
    assert all(later.time - earlier.time >= 2 for earlier, later in pairwise(fleet.removals[20:]))
    calm_down(fleet)
    # They are spread over half a minute, and must not be counted as the overload's.
    until("the storms' Events", lambda: len(events(fleet.name, "ReapHeld")) >= len(fleet.logs("held")), every=1)

    fleet.edit(forSeconds=2, budget={"cooldownSeconds": 1, "maxHotPercent": 50})
    began, before = time.time(), len(fleet.removals)
    fleet.hot.add("web")
    until("all to be held", lambda: holds(fleet, "overload") == NODES)
    assert "30 of 30 replicas are hot" in fleet.held(fleet.running("web", NODES)[0], "overload")
    fleet.let_pass(5)
    tell("in the first 10 s of an overload", requests(fleet, began, began + 10))
    assert len(fleet.removals) == before

    # The load passes, but one replica stays hot.
    runaway = fleet.running("web", NODES)[7]["uid"]
    fleet.hot.add(runaway)
    fleet.hot.remove("web")
    assert fleet.removed(before + 1)[before:] == [runaway]
