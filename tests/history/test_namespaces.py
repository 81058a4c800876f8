"""replay -A and ClusterCpuReaperPolicy, from a recording and from Prometheus."""

import itertools
import json

import pytest
from gateway import gateway
from recordings import Pod, cluster_policy, policy, replay, report, save
from series import CALM, PINNED, SPAN, Cluster, Series, relabel, without
from server import Server

NAME = "kubernetes.io/metadata.name"
TIERS = {"shop": "apps", "blog": "apps", "lab": "test", "kube-system": "apps", "cpu-reaper": "apps"}
APPS = {"matchLabels": {"tier": "apps"}}


def named(*names):
    return {"matchExpressions": [{"key": NAME, "operator": "In", "values": list(names)}]}


def namespaces(found):
    return sorted(reap["namespace"] for reap in found["reaps"])


def pods(with_labels):
    def facts(name):
        labels = {NAME: name, "tier": TIERS[name]}
        return {"namespaceLabels": labels, "inAgentsNamespace": name == "cpu-reaper"} if name in with_labels else {}

    loads = {"hot": PINNED, "calm": CALM}
    return [Pod(at, f"{x}-0", loads[x], f"StatefulSet/{x}", facts=facts(at)) for at in TIERS for x in loads]


def tier(name, value, times=range(0, SPAN, 30)):
    return Series("kube_namespace_labels", {"namespace": name, "label_tier": value}, dict.fromkeys(times, 1))


def series():
    shop = Cluster().pods(hot=PINNED, calm=CALM)

    def moved(name):
        def change(labels):
            # The first digits of each UID differ by namespace.
            uids = {key: labels[key] for key in ("id", "uid") if key in labels}
            start = "".join(uids.values()).removeprefix("/kubepods/pod")[:8]
            return {key: x.replace(start, f"{list(TIERS).index(name):08}") for key, x in uids.items()}

        return relabel(shop, lambda labels: change(labels) | {"namespace": name})

    # lab was one of the apps at first.
    earlier = [tier("lab", "apps", range(0, 600, 30)), tier("lab", "test", range(600, SPAN, 30))]
    return [*(x for name in TIERS for x in moved(name)), *earlier, *(tier(x, "apps") for x in TIERS if x != "lab")]


@pytest.fixture(scope="module")
def prometheus():
    with Server(series()) as server:
        yield server


@pytest.fixture(params=["recording", "prometheus"])
def rehearse(request, tmp_path):
    if request.param == "recording":
        file = save(tmp_path, pods(with_labels=TIERS))
        return lambda policies, *flags: report(file, policies, *flags)
    server = request.getfixturevalue("prometheus")
    return lambda policies, *flags: server.report(*flags, policies=policies)


def test_a_policy_is_rehearsed_in_every_namespace_with_a_budget_for_each(rehearse):
    rules = [policy(namespace="shop", budget={"maxPerHour": 1})]
    assert namespaces(rehearse(rules)) == ["shop"]
    found = rehearse([*rules, policy(namespace="blog", budget={"maxPerHour": 1})], "-A")
    assert namespaces(found) == sorted(TIERS) and found["podsEvaluated"] == 10 and not found["holds"]
    assert [(x["namespace"], x["workload"], x["reaps"]) for x in found["workloads"]] == [
        (name, "StatefulSet/hot", 1) for name in sorted(TIERS)
    ]
    assert not any("no pod was selected" in note for note in found["notes"])


def test_different_policies_of_one_name_are_refused(tmp_path):
    done = replay(save(tmp_path, []), [policy(namespace="a"), policy(namespace="b", forSeconds=5)], "-A")
    assert done.returncode == 1 and "a/p and b/p differ" in done.stderr


@pytest.mark.parametrize(
    ("selector", "expected"),
    [({}, ["blog", "lab", "shop"]), (APPS, ["blog", "shop"]), (named("kube-system", "lab"), ["kube-system", "lab"])],
    ids=["all", "by label", "by name"],
)
def test_a_cluster_policy_selects_namespaces(rehearse, selector, expected):
    found = rehearse([cluster_policy(selector)])
    assert namespaces(found) == expected and found["podsSelected"] == 2 * len(expected)
    assert {reap["policy"] for reap in found["reaps"]} == {"cluster/p"}


def test_a_cluster_policy_has_one_hourly_budget(rehearse):
    found = rehearse([cluster_policy({}, budget={"maxPerHour": 2})], "-A")
    assert len(found["reaps"]) == 2 and [hold["reason"] for hold in found["holds"]] == ["hourly_budget"]


def test_a_recording_without_namespace_labels_says_so(tmp_path):
    old = save(tmp_path, pods(with_labels=[]))
    assert namespaces(report(old, [cluster_policy({})])) == ["blog", "lab", "shop"]
    done = replay(old, [cluster_policy(APPS)], "-ojson")
    assert done.returncode == 1 and "needs the labels of its namespace" in done.stderr
    (group,) = json.loads(done.stdout)["notEvaluated"]
    assert group["reason"] == "no_namespace_labels" and len(group["pods"]) == 6

    done = replay(save(tmp_path, pods(with_labels=["shop", "lab"])), [cluster_policy(APPS), policy(namespace="blog")])
    assert done.returncode == 0 and "no labels for the namespaces of 2 pods" in done.stdout


def test_prometheus_names_the_labels_that_it_lacks(prometheus):
    done = prometheus.run(policies=[cluster_policy({"matchLabels": {"team": "a"}})])
    assert done.returncode == 1 and "--metric-labels-allowlist=namespaces=[team]" in done.stderr
    done = prometheus.run(policies=[cluster_policy({"matchLabels": {"tier": "none"}})])
    assert done.returncode == 1 and "no namespace" in done.stderr
    assert "there is no kube_namespace_labels" in bare(cluster_policy(APPS), []).stderr


def bare(rules, labels):
    with Server([*without(series(), "kube_namespace_labels"), *labels]) as server:
        return server.run("-ojson", policies=[rules])


def test_a_namespace_without_a_series_of_labels_is_named():
    done = bare(cluster_policy(APPS), [tier(name, TIERS[name]) for name in TIERS if name != "blog"])
    assert namespaces(json.loads(done.stdout)) == ["shop"] and "warning: for 1 namespace (blog)" in done.stderr


def test_the_route_query_is_enough():
    rules = [cluster_policy(APPS, podSelector={"matchLabels": {"app": "hot-0"}})]
    exported = relabel(series(), lambda labels: {"exported_namespace": labels["namespace"], "namespace": "x"}, "kube_")

    refusals = itertools.cycle([400, 403, 404, 405, 501])

    def only_query(request):
        return None if request.path.startswith("/api/v1/query?") else (next(refusals), {})

    with Server(exported) as server, gateway(server.url, only_query) as url:
        assert namespaces(server.report(policies=rules, url=url)) == ["blog", "shop"]
