"""The Grafana dashboards, built through Grafana's own model."""

import json
from collections.abc import Iterator

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
AGENTS = 'job="cpu-reaper", cluster="$cluster"'
NAMESPACES = f'{AGENTS}, namespace=~"$namespace"'
NAMESPACE = f'{AGENTS}, namespace="$namespace"'
POD = f'{NAMESPACE}, pod="$pod"'
POD_LINK = (
    "/d/cpu-reaper-pod?${datasource:queryparam}&${cluster:queryparam}"
    "&var-namespace=${__data.fields.namespace}&var-pod=${__data.fields.pod}"
)


def query(expression: str, name: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expression).ref_id(name)


def rate(metric: str, matchers: str) -> str:
    return f"rate({metric}{{{matchers}}}[$__rate_interval])"


def figure(title: str, description: str, expression: str) -> stat.Panel:
    panel = stat.Panel().title(title).description(description).datasource(SOURCE).unit("short").decimals(0)
    return panel.with_target(query(expression, "A").instant()).span(6).height(4)


def graph(title: str, description: str, unit: str, lines: dict[str, str], span: int = 12) -> timeseries.Panel:
    """`lines` maps legends to queries."""
    panel = timeseries.Panel().title(title).description(description).datasource(SOURCE).unit(unit).min(0)
    for name, (legend, expression) in zip("ABCDE", lines.items(), strict=False):
        panel.with_target(query(expression, name).range().legend_format(legend))
    return panel.fill_opacity(10).span(span).height(8)


def pods(title: str, description: str, unit: str, expression: str, value: str) -> table.Panel:
    columns = ["namespace", "workload", "pod", "policy", "reason", "what", "location", "Value"]
    tidy: dict[str, object] = {"excludeByName": {"Time": True}, "renameByName": {"Value": value}}
    tidy["indexByName"] = {name: index for index, name in enumerate(columns)}
    order: dict[str, object] = {"sort": [{"field": value, "desc": True}]}
    link = model.DynamicConfigValue(id_val="links", value=[{"title": "Show this pod", "url": POD_LINK}])
    return (
        table.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .unit(unit)
        .with_target(query(expression, "A").instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=tidy))
        .with_transformation(model.DataTransformerConfig(id_val="sortBy", options=order))
        .override_by_name("pod", [link])
        .span(12)
        .height(9)
    )


def incidents() -> table.Panel:
    """Which workloads need their owners, and for which line."""

    def pods_that(what: str, series: str) -> str:
        return f'label_replace(count by (namespace, workload, location) ({series}), "what", "{what}", "", "")'

    def in_range(metric: str, more: str = "") -> str:
        return f"max_over_time(cpu_reaper_{metric}_timestamp_seconds{{{NAMESPACES}{more}}}[$__range])"

    kinds = {
        "reaped": in_range("reap", ', dry_run="false"'),
        "would have been reaped": in_range("reap", ', dry_run="true"'),
        "stuck and held": f"cpu_reaper_stuck_held{{{NAMESPACES}}}",
        "suspect": f'cpu_reaper_suspect_held{{{NAMESPACES}, reason!~"ignored|spared|suspended"}}',
        "restarted while hot": in_range("restart"),
    }
    description = "Reaps and restarts in the time shown, and the pods that are stuck or suspects now."
    expression = " or ".join(pods_that(what, series) for what, series in kinds.items())
    return pods("Workloads that need their owner", description, "short", expression, "pods").span(24)


