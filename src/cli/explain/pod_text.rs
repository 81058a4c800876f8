//! What `explain POD` prints of a pod that an agent measures, and of its reaps.

use super::hints::hints;
use super::suspect;
use crate::cli::output::{self, Diagnoses, figure, sparkline};
use crate::telemetry::PastReap;
use crate::telemetry::state::{PodState, PolicyState, UtilizationState};
use crate::text::span;

fn usage(utilization: &UtilizationState) -> String {
    match (utilization.basis_millicores, utilization.usage_millicores) {
        (None, None) => format!("not measured: {}", utilization.note),
        (None, Some(used)) => format!("{used}m; {}", utilization.note),
        (Some(basis), None) => format!("not known yet; its basis is {basis}m, {}", utilization.note),
        (Some(basis), Some(used)) => format!(
            "{used}m, {} of {basis}m ({}), throttled in {} of periods",
            figure(utilization.usage_percent, "%"),
            utilization.note,
            figure(utilization.throttled_percent, "%")
        ),
    }
}

pub fn present(pod: &PodState, diagnoses: &mut Diagnoses) -> Vec<Vec<String>> {
    let mut paragraphs = vec![vec![
        format!("Pod {}/{} on node {}", pod.namespace, pod.pod, pod.node),
        format!("  Use:     {}", usage(&pod.utilization)),
    ]];
    // A diagnosis shows its own.
    let stack = pod.stack.iter().filter(|_| pod.diagnosis.is_none());
    paragraphs[0].extend(stack.flat_map(|stack| output::stack(stack, "  Stack:   ")));
    let mut policies = Vec::from_iter(&pod.policies);
    policies.sort_by_key(|policy| policy.dry_run);
    let mut has_shown_the_facts = false;
    for policy in policies {
        let mut lines = selected(pod, policy);
        match &policy.diagnosis {
            // Only the verdict depends on the policy.
            Some(diagnosis) if has_shown_the_facts => lines.push(format!("  {}", diagnosis.headline())),
            diagnosis => lines.extend(diagnosis.iter().flat_map(|diagnosis| diagnoses.lines(diagnosis))),
        }
        has_shown_the_facts |= policy.diagnosis.is_some();
        paragraphs.push(lines);
    }
    paragraphs.extend(pod.diagnosis.as_ref().and_then(|it| suspect::commands(&pod.namespace, &pod.pod, it)));
    let passed =
        pod.passed_over.iter().map(|passed| format!("Policy {} does not select it: {}.", passed.policy, passed.why));
    let verdict = match (pod.policies.len(), pod.passed_over.len()) {
        (0, 0) => Some(format!("There is no policy in namespace {}, so it will not be reaped.", pod.namespace)),
        (0, _) => Some("No policy selects it, so it will not be reaped.".into()),
        _ => None,
    };
    paragraphs.push(passed.chain(verdict).collect());
    paragraphs.retain(|lines| !lines.is_empty());
    paragraphs
}

fn selected(pod: &PodState, policy: &PolicyState) -> Vec<String> {
    let or_cpu = policy.threshold_cpu_millicores.map(|millis| format!(" or {millis}m")).unwrap_or_default();
    let (threshold, window) = (format!("{}%{or_cpu}", policy.threshold_percent.round()), span(policy.for_seconds));
    let mode = if policy.dry_run { ", as a dry run" } else { "" };
    let or_suspect = policy.suspect_for_seconds.map(|seconds| format!(" or has been a suspect for {}", span(seconds)));
    let condition = policy.only_if_stuck.then(|| format!(", only if it is stuck{}", or_suspect.unwrap_or_default()));
    let condition = condition.unwrap_or_default();
    let mut lines = vec![format!(
        "Policy {} selects it: {} at {threshold} for {window}{condition}{mode}.",
        policy.policy, policy.action
    )];
    if policy.container.is_some() || policy.utilization != pod.utilization {
        let container = policy.container.as_ref().map(|name| format!("container {name}: ")).unwrap_or_default();
        lines.push(format!("  Use:     {container}{}", usage(&policy.utilization)));
    }
    if policy.plot.iter().any(Option::is_some) {
        let full = policy.hot_percent().round().max(100.0);
        lines.push(format!(
            "  Window:  {}  the last {}, from 0 to {full}%",
            sparkline(&policy.plot, 1, full),
            span(policy.plot_seconds)
        ));
    }
    let over = format!("over the threshold for {}", span(policy.over_seconds));
    let consequence = match (&policy.would_hold, policy.dry_run) {
        (Some(_), _) => "violates the policy",
        (None, true) => "is reported by this dry run",
        (None, false) if policy.only_if_stuck => "is reaped, provided that it is stuck,",
        (None, false) => "is reaped",
    };
    let verdict = match (&policy.hold, policy.seconds_left) {
        (Some(hold), _) if policy.over_seconds == 0.0 => {
            format!("held ({}): {}", hold.reason, hold.detail.trim_end_matches('.'))
        }
        (Some(hold), _) => format!("{over}, but held ({}): {}", hold.reason, hold.detail.trim_end_matches('.')),
        _ if policy.violating => format!("{over}, and being checked against the guards now"),
        (None, Some(left)) => format!("{over}; if that lasts it {consequence} in {}", span(left)),
        _ if policy.utilization.unknown.is_some() && policy.utilization.usage_millicores.is_some() => {
            "this use does not count, so it is not reaped for it".into()
        }
        _ if policy.utilization.unknown.is_some() => "what is not measured is never reaped".into(),
        (None, None) => format!("under the threshold; it {consequence} only after {window} at {threshold} or more"),
    };
    lines.push(format!("  State:   {verdict}."));
    lines.extend(
        policy.would_hold.iter().map(|hold| format!("  Guard:   it would be held ({}): {}.", hold.reason, hold.detail)),
    );
    lines.extend(policy.hold.iter().chain(&policy.would_hold).map(|hold| format!("  Advice:  {}", hold.advice)));
    lines.extend(hints(pod, policy).into_iter().map(|hint| format!("  Hint:    {hint}")));
    lines
}

pub fn past_reap(
    PastReap { namespace, policy, reap }: &PastReap,
    living: &[PodState],
    diagnoses: &mut Diagnoses,
) -> Vec<String> {
    let namesake = living.iter().any(|pod| pod.namespace == *namespace && pod.uid != reap.uid);
    let subject = if namesake { "An earlier pod of this name".into() } else { format!("Pod {namespace}/{}", reap.pod) };
    let verb = if reap.is_dry_run() { "would have been reaped in a dry run" } else { "was reaped" };
    let heading =
        format!("{subject} {verb} at {} by policy {policy} ({}) on node {}.", reap.time, reap.action, reap.node);
    [heading].into_iter().chain(diagnoses.with_evidence(&reap.evidence)).collect()
}
