"""What a replay says about itself."""

import pytest
from series import CALM, PINNED, USAGE, Cluster, Container
from server import Server, reaped

from testbed.objects import policy


@pytest.fixture(scope="module")
def prometheus():
    series = Cluster().pods(hot=PINNED, hotel=CALM, free=Container(PINNED, limit=None, request=None))
    with Server(series) as server:
        yield server


def test_the_text_counts_the_pods_and_says_what_is_not_applied(prometheus):
    text = prometheus.run("--sweep-for=30s,5m").stdout
    assert "3 pods selected and 2 evaluated: 1 reap" in text
    assert "1 pod (shop/free-0) could not be evaluated: no container has a CPU limit" in text
    assert "disruption budgets are not applied" in text and "too coarse for the sweep" in text


def test_a_duration_that_is_longer_than_the_history_is_not_counted_as_no_reaps(prometheus):
    cells = prometheus.report("--sweep-for=5m,1h", "--sweep-threshold=90")["sweep"]
    assert [(cell["reaps"], cell["longerThanHistory"]) for cell in cells] == [(1, False), (0, True)]
    assert prometheus.run("--sweep-for=5m,1h").stdout.count("history too short") == 3


def test_a_policy_that_lacks_a_selector_is_told_so(prometheus):
    nothing = policy("nothing", podSelector=None)
    notes = prometheus.report(policies=[nothing, policy("p")])["notes"]
    assert sum("shop/nothing" in note and "it has no podSelector" in note for note in notes) == 1, notes


def test_many_policies_give_few_notes(prometheus):
    def selecting(number, label):
        return policy(f"{label}{number}", podSelector={"matchLabels": {label: f"team{number}"}}, nodeSelector={})

    policies = [selecting(number, label) for number in range(102) for label in ("app", "k8s-app")]
    report = prometheus.report(policies=[*policies, policy("p", podSelector={"matchLabels": {"app": "hot-0"}})])
    assert reaped(report) == ["hot-0"] and report["podsSelected"] == 1
    notes = report["notes"]
    assert len(notes) == len(set(notes)) <= 10 and max(map(len, notes)) < 400, notes
    assert "name pattern" in notes[0] and "no pod was selected by 204 policies" in notes[1]


def test_names_select_only_as_a_whole(prometheus):
    assert prometheus.report("--pod-pattern=hot|hotel-0")["podsSelected"] == 1
    assert prometheus.report(podSelector={"matchLabels": {"k8s-app": "hot"}})["podsSelected"] == 1
    assert "--pod-pattern" in prometheus.run("--pod-pattern=a)|(b").stderr


def test_a_namespace_without_series_is_an_error(prometheus):
    done = prometheus.run(namespace="elsewhere")
    assert done.returncode == 1 and "for other namespaces" in done.stderr


def test_policies_of_many_namespaces_are_replayed_together(prometheus):
    policies = [policy("p", podSelector={}, forSeconds=300) for _ in range(120)]
    for number, each in enumerate(policies[1:]):
        each["metadata"]["namespace"] = f"a{number}"
    assert reaped(prometheus.report(policies=policies)) == ["hot-0"]


@pytest.mark.parametrize("kept", [range(600), range(1200, 1800), range(1800)], ids=["stops", "starts late", "whole"])
def test_use_that_is_missing_while_a_pod_runs_is_reported(kept):
    def cut(series):
        points = {second: value for second, value in series.points.items() if int(second) in kept}
        return series._replace(points=points) if (series.name, series.labels["pod"]) == (USAGE, "calm-0") else series

    with Server(list(map(cut, Cluster().pods(calm=CALM, whole=CALM)))) as server:
        assert ("absent for over ten minutes" in server.run().stdout) == (len(kept) < 1800)
