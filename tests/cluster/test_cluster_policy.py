"""One policy for many namespaces. Every agent sees it, so these tests run alone."""

import pytest
from fleet import Fleet
from support import OUR_CRD, cli, events, grant_replace, install_crd

from testbed import api, objects, until

pytestmark = pytest.mark.alone
KIND = "clustercpureaperpolicies"


@pytest.fixture
def policy():
    def create(name, **spec):
        quick = {"forSeconds": 1, "checkIntervalSeconds": 1, "budget": {"cooldownSeconds": 1}}
        api.create(KIND, "", objects.policy(name, **quick | spec) | {"kind": "ClusterCpuReaperPolicy"})

    yield create
    api.delete(KIND, "")
    for namespace in api.items("namespaces", labels="tier"):
        label(namespace["metadata"]["name"], tier=None)


@pytest.fixture
def beside(fleet):
    """Gives another namespace, with pods on the fleet's nodes."""
    made = []

    def add(name, exists=False):
        made.append(other := Fleet(name, beside=fleet, exists=exists))
        return other

    yield add
    for other in made:
        other.close()


def label(namespace, **labels):
    api.patch("namespaces", "", namespace, {"metadata": {"labels": labels}})


def status(name):
    return api.get(KIND, "", name).get("status", {})


def test_it_follows_namespaces_labels_and_counts_its_budget_over_all(fleet, beside, policy):
    node = fleet.node()
    policy("apps", namespaceSelector={"matchLabels": {"tier": "apps"}}, budget={"maxPerHour": 2})
    policy("nowhere")
    until("the status", lambda: status("apps") and status("nowhere"))
    assert "Enforcing" in api.kubectl("get", "ccrp", "apps") and "Idle" in api.kubectl("get", "ccrp", "nowhere")

    # A namespace's own policy, here a suspended one, takes nothing away.
    fleet.policy(suspend=True)
    first, ignored = fleet.deploy("web")[0], fleet.pod("ignored", annotations={"reaper.cpu.limit.check/ignore": "true"})
    fleet.hot.update([first["uid"], ignored["uid"]])
    fleet.held(first, "suspended")
    story = cli("explain", first["name"], "--url", node.agent.url)
    assert "Policy cluster/apps does not select it: its namespaceSelector needs tier=apps" in story
    assert not fleet.removals
    label(fleet.name, tier="apps")
    assert fleet.removed(1) == [first["uid"]]
    until("its Event", lambda: any("Policy cluster/apps reaped" in e["message"] for e in events(fleet.name, "Reaped")))

    new = beside(f"{fleet.name}-new")
    label(new.name, tier="apps")
    new.hot.add(new.pod("one")["uid"])
    new.removed(1)
    new.hot.add((two := new.pod("two"))["uid"])
    assert "cluster/apps" in new.held(two, "hourly_budget")
    assert "cluster/apps" in cli("top", "--url", node.agent.url)
    until("both to be counted", lambda: status("apps")["reaps"] == 2)
    assert {reap["podNamespace"] for reap in status("apps")["recentReaps"]} == {fleet.name, new.name}
    assert "by policy cluster/apps" in cli("explain", f"{new.name}/one")
    assert node.agent.total("cpu_reaper_reaps_total", namespace=new.name, policy="cluster/apps", result="done") == 1

    label(new.name, tier=None)
    until("the hold to end", lambda: not node.agent.series("cpu_reaper_held", pod="two"))
    assert (len(fleet.removals), len(new.removals)) == (1, 1)


def test_a_label_removed_just_before_the_eviction_stops_it(fleet, policy):
    node = fleet.node(proxied=True)
    label(fleet.name, tier="apps")
    policy("apps", namespaceSelector={"matchLabels": {"tier": "apps"}})
    pod = fleet.pod("web")
    until("the pod to be selected", lambda: node.agent.series("cpu_reaper_pod_over_threshold_seconds"))
    node.proxy.muted = list(node.proxy.watches)
    label(fleet.name, tier=None)
    fleet.hot.add("web")
    fleet.held(pod, "unconfirmed")
    assert not fleet.removals


def test_all_namespaces_leaves_out_kube_system_and_the_agents_own_unless_they_are_named(fleet, beside, policy):
    fleet.node()
    system, home = beside("kube-system", exists=True), beside(fleet.home, exists=True)
    for namespace in fleet, system, home:
        namespace.pod("web")
        namespace.hot.add("web")
    web = {"matchLabels": {"app": "web"}}
    policy("all", namespaceSelector={}, podSelector=web)
    fleet.removed(1)
    fleet.let_pass(2)
    assert not system.removals and not home.removals
    policy("named", namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}, podSelector=web)
    system.removed(1)
    assert not home.removals


