"""Each shape of series that real clusters produce gives the right reaps, or names what is missing."""

import json
from dataclasses import dataclass, field

import pytest
from series import (
    CALM,
    PINNED,
    SPAN,
    USAGE,
    Cluster,
    Container,
    Series,
    as_kube_prometheus,
    between,
    drop_labels,
    only_when,
    relabel,
    steady,
    without,
)
from server import SERVERS, Server, reaped

KSM = "kube_"
REQUESTS = {"requireLimits": False}
LIMITS = ("container_spec_", "kube_pod_container_resource_limits")
THROTTLING = "container_cpu_cfs_"


@dataclass
class Case:
    series: list
    # The names of the reaped pods, without their "-0".
    reaps: str
    # A piece of one note.
    note: str = ""
    # The pods that cannot be evaluated, by reason.
    not_evaluated: dict = field(default_factory=dict)
    # A piece of the error, if the command is to fail.
    error: str = ""
    spec: dict = field(default_factory=dict)
    flags: tuple = ()


def pair(cluster=None):
    return (cluster or Cluster()).pods(hot=PINNED, busy=steady(0.85))


def fleet(**settings):
    """Pods that are at their limit for five minutes or more, and pods that only come near."""
    return Cluster(**settings).pods(
        hot=PINNED,
        late=between(SPAN - 480, SPAN),
        waking=between(600, 1080, otherwise=0),
        busy=steady(0.93),
        spike=between(600, 860),
        pausing=lambda second: 1 if second % 300 < 180 else 0.05,
        sleeping=lambda second: second % 240 < 195,
        stuttering=lambda second: second % 5 < 4,
    )


def scrape_time(**settings):
    return Case(as_kube_prometheus(fleet(honor_timestamps=False, **settings)), "hot late waking", "time of the scrape")


def without_quota(**settings):
    """Two pods have only a request. Two have whole cores of their own, from the static CPU manager."""
    return Cluster(**settings).pods(
        greedy=Container(steady(0.6), limit=None),
        modest=Container(steady(0.42), limit=None),
        hot=Container(steady(0.99), limit=2, request=2, enforced=False),
        busy=Container(steady(0.9), limit=2, request=2, enforced=False),
    )


def sidecars():
    finished = Container(CALM, "setup", limit=4, init=True, exported=range(0))
    loads = {"app-0": (PINNED, CALM), "proxy-0": (CALM, PINNED), "both-0": (PINNED, PINNED)}
    pods = [
        Cluster().pod(name, finished, Container(proxy, "proxy", init=True), Container(app))
        for name, (app, proxy) in loads.items()
    ]
    return as_kube_prometheus(sum(pods, []))


def finished_init_container():
    """cAdvisor reports it for five minutes more, and the pod is hot for just the first seven."""
    setup = Container(between(0, 20, otherwise=0), "setup", limit=4, init=True, exported=range(320))
    return Cluster().pod("hot-0", setup, Container(between(0, 440), exported=range(20, SPAN)))


def restarted():
    """Each has restarted eight minutes before the end, and cAdvisor reports the dead container for five more."""

    def pod(name, old_id, new_id, old_load, new_load):
        restart = SPAN - 480
        old = Container(lambda at: old_load(at) * (at < restart), id=old_id * 64, exported=range(restart + 300))
        return Cluster().pod(name, old, Container(new_load, id=new_id * 64, exported=range(restart, SPAN)))

    twice_briefly = between(SPAN - 700, SPAN - 260)
    return [
        *pod("up-0", "1", "e", CALM, PINNED),
        *pod("down-0", "e", "1", CALM, PINNED),
        *pod("brief-0", "1", "e", twice_briefly, twice_briefly),
    ]


def one_series_through_restarts():
    """Without `id` and `name`, a restart is only a counter that falls."""
    runs = {"hot-0": (CALM, PINNED), "brief-0": (between(700, 1100),) * 2}
    merged = {}
    for name, (old, new) in runs.items():
        pod = Cluster().pod(name, Container(old, exported=range(900)), Container(new, exported=range(900, SPAN)))
        for each in drop_labels(pod, "id", "name"):
            merged.setdefault(str((each.name, each.labels)), each).points.update(each.points)
    return list(merged.values())


