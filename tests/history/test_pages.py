"""A long history is read in pages, and the answer does not depend on where they end."""

from datetime import datetime

from series import CALM, USAGE, Cluster, Series, as_kube_prometheus, between, only_when, steady
from server import Server, reaped

HOUR, DAY, STEP = 3600, 86400, 60
HOT = 4 * DAY


def week_of(name, app, hot, unseen=range(0)):
    """A pod that is at its limit during `hot`, and is not scraped during `unseen`."""
    pod = {"namespace": "shop", "pod": name}
    container = pod | {"container": "app"}

    def hot_seconds(at):
        return len(range(hot.start, min(at, hot.stop)))

    series = [
        (USAGE, container, lambda at: 0.01 * at + 0.09 * hot_seconds(at)),
        ("container_cpu_cfs_periods_total", container, lambda at: 10 * at),
        ("container_cpu_cfs_throttled_periods_total", container, lambda at: 10 * hot_seconds(at)),
        ("kube_pod_container_resource_limits", container | {"resource": "cpu"}, lambda _: 0.1),
        ("kube_pod_labels", pod | {"label_app_kubernetes_io_name": app}, lambda _: 1),
    ]
    times = [at for at in range(0, 7 * DAY, STEP) if at not in unseen]
    return [Series(metric, labels, {at: value(at) for at in times}) for metric, labels, value in series]


def test_a_week_is_paged_and_selected_by_labels():
    series = [
        *week_of("web-runaway", "web", range(HOT, HOT + HOUR)),
        *week_of("web-spike", "web", range(HOT, HOT + 480)),
        *week_of("web-unseen", "web", range(HOT, HOT + 1800), unseen=range(HOT + 400, HOT + 1400)),
        *week_of("batch-0", "batch", range(7 * DAY)),
    ]
    with Server(series, max_samples=1000, span=7 * DAY) as server:
        web = {"matchLabels": {"app.kubernetes.io/name": "web"}}
        sweep = ["--sweep-for=5m,2h", "--sweep-threshold=100"]
        found = server.report(*sweep, podSelector=web, forSeconds=600, checkIntervalSeconds=60)
        (reap,) = found["reaps"]
        after = datetime.fromisoformat(reap["time"]).timestamp() - server.start - HOT
        assert reap["pod"] == "web-runaway" and 600 <= after <= 600 + 2 * STEP
        assert found["podsSelected"] == 3 and [cell["reaps"] for cell in found["sweep"]] == [3, 0]
        notes = "\n".join(found["notes"])
        assert "labels in kube_pod_labels" in notes and "gaps of over" in notes and "coarse" not in notes

        done = server.run(podSelector={"matchLabels": {"app": "batch"}}, forSeconds=60)
        assert "too coarse" in done.stdout and "name pattern batch" in done.stdout and "100%" in done.stderr
        assert "--pod-pattern" in server.run(podSelector={"matchLabels": {"tier": "front"}}).stderr


def test_a_window_of_hours_survives_short_pages_and_scrape_times():
    cluster = Cluster(honor_timestamps=False, span=6 * HOUR)
    series = cluster.pods(
        hot=between(HOUR, 3 * HOUR + 300), brief=between(HOUR, 3 * HOUR - 120), busy=steady(0.93), calm=CALM
    )
    # Reaped before an hour without samples, and not again after it.
    series += only_when(cluster.pods(away=steady(1)), lambda at: not 2.5 * HOUR < at < 3.5 * HOUR)
    for limit in None, 200:
        with Server(as_kube_prometheus(series), max_samples=limit, span=6 * HOUR) as server:
            report = server.report(forSeconds=2 * HOUR)
        assert reaped(report) == ["away-0", "hot-0"] and report["podsSelected"] == report["podsEvaluated"] == 5
