"""In a long history Prometheus does the searching. The answer is that of reading every sample."""

import json
from datetime import datetime
from urllib.parse import unquote

import pytest
from gateway import gateway
from series import (
    CALM,
    Cluster,
    Container,
    as_kube_prometheus,
    between,
    drop_labels,
    only_when,
    relabel,
    steady,
    without,
)
from server import Server, VictoriaMetrics, reaped
from test_shapes import by_cpu, lacking, not_honouring_labels, old_names, sandboxed

from testbed.objects import policy

HOUR = 3600
SPAN = 10 * HOUR
# Most pods are hot from here on. By then each has long been read once.
LATE = 7 * HOUR
BURST = between(LATE, LATE + 900)
CLUSTER = Cluster(span=SPAN, scrape_interval=60)
SWEEP = ["--sweep-threshold=50,100", "--sweep-for=30s,10m"]


def replicas():
    """The guards go by calm replicas. db's second reap must wait, as one of them has gone. solo has no other."""
    containers = {
        "db-0": Container(BURST),
        "db-1": Container(between(LATE + 600, LATE + 1500)),
        "db-2": Container(CALM, exported=range(LATE + 700)),
        "db-3": Container(CALM),
        "db-4": Container(CALM),
        "solo-0": Container(BURST),
    }
    return [each for name, container in containers.items() for each in CLUSTER.pod(name, container)]


def loads():
    shared = [Container(between(LATE, LATE + 900, 0.33, 0.1), name) for name in "abc"]
    return CLUSTER.pod("shared-0", *shared, pod_limit=0.5) + CLUSTER.pods(
        calm=CALM,
        brief=between(LATE, LATE + 70),
        half=between(LATE, LATE + 900, share=0.55),
        stuck=between(SPAN - 900, SPAN),
        early=between(0, 900),
    )


def bases():
    resized = [
        each._replace(points={at: 0.5 if at < LATE else 0.1 for at in each.points}) if "_limits" in each.name else each
        for each in without(as_kube_prometheus(CLUSTER.pods(resized=CALM)), "container_cpu_cfs_")
    ]
    return [
        *CLUSTER.pods(
            request=Container(between(LATE, LATE + 900, 0.6, 0.05), limit=None),
            free=Container(between(LATE, LATE + 900, 4, 0.05), limit=None, request=None),
        ),
        *CLUSTER.pod("sidecar-0", Container(CALM, limit=4), Container(BURST, "proxy", limit=0.05, init=True)),
        *sandboxed(as_kube_prometheus(CLUSTER.pods(sandboxed=BURST))),
        *by_cpu(CLUSTER.pods(split=BURST)),
        *resized,
    ]


def lives():
    def again(seed, load, life):
        return Cluster(seed, span=SPAN, scrape_interval=60).pod("again-0", Container(load, exported=life))

    # kube-state-metrics is away for hours, from before the pod turns hot.
    outage = as_kube_prometheus(CLUSTER.pods(outage=BURST))
    listed = only_when(without(outage, "container_"), lambda at: at < LATE - 3 * HOUR)
    return [
        *again(1, CALM, range(4 * HOUR)),
        *again(2, BURST, range(4 * HOUR + 60, SPAN)),
        *CLUSTER.pods(
            short=Container(CALM, exported=range(LATE, LATE + 200)),
            young=Container(CALM, exported=range(5 * HOUR, SPAN)),
        ),
        *only_when(CLUSTER.pods(patchy=CALM), lambda at: at > 5 * HOUR or at % 600 < 200),
        *lacking(CLUSTER.pods(unscraped=CALM), "container_"),
        *without(CLUSTER.pods(unlabelled=BURST), "kube_pod_labels"),
        *without(outage, "kube_"),
        *listed,
    ]


def pair(cluster=CLUSTER):
    return cluster.pods(hot=BURST, calm=steady(0.1))


