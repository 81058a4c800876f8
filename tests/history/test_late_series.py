"""kube-state-metrics lists a pod long after cAdvisor does. A search and a full replay agree, and warn of it."""

import json

import pytest
from series import CALM, Cluster, Container, as_kube_prometheus, between, only_when, relabel, without
from server import Server, reaped

HOUR = 3600
SPAN = 6 * HOUR
CLUSTER = Cluster(span=SPAN, scrape_interval=60)


def late(series, prefix, start):
    delayed = [each for each in series if each.name.startswith(prefix)]
    return without(series, prefix) + only_when(delayed, lambda at: at > start)


def cases(hour):
    """`hour` is a full hour on the clock, since a search goes by those."""

    def late_limits(burst):
        return late(as_kube_prometheus(CLUSTER.pods(late=burst)), "kube_", hour + 60)

    def late_labels(app):
        burst = between(hour - 6600, hour - 5700)
        return late(CLUSTER.pod("late-0", Container(burst), app=app), "kube_pod_labels", hour)

    return {
        "labels-match": late_labels("web"),
        "labels-differ": late_labels("other"),
        "limits-soon": late_limits(between(hour - 530, hour - 60)),
        "limits-late": late_limits(between(hour - 3000, hour - 2100)),
    }


@pytest.fixture(scope="module")
def prometheus():
    server = Server([], span=SPAN)
    for name, series in cases(hour=3 * HOUR + -server.start % HOUR).items():
        server.series += relabel(
            series + CLUSTER.pod("calm-0", Container(CALM), app="web"), lambda _, name=name: {"namespace": name}
        )
    with server:
        yield server


def both_ways(prometheus, namespace, **spec):
    """Gives the reaped pods and the warnings, which must be the same with a search and without."""

    def outcome(*flags):
        done = prometheus.run("-ojson", *flags, namespace=namespace, **spec)
        warnings = [line for line in done.stderr.splitlines() if line.startswith("warning:")]
        return reaped(json.loads(done.stdout)), "\n".join(warnings)

    searched = outcome()
    assert searched == outcome("--no-search")
    return searched


@pytest.mark.parametrize(("namespace", "expected"), [("limits-soon", ["late-0"]), ("limits-late", [])])
def test_a_limit_holds_for_ten_minutes_before_its_series(prometheus, namespace, expected):
    pods, warnings = both_ways(prometheus, namespace)
    assert pods == expected
    assert f"for a part of 1 pod ({namespace}/late-0), no series gives the CPU limit" in warnings


@pytest.mark.parametrize("namespace", ["labels-match", "labels-differ"])
def test_time_before_a_pod_has_labels_is_not_evaluated_and_is_warned_of(prometheus, namespace):
    pods, warnings = both_ways(prometheus, namespace, podSelector={"matchLabels": {"app": "web"}})
    assert pods == []
    assert f"for 1 pod ({namespace}/late-0), kube_pod_labels is missing for a part of the history" in warnings
