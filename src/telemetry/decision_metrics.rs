//! The series that tell of reaps and holds. Their `namespace` is the pod's, also under a cluster-wide policy.

use std::collections::{BTreeMap, BTreeSet};

use super::current::{CurrentState, Held};
use super::families::Families;
use super::history::DecisionHistory;
use super::recent_reaps::RecentReap;
use crate::api::diagnosis::Verdict;
use crate::api::spec::Action;
use crate::model::decision::ReapResult;
use crate::model::hold::Reason;
use crate::model::pod::Workload;

pub fn collect(page: &mut Families, state: &CurrentState) {
    reaps(page, &state.history);
    restarts(page, &state.history);
    holds(page, state);
    let stuck = ("cpu_reaper_stuck_held", "1 for a stuck pod that a guard keeps from being reaped.");
    held_with_verdict(page, state, Verdict::Stuck, stuck);
    held_with_verdict(
        page,
        state,
        Verdict::Suspect,
        ("cpu_reaper_suspect_held", "1 for a suspect that is left alone."),
    );
}

pub fn flag(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

fn reaps(page: &mut Families, history: &DecisionHistory) {
    let counters = history.counts.iter().map(|((namespace, policy, action), counts)| {
        ([("namespace", namespace.as_str()), ("policy", policy), ("action", action.name())], counts)
    });
    let mut family = page.family("cpu_reaper_reaps_total", "Requests to remove a pod, by what came of them.");
    for ([namespace, policy, action], counts) in counters.clone() {
        for (result, count) in ReapResult::ALL.into_iter().zip(counts.results) {
            family.series(&[namespace, policy, action, ("result", result.name())], count as f64);
        }
    }
    let mut family =
        page.family("cpu_reaper_replacements_reaped_total", "Reaps of pods that had themselves replaced a reaped one.");
    for (labels, counts) in counters {
        family.series(&labels, counts.replacements as f64);
    }
    let mut family =
        page.family("cpu_reaper_swaps_undone_total", "Swaps in which the old pod went back to its ReplicaSet.");
    for ((namespace, policy, _), counts) in history.counts.iter().filter(|((.., action), _)| *action == Action::Replace)
    {
        family.series(&[("namespace", namespace), ("policy", policy)], counts.undone_swaps as f64);
    }
    let mut family = page.family("cpu_reaper_reap_timestamp_seconds", "The time of each reap of the last ten minutes.");
    for reap in history.recent.iter() {
        let labels = [
            ("namespace", reap.namespace.as_str()),
            ("workload", &reap.workload),
            ("pod", &reap.pod),
            ("uid", &reap.uid),
            ("policy", &reap.policy),
            ("diagnosis", reap.diagnosis.name()),
            ("sign", &reap.sign),
            ("location", &reap.location),
            ("dry_run", flag(reap.dry_run)),
        ];
        family.series(&labels, reap.at.wall.as_second() as f64);
    }
}

fn restarts(page: &mut Families, history: &DecisionHistory) {
    let help = "The time at which each pod last restarted while hot, in the last ten minutes.";
    let mut family = page.family("cpu_reaper_restart_timestamp_seconds", help);
    // A StatefulSet's pod has the name of the one that it replaces.
    let by_name = BTreeMap::from_iter(history.recent_restarts.iter().map(|it| ((&it.namespace, &it.pod), it)));
    for RecentReap { namespace, workload, pod, location, at, .. } in by_name.into_values() {
        let labels = [("namespace", &**namespace), ("workload", workload), ("pod", pod), ("location", location)];
        family.series(&labels, at.wall.as_second() as f64);
    }
}

fn holds(page: &mut Families, CurrentState { history, held, .. }: &CurrentState) {
    let mut family = page.family("cpu_reaper_held", "1 for a pod that violates a policy and is left alone.");
    let held =
        held.values().map(|held| (&held.pod.namespace, &held.pod.name, &held.policy.id.name, held.hold.reason.name()));
    for (namespace, pod, policy, reason) in held.collect::<BTreeSet<_>>() {
        family.series(&[("namespace", namespace), ("pod", pod), ("policy", policy), ("reason", reason)], 1);
    }
    let mut family = page.family("cpu_reaper_holds_total", "Holds that have begun.");
    for (reason, count) in &history.holds_begun {
        family.series(&[("reason", reason)], *count as f64);
    }
}

/// One series for a pod, however many policies hold it. It names an enforced policy rather than a dry run, unless only
/// the dry run's hold would alert.
fn held_with_verdict(
    page: &mut Families,
    state: &CurrentState,
    verdict: Verdict,
    (name, help): (&'static str, &'static str),
) {
    let CurrentState { info, held, .. } = state;
    let is_reaped = |reason| matches!(reason, Reason::Terminating | Reason::Replacing | Reason::Kept | Reason::DryRun);
    // As in the rule `CpuReaperSuspectPod`.
    let has_no_alert =
        |reason| verdict == Verdict::Suspect && matches!(reason, Reason::Ignored | Reason::Spared | Reason::Suspended);
    let mut pods: BTreeMap<(&str, &str), &Held> = BTreeMap::new();
    for held in held.values().filter(|held| held.diagnosis == verdict && !is_reaped(held.hold.reason)) {
        let shown = pods.entry((&held.pod.namespace, &held.pod.name)).or_insert(held);
        *shown = std::cmp::min_by_key(*shown, held, |it| {
            (has_no_alert(it.hold.reason), it.policy.spec.dry_run, &it.policy.id)
        });
    }
    let mut family = page.family(name, help);
    for Held { pod, policy, hold, diagnosis, sign, location, .. } in pods.into_values() {
        let labels = [
            ("namespace", pod.namespace.as_str()),
            ("workload", &Workload::label(pod, None)),
            ("pod", &pod.name),
            ("policy", &policy.id.name),
            ("reason", hold.reason.name()),
            ("diagnosis", diagnosis.name()),
            ("sign", sign),
            ("location", location),
            ("dry_run", flag(info.dry_run || policy.spec.dry_run)),
        ];
        family.series(&labels, 1);
    }
}