ANY_APP = {"podSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}
# The series of a namespace, its policy, and the pods that this reaps.
CASES = {
    "replicas": (replicas, {"spare": ["LastReady"], "budget": {"maxHotPercent": 60}}, "db"),
    "two-reaps": (replicas, {}, "db solo"),
    "loads": (loads, {}, "early shared stuck"),
    "bases": (
        bases,
        {"requireLimits": False, "thresholdCpu": "1500m", "scope": "Container"},
        "free request resized sandboxed sidecar split",
    ),
    "lives": (lives, ANY_APP, "again outage"),
    "old-names": (lambda: old_names(pair()), {}, "hot"),
    "exported-labels": (lambda: not_honouring_labels(pair(), ""), ANY_APP, "hot"),
    "without-id": (lambda: drop_labels(without(pair(), "kube_"), "id", "name"), {}, "hot"),
    "dots": (lambda: CLUSTER.pod("a.b-0", Container(BURST)) + CLUSTER.pod("a.c-0", Container(CALM)), {}, "a.b"),
}


@pytest.fixture(scope="module")
def prometheus():
    def moved(name):
        def change(labels):
            return {key: name for key in ("namespace", "exported_namespace") if labels.get(key) == "shop"}

        return relabel(CASES[name][0](), change)

    with Server([each for name in CASES for each in moved(name)], span=SPAN) as server:
        yield server


def answer(report):
    """All but the notes. The history's ends can differ by a sample."""
    return {key: value for key, value in report.items() if key not in ("notes", "from", "to")}


@pytest.mark.parametrize("name", CASES)
def test_a_search_gives_the_answer_of_the_full_replay(prometheus, name):
    _, spec, expected = CASES[name]
    searched, full = (prometheus.report(*SWEEP, *flags, namespace=name, **spec) for flags in ([], ["--no-search"]))
    assert reaped(full) == [f"{pod}-0" for pod in expected.split()]
    assert answer(searched) == answer(full)
    for end in "from", "to":
        assert abs(datetime.fromisoformat(searched[end]) - datetime.fromisoformat(full[end])).total_seconds() <= 75
    assert ["read only in part" in "".join(each["notes"]) for each in (searched, full)] == [True, False]
    if name == "replicas":
        assert {"not_ready", "spared"} <= {hold["reason"] for hold in searched["holds"]}
    if name == "lives":
        assert "unlabelled-0" in searched["notes"][0]


def test_a_calm_pod_is_read_only_in_part(prometheus):
    # By the end of the page, as each is asked for under both names of the label namespace.
    hours = {}

    def count(request):
        query = unquote(request.path)
        if "query=container_cpu_usage_seconds_total" in query and "calm-0" in query:
            hours[query.split("&time=")[1]] = int(query.split("[")[1].split("ms]")[0]) / 1000 / HOUR

    with gateway(prometheus.url, count) as url:
        assert prometheus.report(url=url, namespace="loads")["podsEvaluated"] == 6
    # It is checked in the first three and a half hours, and with so few pods a page can be six hours long.
    assert 0 < sum(hours.values()) <= 9.5


def test_a_server_that_cannot_search_is_read_in_full(prometheus):
    with gateway(prometheus.url, lambda request: (404, {}) if "query_range" in request.path else None) as url:
        done = prometheus.run("-ojson", url=url, namespace="dots")
    assert reaped(json.loads(done.stdout)) == ["a.b-0"] and "the search failed" in done.stderr


def test_a_selector_that_matches_no_pod_is_not_taken_for_missing_series(prometheus):
    rules = policy("p", podSelector={"matchLabels": {"app": "none"}})
    assert "no pod was selected" in prometheus.report(policies=[rules], namespace="loads")["notes"][0]


def test_victoria_metrics_searches_too():
    with VictoriaMetrics(pair(), span=SPAN) as server:
        searched, full = (server.report(*flags) for flags in ([], ["--no-search"]))
    assert answer(searched) == answer(full) and reaped(full) == ["hot-0"]
    assert "read only in part" in "".join(searched["notes"])