def variable(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label)
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def page(name: str) -> dashboard.Dashboard:
    return (
        dashboard.Dashboard(f"Kubernetes / CPU Reaper / {name}")
        .uid(f"cpu-reaper-{name.lower()}")
        .tags(["kubernetes", "cpu-reaper"])
        .timezone("utc")
        .refresh("30s")
        .time("now-1h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("cluster", 'cpu_reaper_build_info{job="cpu-reaper"}'))
    )


def fleet() -> dashboard.Dashboard:
    def reaps(result: str) -> str:
        return f'round(sum(increase(cpu_reaper_reaps_total{{{NAMESPACES}, result="{result}"}}[$__range])))'

    def count(metric: str, matchers: str) -> str:
        return f"count({metric}{{{matchers}}}) or 0 * count(cpu_reaper_build_info{{{AGENTS}}})"

    namespace = variable("namespace", f"cpu_reaper_pod_cpu_usage_seconds_total{{{AGENTS}}}")
    filled = f"max by (namespace, pod, policy) (cpu_reaper_pod_window_filled_ratio{{{NAMESPACES}}})"
    held = f"cpu_reaper_held{{{NAMESPACES}}}"
    results = f"sum by (action, result) (increase(cpu_reaper_reaps_total{{{NAMESPACES}}}[$__rate_interval]))"
    age = f"max by (node) (cpu_reaper_sample_age_seconds{{{AGENTS}}})"
    failures = f"sum by (source) ({rate('cpu_reaper_source_errors_total', AGENTS)})"
    cpu = f"max by (node) ({rate('process_cpu_seconds_total', AGENTS)})"
    memory = f"max by (node) (process_resident_memory_bytes{{{AGENTS}}})"
    board = page("Fleet").with_variable(namespace.multi(True).include_all(True).all_value(".+"))
    for panel in [
        incidents(),
        figure("Reaped", "Pods removed in the time shown.", reaps("done")),
        figure("Would have been reaped", "By dry runs, in the time shown.", reaps("dry_run")),
        figure("Unmeasured pods", "A runaway among these is missed.", count("cpu_reaper_pod_unmeasured", NAMESPACES)),
        figure("Agents up", "Agents that answered their last scrape.", f"sum(up{{{AGENTS}}})"),
        pods("Nearest to being reaped", "How much of forSeconds has been hot.", "percentunit", f"topk(20, {filled})",
             "window filled"),
        pods("Held now", "Pods that violate a policy, and the guard that holds them.", "bool",
             f"max by (namespace, pod, policy, reason) ({held})", "held"),
        graph("Reaps", "Requests to remove a pod, by action and result.", "short", {"{{action}} {{result}}": results}),
        graph("Holds by reason", "Pods held at each moment.", "short", {"{{reason}}": f"count by (reason) ({held})"}),
    ]:  # fmt: skip
        board.with_panel(panel)
    board.with_row(dashboard.Row("Agent health"))
    for title, description, unit, lines in [
        (
            "Age of the last sample",
            "Above the sample interval, an agent is late.",
            "s",
            {"{{node}}": f"topk(10, {age})"},
        ),
        ("API failures", "Failed lists, watches and writes.", "ops", {"{{source}}": failures}),
        ("Agent CPU", "In cores, for the ten busiest.", "short", {"{{node}}": f"topk(10, {cpu})"}),
        ("Agent memory", "Resident, for the ten largest.", "bytes", {"{{node}}": f"topk(10, {memory})"}),
    ]:
        board.with_panel(graph(title, description, unit, lines, span=6))
    return board


def pod() -> dashboard.Dashboard:
    def by_container(metric: str) -> str:
        return f"sum by (container) ({rate(f'cpu_reaper_container_cpu_{metric}_total', POD)})"

    basis = f"max(cpu_reaper_pod_cpu_basis_cores{{{POD}}})"
    over = f"max by (policy) (cpu_reaper_pod_over_threshold_seconds{{{POD}}})"
    ratio = f"max by (policy) (cpu_reaper_policy_threshold_ratio{{{NAMESPACE}}}) and on (policy) {over}"
    use = {
        "use": f"sum({rate('cpu_reaper_pod_cpu_usage_seconds_total', POD)})",
        "basis": basis,
        "threshold of {{policy}}": f"({ratio}) * on () group_left () {basis}",
    }
    containers = {
        "{{container}}": by_container("usage_seconds"),
        "basis of {{container}}": f"max by (container) (cpu_reaper_container_cpu_basis_cores{{{POD}}})",
    }
    throttled = {"{{container}}": f"{by_container('throttled_periods')} / {by_container('periods')}"}
    held = {"{{reason}} ({{policy}})": f"max by (policy, reason) (cpu_reaper_held{{{POD}}})"}
    diagnosis = {"{{diagnosis}}": f"max by (diagnosis) (cpu_reaper_pod_diagnosis{{{POD}}})"}
    # No series outlives its pod, so a reap is tied to it by its node, its policy and its being hot.
    reaped = (
        f'increase(cpu_reaper_reaps_total{{{NAMESPACE}, result=~"done|dry_run"}}[$__rate_interval]) > 0'
        f" and on (node, policy) max_over_time(cpu_reaper_pod_window_filled_ratio{{{POD}}}[$__rate_interval])"
    )
    board = (
        page("Pod")
        .with_variable(variable("namespace", f"cpu_reaper_pod_cpu_usage_seconds_total{{{AGENTS}}}"))
        .with_variable(variable("pod", f"cpu_reaper_pod_cpu_usage_seconds_total{{{NAMESPACE}}}"))
        .annotation(
            dashboard.AnnotationQuery()
            .name("Reaps on its node while it was hot")
            .datasource(SOURCE)
            .icon_color("red")
            .expr(reaped)
        )
    )
    for panel in [
        graph("Use against basis and threshold", "In cores.", "short", use, span=16),
        graph(
            "Diagnosis", "Whether it was stuck, a suspect or working, while it stayed hot.", "bool", diagnosis, span=8
        ),
        graph("Use by container", "In cores.", "short", containers),
        graph("Throttling", "The share of quota periods that were throttled.", "percentunit", throttled),
        graph("Time over the threshold", "At forSeconds, the pod violates.", "s", {"{{policy}}": over}),
        graph("Holds", "The guards that held the pod while it violated.", "bool", held),
    ]:
        board.with_panel(panel)
    return board


def files() -> Iterator[tuple[str, str]]:
    for board in fleet(), pod():
        document = json.loads(JSONEncoder().encode(board.build()))
        for number, panel in enumerate(document["panels"], 1):
            panel["id"] = number
            # The builder leaves unset options as null, which the model itself does not read.
            if panel.get("options", {}) is None:
                del panel["options"]
        for entry in document["templating"]["list"]:
            # Grafana 10 tells variables apart by their id, and the builder gives them all the same one.
            entry["id"] = entry["name"]
        for annotation in document["annotations"].get("list", []):
            # Options of the Prometheus data source, which the dashboard model leaves open.
            annotation.update(enable=True, titleFormat="{{result}}", textFormat="{{policy}}")
        yield f"{document['uid']}.json", json.dumps(document, indent=2, sort_keys=True) + "\n"
