"""Prometheus has nothing to diagnose a pod by, so under onlyIfStuck a replay gives the most that would be reaped."""

import json

import pytest
from series import CALM, SPAN, Cluster, Container, between
from server import Server


@pytest.fixture(scope="module")
def prometheus():
    hot = [Cluster().pod(name, Container(between(910, SPAN))) for name in ("one", "two")]
    with Server(sum(hot, Cluster().pod("calm", Container(CALM)))) as server:
        yield server


def test_hot_pods_are_named_and_never_give_a_quiet_zero(prometheus):
    done = prometheus.run("-ojson", onlyIfStuck=True)
    report = json.loads(done.stdout)
    assert not report["reaps"] and report["podsUndiagnosed"] == 2 and "2 pods" in done.stderr
    assert sorted((hold["pod"], hold["reason"], hold["detail"]) for hold in report["holds"]) == [
        (name, "undiagnosed", "Prometheus has no threads or sockets") for name in ("one", "two")
    ]
    assert "the most that an agent would reap" in "\n".join(report["notes"])

    text = prometheus.run("--sweep-threshold=100", "--sweep-for=5m", onlyIfStuck=True).stdout
    assert "0 (+2 undiagnosed)" in text and "could not be diagnosed" in text
    assert "reaps up to 2 pods, if found stuck" in text
