"""Under onlyIfStuck, bytes find a server that has stopped answering, and never call a busy pod stuck."""

import json

import pytest
from series import CALM, PINNED, SPAN, Cluster, Container, Series, between, only_when, relabel, without
from server import Prometheus, reaped

ONSET = 910
# Bytes a second that each pod sends and receives while it is hot, and its verdict. Calm, that is 50,000 and 10,000.
PODS = {
    "hung": (600, 4000, "reap"),
    "flooded": (900_000, 180_000, "working"),
    "costlier-requests": (35_000, 7000, "undiagnosed"),
    "only-very-costly-requests": (500, 100, "undiagnosed"),
    "stuck-thread": (50_000, 10_000, "undiagnosed"),
    "clients-left": (0, 0, "undiagnosed"),
    "clients-left-http-probes": (700, 800, "undiagnosed"),
    "clients-left-tcp-probes": (140, 270, "undiagnosed"),
    "downloading": (900, 60_000, "working"),
}
CLUSTERS = {
    "plain": Cluster(),
    "fast": Cluster(scrape_interval=15),
    "slow": Cluster(scrape_interval=60),
    "scrape-time": Cluster(honor_timestamps=False),
}


def turning_hot(cluster, name, sent, received, calm=(50_000, 10_000), **interface):
    rates = between(ONSET, SPAN, sent, calm[0]), between(ONSET, SPAN, received, calm[1])
    return cluster.pod(name, Container(between(ONSET, SPAN))) + cluster.traffic(name, *rates, **interface)


def hung(name, **options):
    return turning_hot(Cluster(), name, *PODS["hung"][:2], **options)


def doubtful():
    """Each has the bytes of a hung pod while it is hot, or seems to."""
    info = Series("kube_pod_info", {"namespace": "shop", "pod": "host", "host_network": "true"}, {900: 1, 1700: 1})
    steady = turning_hot(Cluster(), "gap", 50_000, 10_000)
    network = [each for each in steady if each.name.startswith("container_network_transmit")]
    return [
        *hung("host"),
        info,
        *hung("node-interface", interface="ens5"),
        *hung("consumer", calm=(40_000, 900_000)),
        *without(hung("no-series"), "container_network_"),
        *without(steady, "container_network_transmit"),
        *only_when(network, lambda at: not ONSET < at < SPAN - 200),
        *Cluster().pod("never-calm", Container(PINNED)),
        *Cluster().traffic("never-calm", lambda _: 600, lambda _: 4000),
        *Cluster().pod("calm", Container(CALM)),
    ]


@pytest.fixture(scope="module")
def prometheus():
    namespaces = {"doubtful": doubtful()}
    for namespace, cluster in CLUSTERS.items():
        namespaces[namespace] = sum((turning_hot(cluster, name, *pod[:2]) for name, pod in PODS.items()), [])
    series = [relabel(series, lambda _, name=name: {"namespace": name}) for name, series in namespaces.items()]
    with Prometheus(sum(series, [])) as server:
        yield server


def replay(prometheus, namespace, *flags):
    return prometheus.run(*flags, namespace=namespace, onlyIfStuck=True)


@pytest.mark.parametrize("namespace", CLUSTERS)
def test_only_the_hung_server_is_stuck(prometheus, namespace):
    report = json.loads(replay(prometheus, namespace, "-ojson").stdout)
    verdicts = [(hold["pod"], hold["reason"]) for hold in report["holds"]] + [(pod, "reap") for pod in reaped(report)]
    assert sorted(verdicts) == sorted((name, pod[2]) for name, pod in PODS.items())
    diagnosis = report["reaps"][0]["evidence"]["diagnosis"]
    assert diagnosis["verdict"] == "stuck" and diagnosis["calmSentBytesPerSecond"] > 30_000
    assert report["podsUndiagnosed"] == 6 and "no threads or sockets" in "\n".join(report["notes"])


def test_doubt_is_named_and_never_gives_a_quiet_zero(prometheus):
    done = replay(prometheus, "doubtful", "-ojson")
    report = json.loads(done.stdout)
    assert not report["reaps"] and {hold["reason"] for hold in report["holds"]} == {"undiagnosed"}
    details = {hold["pod"]: hold["detail"] for hold in report["holds"]}
    assert "host's network" in details["host"] and "host's network" in details["node-interface"]
    assert "container_network_transmit_bytes_total" in details["no-series"] and "calm" in details["never-calm"]
    assert report["podsUndiagnosed"] == 6 and "6 pods" in done.stderr

    text = replay(prometheus, "doubtful", "--sweep-threshold=100", "--sweep-for=5m").stdout
    assert "0 (+6 undiagnosed)" in text and "could not be diagnosed" in text
