//! The series of `/metrics`. They are collected from the current state, so a series leaves with its pod.

use std::io::{self, Write};

use super::current::{CurrentState, InspectorHealth, LoopStats, Snapshot};
use super::families::Families;
use super::policies::policy_scopes;
use super::{decision_metrics, log_queue};
use crate::detect::report::{ContainerReport, NodeReport, PodReport, PolicyReport};
use crate::model::policy::PolicyId;
use crate::model::units::seconds;

type Label<'a> = (&'static str, &'a str);

/// With no snapshot, as when the sampler is stuck, the rest is still shown.
pub fn write(state: &CurrentState, out: &mut dyn Write) -> io::Result<()> {
    let mut page = Families::new(out);
    if let Some(Snapshot { report, stats, inspector }) = &state.snapshot {
        let mut reports: Vec<&PodReport> = report.pods.iter().collect();
        // For a moment a pod and its successor can share a name, and a series must not be there twice.
        reports.sort_unstable_by(|a, b| pod_labels(a).cmp(&pod_labels(b)).then(b.pod.created.cmp(&a.pod.created)));
        reports.dedup_by(|a, b| pod_labels(a) == pod_labels(b));
        pods(&mut page, &reports);
        containers(&mut page, &reports);
        windows(&mut page, &reports);
        readable_pods(&mut page, &reports);
        policies(&mut page, report, state.info.dry_run);
        sampling(&mut page, stats);
        inspector_health(&mut page, inspector);
    }
    decision_metrics::collect(&mut page, state);
    agent(&mut page, state);
    #[cfg(target_os = "linux")]
    super::process::collect(&mut page);
    page.finish()
}

fn pod_labels(report: &PodReport) -> [Label<'_>; 2] {
    [("namespace", &report.pod.namespace), ("pod", &report.pod.name)]
}

/// An empty `namespace` is written out, so that Prometheus does not put the agent's own in its place.
fn policy_labels<'a>(namespace: &'a str, id: &'a PolicyId) -> [Label<'a>; 2] {
    [("namespace", namespace), ("policy", &id.name)]
}

fn with<'a>([first, second]: [Label<'a>; 2], third: Label<'a>) -> [Label<'a>; 3] {
    [first, second, third]
}

fn pods(page: &mut Families, pods: &[&PodReport]) {
    let mut each = |name, help, value: fn(&PodReport) -> Option<f64>| {
        let mut family = page.family(name, help);
        for pod in pods {
            value(pod).into_iter().for_each(|value| family.series(&pod_labels(pod), value));
        }
    };
    each("cpu_reaper_pod_cpu_usage_seconds_total", "CPU time that the pod has used.", |pod| {
        pod.totals.used_nanos.map(seconds)
    });
    each(
        "cpu_reaper_pod_cpu_utilization_ratio",
        "Use in the last one to five samples; 1 is the basis. Absent when unknown.",
        |pod| pod.utilization.ok()?.ratio(),
    );
    each("cpu_reaper_pod_cpu_throttled_ratio", "Share of the latest periods that were throttled.", |pod| {
        pod.utilization.ok()?.throttled
    });
    each("cpu_reaper_pod_cpu_pressure_seconds_total", "Time in which some task of the pod waited for a CPU.", |pod| {
        Some(pod.totals.pressure_micros? as f64 / 1e6)
    });
    let mut family =
        page.family("cpu_reaper_pod_cpu_basis_cores", "What the pod's use is compared with, and where that came from.");
    for (pod, utilization) in pods.iter().filter_map(|pod| Some((pod, pod.utilization.ok()?))) {
        family.series(&with(pod_labels(pod), ("source", utilization.source.name())), utilization.basis.cores());
    }
    let mut family = page.family("cpu_reaper_pod_diagnosis", "1 for a pod that stays hot: stuck, working or unknown.");
    for (pod, diagnosis) in pods.iter().filter_map(|pod| Some((pod, pod.diagnosis()?))) {
        let [namespace, pod] = pod_labels(pod);
        let sign = ("sign", diagnosis.sign.as_deref().unwrap_or_default());
        family.series(&[namespace, pod, ("diagnosis", diagnosis.verdict.name()), sign], 1);
    }
    let mut family = page.family("cpu_reaper_pod_unmeasured", "1 for a running pod whose use the agent cannot get.");
    for pod in pods {
        let utilizations = [&pod.utilization].into_iter().chain(pod.policies.iter().map(|policy| &policy.utilization));
        if let Some(fault) = utilizations.filter_map(|utilization| utilization.err()).find(|unknown| unknown.is_fault())
        {
            family.series(&with(pod_labels(pod), ("reason", fault.name())), 1);
        }
    }
}

fn containers(page: &mut Families, pods: &[&PodReport]) {
    let mut each = |name, help, value: fn(&ContainerReport) -> Option<f64>| {
        let mut family = page.family(name, help);
        for pod in pods {
            for container in &pod.containers {
                let labels = with(pod_labels(pod), ("container", &pod.pod.containers[container.index].name));
                value(container).into_iter().for_each(|value| family.series(&labels, value));
            }
        }
    };
    each("cpu_reaper_container_cpu_usage_seconds_total", "CPU time that the container has used.", |container| {
        Some(seconds(container.reading.used_nanos))
    });
    each(
        "cpu_reaper_container_cpu_basis_cores",
        "The container's quota, else its limit, else its request.",
        |container| Some(container.basis?.0.cores()),
    );
    each("cpu_reaper_container_cpu_periods_total", "Quota periods in which the container ran.", |container| {
        container.reading.quota.map(|_| container.reading.periods as f64)
    });
    each("cpu_reaper_container_cpu_throttled_periods_total", "Quota periods in which it was throttled.", |container| {
        container.reading.quota.map(|_| container.reading.throttled_periods as f64)
    });
    each("cpu_reaper_container_cpu_throttled_seconds_total", "Time for which it was throttled.", |container| {
        container.reading.quota.map(|_| seconds(container.reading.throttled_nanos))
    });
}

