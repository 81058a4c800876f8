//! The `/metrics` page. It is made from the present state, so a series leaves with its pod.

use std::collections::BTreeSet;

use super::board::{AgentState, LoopStats, Sampling, Snapshot};
use super::exposition::{Page, Value, labels};
use super::process;
use crate::detect::report::{ContainerReport, PodReport, PolicyReport, Report};
use crate::model::decision::ReapResult;
use crate::model::policy::PolicyId;

/// With no snapshot, as when the sampler is stuck, the rest is still shown.
pub fn render<S: Sampling>(state: &AgentState<S>, snapshot: Option<&Snapshot>, capacity: usize) -> String {
    let mut page = Page::new(capacity);
    if let Some(Snapshot { report, stats }) = snapshot {
        state.tend_tallies(report);
        pods(&mut page, report);
        policies(&mut page, report);
        beats(&mut page, stats);
    }
    decisions(&mut page, state);
    agent(&mut page, state);
    process::render(&mut page);
    page.text
}

fn pods(page: &mut Page, report: &Report) {
    let named = |report: &PodReport| labels(&[("namespace", &report.pod.namespace), ("pod", &report.pod.name)]);
    let mut pods: Vec<(String, &PodReport)> = report.pods.iter().map(|report| (named(report), report)).collect();
    // For a moment a pod and its successor can share a name, and a series must not be there twice.
    pods.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| b.1.pod.created.cmp(&a.1.pod.created)));
    pods.dedup_by(|a, b| a.0 == b.0);

    let mut per_pod = |name, help, value: fn(&PodReport) -> Option<Value>| {
        page.family(name, help);
        for (pod, report) in &pods {
            value(report).into_iter().for_each(|value| page.series(&[pod], value));
        }
    };
    per_pod("cpu_reaper_pod_cpu_usage_seconds_total", "CPU time that the pod has used.", |pod| {
        pod.totals.used_nanos.map(Value::nanos)
    });
    per_pod(
        "cpu_reaper_pod_cpu_utilization_ratio",
        "Use in the last sample; 1 is the basis. Absent when unknown.",
        |pod| Some(pod.level.ok()?.ratio()?.into()),
    );
    per_pod("cpu_reaper_pod_cpu_throttled_ratio", "Share of the last sample's periods that were throttled.", |pod| {
        Some(pod.level.ok()?.throttled?.into())
    });
    per_pod(
        "cpu_reaper_pod_cpu_pressure_seconds_total",
        "Time in which some task of the pod waited for a CPU.",
        |pod| Some(Value::nanos(pod.totals.pressure_micros?.saturating_mul(1000))),
    );
    page.family("cpu_reaper_pod_cpu_basis_cores", "What the pod's use is held against, and where that came from.");
    for (pod, level) in pods.iter().filter_map(|(pod, report)| Some((pod, report.level.ok()?))) {
        page.series(&[pod, &labels(&[("source", level.source.name())])], level.basis.cores());
    }
    page.family("cpu_reaper_pod_unmeasured", "1 for a running pod whose use the agent cannot get.");
    for (pod, report) in &pods {
        let levels = [&report.level].into_iter().chain(report.policies.iter().map(|judged| &judged.level));
        if let Some(fault) = levels.filter_map(|level| level.err()).find(|unknown| unknown.is_fault()) {
            page.series(&[pod, &labels(&[("reason", fault.name())])], true);
        }
    }
    containers(page, &pods);
    windows(page, &pods);
}

fn containers(page: &mut Page, pods: &[(String, &PodReport)]) {
    let mut rows = Vec::with_capacity(pods.len());
    for (pod, report) in pods {
        let name = |container: &ContainerReport| labels(&[("container", &report.pod.containers[container.index].name)]);
        rows.extend(report.containers.iter().map(|container| (pod, name(container), container)));
    }
    let mut each = |name, help, value: fn(&ContainerReport) -> Option<Value>| {
        page.family(name, help);
        for (pod, container, report) in &rows {
            value(report).into_iter().for_each(|value| page.series(&[pod, container], value));
        }
    };
    each("cpu_reaper_container_cpu_usage_seconds_total", "CPU time that the container has used.", |container| {
        Some(Value::nanos(container.reading.used_nanos))
    });
    each(
        "cpu_reaper_container_cpu_basis_cores",
        "The container's quota, else its limit, else its request.",
        |container| Some(container.basis?.0.cores().into()),
    );
    each("cpu_reaper_container_cpu_periods_total", "Quota periods in which the container ran.", |container| {
        container.reading.quota.map(|_| container.reading.periods.into())
    });
    each("cpu_reaper_container_cpu_throttled_periods_total", "Quota periods in which it was throttled.", |container| {
        container.reading.quota.map(|_| container.reading.throttled_periods.into())
    });
    each("cpu_reaper_container_cpu_throttled_seconds_total", "Time for which it was throttled.", |container| {
        container.reading.quota.map(|_| Value::nanos(container.reading.throttled_nanos))
    });
}

