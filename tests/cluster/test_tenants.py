"""One namespace does its worst. Every agent writes the status of its policies, so these tests run alone."""

import time

import pytest
from fleet import Fleet
from support import disruption_budget, events, seconds

from testbed import api, until

pytestmark = pytest.mark.alone


@pytest.fixture
def tenant(fleet):
    other = Fleet(f"{fleet.name}-tenant", beside=fleet)
    yield other
    api.delete("cpureaperpolicies", other.name)
    other.close()


def ready(fleet, name):
    return next((c for c in fleet.status(name).get("conditions", []) if c["type"] == "Ready"), {"reason": None})


def reaps_a_runaway(fleet):
    fleet.policy()
    runaway = fleet.deploy("runaway")[0]["uid"]
    fleet.hot.add(runaway)
    assert fleet.removed(1) == [runaway]


def test_past_a_limit_the_newest_policies_are_invalid_until_there_is_room(fleet, tenant):
    agent, far = fleet.node().agent, fleet.node().agent
    tenant.pod("web", fleet.nodes[0])
    tenant.policy("huge", *(f"v{number}" for number in range(100_000)))
    # Names break the tie between policies of the same second.
    for number in range(21):
        tenant.policy(f"large-{number:02}", *(f"v{number}" for number in range(4900)))
    until("the first", lambda: "over the limit of 5000 fields" in ready(tenant, "huge").get("message", ""))
    until("the newest", lambda: "limit of 100000 fields and list items" in ready(tenant, "large-20").get("message", ""))
    until("the others", lambda: ready(tenant, "large-19")["reason"] == "Enforcing")
    assert agent.total("cpu_reaper_policy_valid", namespace=tenant.name) == 20
    reaps_a_runaway(fleet)
    assert ready(tenant, "large-20")["reason"] == "Invalid" and far.is_ready()
    assert tenant.status("large-20")["refusedOnNode"] == fleet.nodes[0].name
    api.delete("cpureaperpolicies", tenant.name, "large-03")
    until("there to be room", lambda: ready(tenant, "large-20")["reason"] == "Enforcing")
    assert "refusedOnNode" not in tenant.status("large-20")

    api.delete("cpureaperpolicies", tenant.name)
    for number in range(33):
        tenant.policy(f"all-{number:02}")
    until("the 33rd", lambda: "32 older policies" in ready(tenant, "all-32").get("message", ""))
    api.delete("pods", tenant.name, gracePeriodSeconds=0)
    until("the cause to go with the pod", lambda: ready(tenant, "all-32")["reason"] == "Enforcing")


def test_held_pods_cost_few_requests_and_list_no_replicas(fleet, tenant):
    agent = fleet.node().agent
    pods = tenant.deploy("web", 20)
    disruption_budget(tenant.name, "all", "web", 20)
    for number in range(10):
        tenant.policy(f"p{number}")
    tenant.hot.add("web")
    until("every hold", lambda: agent.total("cpu_reaper_held", reason="disruption_budget") == 200)
    until(
        "an Event for every pod",
        lambda: {e["related"]["name"] for e in events(tenant.name, "ReapHeld")} == {pod["name"] for pod in pods},
    )
    began = time.time()
    reaps_a_runaway(fleet)
    fleet.let_pass(8)
    asked = [
        (entry["verb"], entry["objectRef"]["resource"], entry["objectRef"].get("subresource"))
        for entry in api.audit(fleet.home)
        if seconds(entry["requestReceivedTimestamp"]) >= began and entry["objectRef"].get("namespace") == tenant.name
    ]
    assert asked.count(("create", "pods", "eviction")) <= 4 and ("list", "pods", None) not in asked
    assert not tenant.removals
    api.delete("poddisruptionbudgets", tenant.name)
    tenant.removed(1)


def test_events_that_are_refused_or_hang_delay_no_others(fleet, tenant):
    node = fleet.node(proxied=True)
    refused = []

    def admit(request):
        if f"/{tenant.name}/events" in request.path:
            refused.append(request)
            if len(refused) >= 10:
                until("the other Event", lambda: events(fleet.name, "Reaped"))
            return 403, {}, b"denied"

    node.proxy.before = admit
    tenant.policy(suspend=True)
    for number in range(10):
        tenant.hot.add(tenant.pod(f"p{number}")["uid"])
    until("ten refusals", lambda: len(refused) >= 10)
    reaps_a_runaway(fleet)
    until("its Event", lambda: events(fleet.name, "Reaped"), 10)
    assert len(refused) < 20
    node.proxy.before = lambda request: None
    until("the refused Events", lambda: len(events(tenant.name, "ReapHeld")) == 10)