fn windows(page: &mut Families, pods: &[&PodReport]) {
    let mut each = |name, help, value: fn(&PolicyReport) -> Option<f64>| {
        let mut family = page.family(name, help);
        for pod in pods {
            for window in &pod.policies {
                let labels = with(pod_labels(pod), ("policy", &window.policy.id.name));
                value(window).into_iter().for_each(|value| family.series(&labels, value));
            }
        }
    };
    each("cpu_reaper_pod_over_threshold_seconds", "How long the pod has been over the policy's threshold.", |window| {
        Some(window.over_seconds)
    });
    each(
        "cpu_reaper_pod_window_filled_ratio",
        "How much of forSeconds has been hot. Absent while none has.",
        |window| (window.over_seconds > 0.0).then(|| (window.over_seconds / window.for_seconds).min(1.0)),
    );
}

fn readable_pods(page: &mut Families, pods: &[&PodReport]) {
    // The agent can always see itself, and reads nothing of a calm pod on the node's network.
    let needs_diagnosis = |report: &&&PodReport| {
        !report.pod.is_agent
            && !report.pod.host_network
            && report.policies.iter().any(|window| window.policy.spec.is_only_if_stuck())
    };
    let mut family = page.family(
        "cpu_reaper_diagnosis_pods",
        "Pods under an onlyIfStuck policy, by whether /proc shows their processes.",
    );
    for readable in [true, false] {
        let count = pods.iter().filter(needs_diagnosis).filter(|pod| pod.is_readable == Some(readable)).count();
        family.series(&[("readable", decision_metrics::flag(readable))], count as f64);
    }
}

fn policies(page: &mut Families, report: &NodeReport, dry_run: bool) {
    let mut family =
        page.family("cpu_reaper_policy_valid", "Whether the policy is valid, for namespaces with a pod on this node.");
    for (id, policy) in &report.policies {
        family.series(&policy_labels(&id.namespace, id), policy.is_ok());
    }
    let scopes = policy_scopes(report);
    let mut family = page.family("cpu_reaper_policy_threshold_ratio", "The policy's threshold; 1 is the basis.");
    for (namespace, policy) in &scopes {
        family.series(&policy_labels(namespace, &policy.id), policy.spec.threshold_percent.ratio());
    }
    let mut family = page.family("cpu_reaper_policy_dry_run", "1 if the policy or this agent is set to a dry run.");
    for (namespace, policy) in &scopes {
        family.series(&policy_labels(namespace, &policy.id), dry_run || policy.spec.dry_run);
    }
}

fn sampling(page: &mut Families, stats: &LoopStats) {
    page.collect(&stats.duration);
    page.collect(&stats.lateness);
    for (name, help, count) in [
        ("cpu_reaper_samples_skipped_total", "Samples that were left out after a delay.", stats.skipped),
        ("cpu_reaper_sample_errors_total", "Reads of a cgroup that failed.", stats.read_errors),
        ("cpu_reaper_cgroup_walks_total", "Searches of the whole cgroup tree.", stats.full_walks),
    ] {
        page.family(name, help).series(&[], count as f64);
    }
}

fn inspector_health(page: &mut Families, health: &InspectorHealth) {
    let (is_up, status) = match health {
        InspectorHealth::Off => (None, None),
        InspectorHealth::Down => (Some(false), None),
        InspectorHealth::Up(status) => (Some(true), Some(status)),
    };
    let mut family =
        page.family("cpu_reaper_inspector_up", "Whether the inspector answers. Absent if it is turned off.");
    is_up.into_iter().for_each(|is_up| family.series(&[], is_up));
    let mut family = page.family("cpu_reaper_inspector_start_time_seconds", "When the inspector started.");
    status.into_iter().for_each(|status| family.series(&[], status.start_seconds as f64));
    let mut family =
        page.family("cpu_reaper_inspector_refused", "1 if the node's kernel refuses the inspector this feature.");
    if let Some(status) = status {
        family.series(&[("feature", "sampling")], status.sampling_refusal.is_some());
        family.series(&[("feature", "tracing")], status.tracing_refusal.is_some());
    }
}

fn agent(page: &mut Families, CurrentState { info, sources, since_last_sample, paused, .. }: &CurrentState) {
    let dry_run = decision_metrics::flag(info.dry_run);
    page.family("cpu_reaper_build_info", "The agent's version and mode.")
        .series(&[("version", env!("CARGO_PKG_VERSION")), ("cgroup", info.cgroup_version), ("dry_run", dry_run)], 1);
    page.family("cpu_reaper_paused", "1 while the pause switch stops all reaping.").series(&[], *paused);
    page.family("cpu_reaper_sample_interval_seconds", "The time between samples.")
        .series(&[], info.interval.as_secs_f64());
    page.family("cpu_reaper_sample_age_seconds", "The time since the last sample.")
        .series(&[], since_last_sample.as_secs_f64());
    page.family("cpu_reaper_log_lines_dropped_total", "Log lines that were lost because the log was not read in time.")
        .series(&[], log_queue::dropped_lines() as f64);
    let mut family = page.family("cpu_reaper_source_up", "Whether the agent's last use of this source went well.");
    for (name, source) in sources {
        family.series(&[("source", name)], source.synced && source.fault.is_none());
    }
    let mut family = page.family("cpu_reaper_source_errors_total", "Failed uses of this source.");
    for (name, source) in sources {
        family.series(&[("source", name)], source.errors as f64);
    }
}