def recreated():
    """A StatefulSet's pod comes back with the same name and a higher limit. Each of the two is at its limit."""
    old = Cluster(1).pod("db-0", Container(PINNED, exported=range(800)))
    new = Cluster(2).pod("db-0", Container(PINNED, limit=1.5, exported=range(830, SPAN)))
    calmed = Cluster(1).pod("web-0", Container(CALM, exported=range(800)))
    calmed += Cluster(2).pod("web-0", Container(steady(0.5), limit=1.5, exported=range(830, SPAN)))
    return as_kube_prometheus(old + new + calmed)


def resized():
    """Both use 495m throughout. One's limit falls to 500m half-way, and the other's rises from it after 4 minutes."""
    limits = {"hot-0": lambda at: 1 if at < 900 else 0.5, "raised-0": lambda at: 0.5 if at < 240 else 1}
    return [
        each._replace(points={at: limits[each.labels["pod"]](at) for at in each.points})
        if each.name.endswith("_limits")
        else each
        for each in as_kube_prometheus(Cluster().pods(hot=PINNED, raised=PINNED))
    ]


def not_honouring_labels(series, prefix):
    """The labels of the scraped pod push aside those of the pod that a series describes."""
    own = {"namespace": "monitoring", "pod": "exporter-0", "container": "exporter"}
    return relabel(series, lambda labels: {f"exported_{key}": labels.get(key) for key in own} | own, prefix)


def two_clusters(label):
    east, west = Cluster(1, labels={label: "east"}), Cluster(2, labels={label: "west"})
    return east.pods(db=PINNED, queue=CALM) + west.pods(db=CALM, queue=PINNED)


def scraped_twice(series):
    """By two replicas of Prometheus, each of which is away for a while."""
    first = only_when(relabel(series, lambda _: {"replica": "a"}), lambda at: not 200 < at < 700)
    return first + only_when(relabel(series, lambda _: {"replica": "b"}), lambda at: not 1000 < at < 1500)


def with_resource_endpoint(series):
    """The kubelet's /metrics/resource has the use under the same name, with fewer labels."""
    usage = [each for each in series if each.name == USAGE and "container" in each.labels]
    return series + relabel(usage, lambda _: {"job": "resource", **dict.fromkeys(["id", "name", "image", "cpu"])})


def job_renamed(series):
    before, after = only_when(series, lambda at: at < 900), only_when(series, lambda at: at >= 900)
    return before + relabel(after, lambda _: {"job": "renamed"})


def by_cpu(series):
    def halves(each):
        points = {at: value / 2 for at, value in each.points.items()}
        return [Series(USAGE, each.labels | {"cpu": cpu}, points) for cpu in ("cpu00", "cpu01")]

    return [part for each in series for part in (halves(each) if each.name == USAGE else [each])]


def old_names(series):
    """Kubernetes before 1.16, and kube-state-metrics before 2."""
    cadvisor = relabel(
        as_kube_prometheus(series),
        lambda labels: {
            "pod_name": labels["pod"],
            "container_name": labels.get("container"),
            "pod": None,
            "container": None,
        },
        "container_",
    )
    renamed = [each._replace(name=f"{each.name}_cpu_cores") if "_resource_" in each.name else each for each in cadvisor]
    return drop_labels(renamed, "resource", "unit", "uid")


def with_memory_limits(series):
    limits = [each for each in series if each.name.endswith("_limits")]
    memory = [Series(name, labels | {"resource": "memory"}, dict.fromkeys(at, 2**30)) for name, labels, at in limits]
    return as_kube_prometheus(memory + series)


def systemd_paths(series):
    """The kubelet's cgroup driver is systemd, and the runtime's is not."""

    def path(labels):
        _, _, pod, *container = labels["id"].split("/")
        folder = f"kubepods-burstable-{pod.replace('-', '_')}.slice"
        return {
            "id": f"/system.slice/{folder}:cri-containerd:{container[0]}" if container else f"/kubepods.slice/{folder}"
        }

    return relabel(series, path, "container_")


def sandboxed(series):
    return [each for each in series if each.name.startswith(KSM) or "container" not in each.labels]


def pod_level_limit():
    """The kubelet gives the pod's limit to each container that has none of its own."""
    loads = {"hot-0": 0.5, "busy-0": 0.4}
    containers = {name: [Container(steady(load), each) for each in ("app", "proxy")] for name, load in loads.items()}
    return sum((Cluster().pod(name, *both, pod_limit=0.5) for name, both in containers.items()), [])