def test_without_the_new_crds_an_agent_says_so_goes_on_and_recovers(fleet, policy):
    api.kubectl("delete", "crd", *(f"{kind}.reaper.cpu.limit.check" for kind in (KIND, "cpureaperreports")))
    try:
        agent = fleet.node().agent
        fleet.policy("own", "web")
        fleet.hot.add(fleet.deploy("web")[0]["uid"])
        fleet.removed(1)
        for source, kind in ("cluster_policies", "ClusterCpuReaperPolicy"), ("reports", "CpuReaperReport"):
            line = until(f"a word on {source}", lambda source=source: agent.logs("source failed", source=source))[0]
            assert f"{kind} CRD is not installed" in line["cause"]
        assert agent.is_ready()
    finally:
        install_crd(OUR_CRD)
    policy("later", namespaceSelector={}, podSelector=objects.apps("job"))
    fleet.hot.add(fleet.pod("job")["uid"])
    fleet.removed(2)


def test_a_namespaces_own_dry_run_does_not_hide_what_the_cluster_wide_one_would_reap(fleet, policy):
    fleet.node()
    fleet.policy(dryRun=True, budget={"cooldownSeconds": 3600})
    fleet.hot.add(fleet.deploy("web")[0]["uid"])
    until("the namespace's dry run", lambda: fleet.status().get("dryRuns"))
    only_here = {"matchLabels": {"kubernetes.io/metadata.name": fleet.name}}
    policy("trial", namespaceSelector=only_here, dryRun=True)
    until("the cluster-wide dry run", lambda: status("trial").get("dryRuns"))
    fleet.let_pass(3)
    assert (status("trial")["dryRuns"], fleet.status()["dryRuns"], fleet.removals) == (1, 1, [])


@pytest.mark.parametrize("kind", ["namespaced", "cluster-wide"])
def test_each_action_reaps_once_under_each_kind_of_policy_with_the_longest_names(fleet, policy, kind):
    grant_replace(fleet.home)
    node = fleet.node()
    label(fleet.name, tier="apps")
    variants = {
        "evict": {"action": "Evict"},
        "delete": {"action": "Delete"},
        "replace": {"action": "Replace"},
        "keep": {"action": "Replace", "keepSeconds": 2},
    }
    variants |= {f"dry-{app}": spec | {"dryRun": True} for app, spec in variants.items()}
    for app, spec in variants.items():
        name = f"{app}-".ljust(253, "x")
        api.create("deployments", fleet.name, objects.controller(fleet.template(app)) | {"metadata": {"name": name}})
        if kind == "namespaced":
            fleet.policy(name, app, **spec)
        else:
            policy(name, podSelector=objects.apps(app), namespaceSelector={"matchLabels": {"tier": "apps"}}, **spec)
    old = {app: fleet.running(app, 1)[0] for app in variants}
    fleet.hot.update(pod["uid"] for pod in old.values())
    until("every reap", lambda: len(fleet.logs("reaped")) == len(fleet.logs("would reap")) == 4)
    assert set(fleet.removed(4)) == {pod["uid"] for app, pod in old.items() if "dry" not in app}
    assert len(fleet.logs("starting a replacement")) == 2 and not fleet.logs("undid the swap")
    until("every report", lambda: len(api.items("cpureaperreports", fleet.name)) == 8)
    assert len(fleet.kubelet.pods) == 8 and not node.agent.logs("source failed")


def test_one_of_several_namespaces_gets_half_of_the_hourly_budget(fleet, beside, policy):
    fleet.node()
    label(fleet.name, tier="apps")
    policy("apps", namespaceSelector={"matchLabels": {"tier": "apps"}}, budget={"maxPerHour": 5})
    other = beside(f"{fleet.name}-other")
    label(other.name, tier="apps")
    pods = [fleet.pod(f"noisy{number}") for number in range(5)]
    fleet.hot.update(pod["uid"] for pod in pods)
    gone = fleet.removed(3)
    for pod in pods:
        assert pod["uid"] in gone or "one namespace gets half" in fleet.held(pod, "hourly_budget")
    other.hot.add(other.pod("quiet")["uid"])
    other.removed(1)
    assert len(fleet.removals) == 3
    # Alone, it may use what is left.
    label(other.name, tier=None)
    fleet.removed(4)