fn windows(page: &mut Page, pods: &[(String, &PodReport)]) {
    let mut rows = Vec::with_capacity(pods.len());
    for (pod, report) in pods {
        rows.extend(report.policies.iter().map(|judged| (pod, labels(&[("policy", &judged.policy.id.name)]), judged)));
    }
    let mut each = |name, help, value: fn(&PolicyReport) -> Option<f64>| {
        page.family(name, help);
        for (pod, policy, report) in &rows {
            value(report).into_iter().for_each(|value| page.series(&[pod, policy], value));
        }
    };
    each("cpu_reaper_pod_over_threshold_seconds", "How long the pod has been over the policy's threshold.", |judged| {
        Some(judged.over_seconds)
    });
    each(
        "cpu_reaper_pod_window_filled_ratio",
        "How much of forSeconds has been hot. Absent while none has.",
        |judged| (judged.over_seconds > 0.0).then(|| (judged.over_seconds / judged.for_seconds).min(1.0)),
    );
}

fn policy_labels(id: &PolicyId) -> String {
    labels(&[("namespace", &id.namespace), ("policy", &id.name)])
}

fn policies(page: &mut Page, report: &Report) {
    page.family("cpu_reaper_policy_valid", "Whether the policy is valid, for namespaces with a pod on this node.");
    for (id, policy) in &report.policies {
        page.series(&[&policy_labels(id)], policy.is_ok());
    }
    page.family("cpu_reaper_policy_threshold_ratio", "The policy's threshold; 1 is the basis.");
    for policy in report.policies.iter().filter_map(|(_, policy)| policy.as_ref().ok()) {
        page.series(&[&policy_labels(&policy.id)], policy.spec.threshold_percent as f64 / 100.0);
    }
}

fn beats(page: &mut Page, stats: &LoopStats) {
    page.histogram("cpu_reaper_sample_duration_seconds", "Time to read and judge every pod once.", &stats.duration);
    page.histogram("cpu_reaper_sample_lateness_seconds", "How long after its beat a sample began.", &stats.lateness);
    page.family("cpu_reaper_samples_skipped_total", "Beats that were left out after a delay.")
        .series(&[], stats.skipped);
    page.family("cpu_reaper_sample_errors_total", "Reads of a cgroup that failed.").series(&[], stats.read_errors);
    page.family("cpu_reaper_cgroup_walks_total", "Searches of the whole cgroup tree.").series(&[], stats.full_walks);
}

fn decisions<S>(page: &mut Page, state: &AgentState<S>) {
    let reap_counts = state.reap_counts.borrow();
    page.family("cpu_reaper_reaps_total", "Requests to remove a pod, by what came of them.");
    for ((id, action), tally) in reap_counts.iter() {
        let policy = policy_labels(id);
        for (result, count) in ReapResult::ALL.into_iter().zip(tally.results) {
            page.series(&[&policy, &labels(&[("action", action.name()), ("result", result.name())])], count);
        }
    }
    page.family("cpu_reaper_replacements_reaped_total", "Reaps of pods that had themselves replaced a reaped one.");
    for ((id, action), tally) in reap_counts.iter() {
        page.series(&[&policy_labels(id), &labels(&[("action", action.name())])], tally.replacements);
    }
    page.family("cpu_reaper_held", "1 for a pod that violates a policy and is left alone.");
    let queue = state.queue.borrow();
    let held = queue.holds().map(|(candidate, hold)| {
        let (pod, policy) = (&candidate.pod, &candidate.policy.id.name);
        labels(&[("namespace", &pod.namespace), ("pod", &pod.name), ("policy", policy), ("reason", hold.reason.name())])
    });
    for labels in held.collect::<BTreeSet<_>>() {
        page.series(&[&labels], true);
    }
    page.family("cpu_reaper_holds_total", "Holds that have begun.");
    for (reason, count) in state.holds_begun.borrow().iter() {
        page.series(&[&labels(&[("reason", reason)])], *count);
    }
}

fn agent<S: Sampling>(page: &mut Page, state: &AgentState<S>) {
    let dry_run = if state.dry_run { "true" } else { "false" };
    let info =
        labels(&[("version", env!("CARGO_PKG_VERSION")), ("cgroup", state.cgroup_version), ("dry_run", dry_run)]);
    page.family("cpu_reaper_build_info", "The agent's version and mode.").series(&[&info], true);
    page.family("cpu_reaper_sample_interval_seconds", "The time between beats.")
        .series(&[], state.interval.as_secs_f64());
    page.family("cpu_reaper_sample_age_seconds", "The time since the last sample.")
        .series(&[], state.since_last_sample().as_secs_f64());
    let sources = state.feed.sources.borrow();
    page.family("cpu_reaper_source_up", "Whether the agent's last use of this source went well.");
    for (name, source) in sources.iter() {
        page.series(&[&labels(&[("source", name)])], source.synced && source.fault.is_none());
    }
    page.family("cpu_reaper_source_errors_total", "Failed uses of this source.");
    for (name, source) in sources.iter() {
        page.series(&[&labels(&[("source", name)])], source.errors);
    }
}