def lacking(series, prefix, **labels):
    return [each for each in series if not (each.name.startswith(prefix) and labels.items() <= each.labels.items())]


def warming_up():
    """One has just started. The other has run for an hour, and only the history begins with its ten hot minutes."""
    old = [
        each._replace(points={at: value + 36_000 for at, value in each.points.items()})
        if each.name == "container_cpu_cfs_periods_total"
        else each
        for each in Cluster().pods(old=between(0, 600))
    ]
    return old + Cluster().pods(young=between(0, 600))


def labelled(**labels):
    """Only hot-0 has these in kube_pod_labels. Both pods are at their limit."""
    series = Cluster().pods(hot=PINNED, other=PINNED)
    return relabel(series, lambda own: labels if own["pod"] == "hot-0" else {}, "kube_pod_labels")


def selecting(key, value):
    return {"podSelector": {"matchLabels": {key: value}}}


NO_LIMIT = "no_limit_series"
SHORT = between(720, 1140)
CASES = {
    "plain": Case(fleet(), "hot late waking"),
    "kube-prometheus": Case(as_kube_prometheus(fleet()), "hot late waking"),
    "cadvisor-alone": Case(without(fleet(), KSM), "hot late waking", "no kube_pod_owner"),
    "scrape-time-5s": scrape_time(scrape_interval=5),
    "scrape-time-15s": scrape_time(scrape_interval=15),
    "scrape-time-30s": scrape_time(),
    "scrape-time-60s": scrape_time(scrape_interval=60),
    "scrape-time-slow-housekeeping": Case(
        pair(Cluster(honor_timestamps=False, housekeeping=(30, 45))), "hot", "time of the scrape"
    ),
    "scrape-time-under-the-limit": Case(
        Cluster(honor_timestamps=False).pods(hot=steady(0.92), busy=steady(0.88)), "hot", spec={"thresholdPercent": 90}
    ),
    "scrape-time-without-quota": Case(without_quota(honor_timestamps=False), "greedy hot", "smoothed", spec=REQUESTS),
    "scrape-time-without-throttling": Case(
        without(pair(Cluster(honor_timestamps=False)), THROTTLING), "hot", "smoothed"
    ),
    "edges-between-samples": Case(
        Cluster(scrape_interval=60).pods(
            hot=between(625, 965),
            tall=Container(between(635, 905, 8, 0.1), limit=None),
            long=Container(between(635, 965, 8, 0.1), limit=None),
        ),
        "hot long",
        spec=REQUESTS,
    ),
    "without-quota": Case(as_kube_prometheus(without_quota()), "greedy hot", spec=REQUESTS),
    "request-from-shares": Case(without(without_quota(), KSM), "greedy", "container_spec_cpu_shares", spec=REQUESTS),
    "no-throttling": Case(without(fleet(), THROTTLING), "hot late waking", "no container_cpu_cfs_throttled_periods"),
    "no-throttled-periods": Case(without(pair(), f"{THROTTLING}throttled"), "hot", "taken to be throttled"),
    "throttled-seconds": Case(
        without(Cluster().pods(hot=PINNED, busy=steady(0.975)), f"{THROTTLING}throttled_periods"), "hot"
    ),
    "no-limits": Case(
        without(pair(), "container_spec_", KSM), "", "", {NO_LIMIT: "busy hot"}, "kube_pod_container_resource_limits"
    ),
    "no-limits-or-throttling": Case(
        without(pair(), "container_spec_", KSM, THROTTLING), "", "", {NO_LIMIT: "busy hot"}, "container_spec_cpu_quota"
    ),
    "requests-but-no-limits": Case(without(pair(), *LIMITS), "", "", {NO_LIMIT: "busy hot"}, "CPU limit"),
    "requests-alone": Case(without(pair(), *LIMITS, THROTTLING), "busy hot", "there may be a limit", spec=REQUESTS),
    "one-pod-without-limits": Case(
        lacking(as_kube_prometheus(pair()), KSM, pod="busy-0"), "hot", "no series gives", {NO_LIMIT: "busy"}
    ),
    "one-pod-with-only-its-request": Case(
        lacking(as_kube_prometheus(pair()), LIMITS[1], pod="busy-0"), "hot", "no series gives", {NO_LIMIT: "busy"}
    ),
    "threshold-cpu": Case(
        Cluster().pods(hot=Container(PINNED, limit=None, request=None), calm=Container(CALM, limit=None, request=None)),
        "hot",
        spec={"thresholdCpu": "400m"},
    ),
    "best-effort": Case(Cluster().pods(free=Container(PINNED, limit=None, request=None)), "", "", {"no_basis": "free"}),
    "memory-limits": Case(with_memory_limits(pair()), "hot"),
    "resized": Case(resized(), "hot"),
    "pod-level-limit": Case(pod_level_limit(), "hot"),
    "native-sidecar": Case(sidecars(), "both"),
    "native-sidecar-alone": Case(sidecars(), "app both proxy", spec={"scope": "Container"}),
    "native-sidecar-without-limit": Case(
        without(sidecars(), "kube_pod_init"), "", "", {NO_LIMIT: "app both proxy"}, "kube_pod_init_container"
    ),
    "finished-init-container": Case(finished_init_container(), "hot"),
    "container-not-scraped": Case(
        pair()
        + lacking(Cluster().pod("two-0", Container(PINNED), Container(CALM, "proxy")), "container_", container="proxy"),
        "hot",
        not_evaluated={"no_container_usage_series": "two"},
    ),
    "node-not-scraped": Case(
        lacking(pair(), "container_", pod="busy-0"), "hot", "kubelet is not scraped", {"no_usage_series": "busy"}
    ),
    "sandboxed": Case(sandboxed(as_kube_prometheus(pair())), "hot", "only the pod's total"),
    "sandboxed-cadvisor-alone": Case(sandboxed(without(pair(), KSM)), "hot", "only the pod's total"),
    "restarted": Case(restarted(), "down up"),
    "restarted-without-id": Case(drop_labels(restarted(), "id"), "down up"),
    "restarted-in-one-series": Case(one_series_through_restarts(), "hot", "counter resets"),
    "recreated": Case(recreated(), "db db"),
    "recreated-without-id": Case(drop_labels(recreated(), "id"), "db db"),
    "without-id": Case(drop_labels(fleet(), "id"), "hot late waking"),
    "systemd-paths": Case(systemd_paths(sidecars()), "both"),
    "exported-labels": Case(not_honouring_labels(as_kube_prometheus(pair()), KSM), "hot"),
    "exported-labels-on-all": Case(
        not_honouring_labels(pair(), ""), "hot", spec={"podSelector": {"matchLabels": {"app": "hot-0"}}}
    ),
    "exported-labels-on-a-pods-total": Case(
        not_honouring_labels(sidecars(), ""), "app both", spec={"containers": [{"name": "proxy", "ignore": True}]}
    ),
    "old-names": Case(old_names(pair()), "hot"),
    "by-cpu": Case(by_cpu(pair()), "hot"),
    "two-replicas": Case(scraped_twice(pair()), "hot", spec={"forSeconds": 1500}),
    "two-replicas-without-id": Case(scraped_twice(drop_labels(pair(), "id")), "hot", spec={"forSeconds": 1500}),
    "resource-endpoint": Case(with_resource_endpoint(Cluster().pods(hot=PINNED, busy=steady(0.975))), "hot"),
    "resource-endpoint-without-id": Case(with_resource_endpoint(drop_labels(pair(), "id")), "hot"),
    "job-renamed": Case(job_renamed(Cluster().pods(hot=SHORT, busy=steady(0.85))), "hot"),
    "slower-node": Case(
        Cluster(scrape_interval=15).pods(busy=steady(0.85)) + Cluster(scrape_interval=120).pods(hot=PINNED),
        "hot",
        "too coarse",
    ),
    "gaps": Case(
        pair() + only_when(Cluster().pods(unseen=PINNED), lambda at: at % 450 < 240),
        "hot",
        not_evaluated={"gaps": "unseen"},
    ),
    "history-too-short": Case(pair(), "", "forSeconds", {"too_short": "busy hot"}, spec={"forSeconds": 3600}),
    "startup-grace": Case(warming_up(), "old", spec={"startupGraceSeconds": 600}),
    "spared-job": Case(pair() + Cluster().pod("job-0", Container(PINNED), owner="Job"), "hot", spec={"spare": None}),
    "spared-unowned": Case(
        pair() + Cluster().pod("bare-0", Container(PINNED), owner="<none>"), "hot", spec={"spare": None}
    ),
    "pod-without-labels": Case(
        lacking(Cluster().pods(hot=PINNED, other=PINNED), "kube_pod_labels", pod="other-0"),
        "hot",
        "other-0), there is no kube_pod_labels series",
        spec={"podSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}},
    ),
    "label-with-dots": Case(labelled(label_a_io_team_name="x"), "hot", spec=selecting("a.io/teamName", "x")),
    "labels-of-one-name": Case(
        labelled(label_a_b_conflict1="x", label_a_b_conflict2="x"), "hot", spec=selecting("a.b", "x")
    ),
    "labels-of-one-name-that-differ": Case(
        labelled(label_a_b_conflict1="x", label_a_b_conflict2="y"),
        "",
        "two labels have one name",
        error="no pod could be selected",
        spec=selecting("a.b", "x"),
    ),
    "empty-label": Case(labelled(label_a="x"), "", error="empty label a", spec=selecting("a", "")),
    "name-that-fits-no-pod": Case(
        without(pair(), "kube_pod_labels"), "", "name pattern", error="--pod-pattern", spec=selecting("app", "web")
    ),
    "two-clusters": Case(two_clusters("cluster"), "", error="""--match 'cluster="east"'"""),
    "two-clusters-by-any-label": Case(two_clusters("site"), "", error='site="west"'),
    "two-clusters-without-id": Case(drop_labels(two_clusters("site"), "id", "name"), "", error='site="west"'),
    "one-cluster-of-two": Case(two_clusters("cluster"), "queue", flags=("--match", 'cluster="west"')),
    "two-clusters-with-other-names": Case(
        Cluster(labels={"cluster": "east"}).pods(db=PINNED) + Cluster(labels={"cluster": "west"}).pods(web=PINNED),
        "db web",
        "2 clusters",
    ),
    "match-fits-nothing": Case(pair(), "", error='--match cluster="north"', flags=("--match=cluster=north",)),
    "match-hides-the-limits": Case(
        as_kube_prometheus(pair()),
        "",
        "applies to",
        {NO_LIMIT: "busy hot"},
        "CPU limit",
        flags=("--match=job=kubelet",),
    ),
}


@pytest.fixture(scope="module", params=SERVERS)
def prometheus(request):
    """Each case has a namespace of its name."""

    def move(labels, name):
        return {key: name for key in ("namespace", "exported_namespace") if labels.get(key) == "shop"}

    series = [relabel(case.series, lambda labels, name=name: move(labels, name)) for name, case in CASES.items()]
    with SERVERS[request.param](sum(series, [])) as server:
        yield server


@pytest.mark.parametrize("name", CASES)
def test_a_shape_of_series(prometheus, name):
    case = CASES[name]
    done = prometheus.run("-ojson", *case.flags, namespace=name, **case.spec)
    assert done.returncode == bool(case.error) and case.error in done.stderr, done.stderr
    if case.error and not case.not_evaluated and not case.note:
        assert not done.stdout
        return
    report = json.loads(done.stdout)
    assert reaped(report) == [f"{pod}-0" for pod in case.reaps.split()], report["notes"]
    expected = {reason: [f"{name}/{pod}-0" for pod in pods.split()] for reason, pods in case.not_evaluated.items()}
    assert {group["reason"]: group["pods"] for group in report["notEvaluated"]} == expected
    assert report["podsSelected"] - report["podsEvaluated"] == sum(map(len, expected.values()))
    assert report["complete"] and case.note in "\n".join(report["notes"])


def test_whole_series_need_no_note_about_a_pod(prometheus):
    report = prometheus.report(namespace="plain", checkIntervalSeconds=60)
    assert report["podsSelected"] == report["podsEvaluated"] == 8
    assert not [note for note in report["notes"] if "-0" in note or "coarse" in note]


def test_an_unknown_name_for_the_namespace_label_is_named():
    series = relabel(pair(), lambda _: {"namespace": None, "k8s_namespace_name": "shop"})
    with Server(series) as server:
        done = server.run()
    assert done.returncode == 1 and "k8s_namespace_name" in done.stderr
