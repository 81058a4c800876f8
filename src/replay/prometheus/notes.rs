//! What the user should know about a replay from Prometheus. Each thing is said once, however many
//! policies or pods it concerns.

use std::collections::{BTreeMap, BTreeSet};

use super::caveat::Caveat;
use super::player::DataQuality;
use super::selection::{Method, PolicySelection};
use super::store::PodName;
use super::track::GAP_SAMPLES;
use crate::model::pod::Pod;
use crate::replay::coverage::{Cause, Coverage, policies_phrase};
use crate::text::{count, first_few, span};

pub const NOT_IN_THE_SERIES: &str = "these series do not show annotations, priorities, volumes or readiness, so guards that rest on those are not applied";

pub const SEARCHED: &str =
    "calm pods were read only in part, so the notes may miss gaps in their series; --no-search reads every sample";

pub fn duration(millis: i64) -> String {
    span(millis as f64 / 1000.0)
}

fn title((namespace, name): &PodName) -> String {
    format!("{namespace}/{name}")
}

fn pods_phrase(mut names: Vec<String>) -> String {
    names.sort();
    format!("{} ({})", count(names.len(), "pod"), first_few(&names))
}

/// One note for each distinct result of `about`, which is given the policies that it concerns.
fn by_policies(selections: &[PolicySelection], about: impl Fn(&PolicySelection) -> Option<String>) -> Vec<String> {
    let mut groups: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for selection in selections {
        if let Some(text) = about(selection) {
            groups.entry(text).or_default().push(&selection.policy.id);
        }
    }
    groups.into_iter().map(|(text, ids)| format!("for {}, {text}", policies_phrase(ids))).collect()
}

/// Why pods may be missing that a selector matches.
pub fn untested_selectors(quality: &DataQuality, selections: &[PolicySelection]) -> Vec<String> {
    let guessed = selections.iter().filter_map(|selection| match &selection.method {
        Method::NamedAfter { app, missing } => Some((format!("{}(-.*)?", app.replace('.', "[.]")), missing.clone())),
        _ => None,
    });
    let (patterns, missing): (BTreeSet<String>, BTreeSet<String>) = guessed.unzip();
    let [patterns, missing] = [patterns, missing].map(|texts| first_few(&Vec::from_iter(texts)));
    let mut warnings = by_policies(selections, |selection| {
        matches!(selection.method, Method::NamedAfter { .. }).then(|| format!(
            "pods are selected by the name pattern {patterns}, as kube_pod_labels does not have the label {missing}; --pod-pattern sets another"
        ))
    });
    let unlabelled = Vec::from_iter(quality.has_labels.iter().filter(|(_, has)| !**has).map(|(name, _)| title(name)));
    if !unlabelled.is_empty() {
        warnings.push(format!(
            "for {}, there is no kube_pod_labels series, or two labels have one name in it, so no selector could be tested",
            pods_phrase(unlabelled)
        ));
    }
    let in_part = quality.untested.iter().filter(|name| quality.has_labels.get(name) == Some(&true));
    let in_part = Vec::from_iter(in_part.map(title));
    if !in_part.is_empty() {
        warnings.push(format!(
            "for {}, kube_pod_labels is missing for a part of the history, in which no selector could be tested",
            pods_phrase(in_part)
        ));
    }
    warnings
}

/// How pods were selected.
pub fn selection(selections: &[PolicySelection]) -> Vec<String> {
    let mut notes = by_policies(selections, |selection| {
        Some(match &selection.method {
            Method::Nothing => "no pod is selected, as there is no podSelector".into(),
            Method::Everything if selection.namespaces.len() != 1 => {
                format!("every pod of {} is selected", count(selection.namespaces.len(), "namespace"))
            }
            Method::Everything => "every pod of the namespace is selected".into(),
            Method::Labels(_) => "pods are selected by their labels in kube_pod_labels".into(),
            Method::Pattern(pattern) => format!("pods are selected by the name pattern {}", pattern.text),
            Method::NamedAfter { .. } => return None,
        })
    });
    notes.extend(by_policies(selections, |selection| {
        selection.had_node_selector.then(|| "the nodeSelector is not applied".into())
    }));
    notes
}

pub fn diagnosis(selections: &[PolicySelection]) -> Vec<String> {
    by_policies(selections, |selection| {
        selection.policy.spec.is_only_if_stuck().then(|| {
            "Prometheus has no threads or sockets to diagnose a pod by: the pods that are held as undiagnosed are the most that an agent would reap".into()
        })
    })
}

/// Whether the samples, `spacing` milliseconds apart, are close enough for the policies.
pub fn coarseness(selections: &[PolicySelection], spacing: i64) -> Vec<String> {
    let every = duration(spacing);
    by_policies(selections, |selection| {
        let timing = selection.policy.timing(&Pod::default());
        let [window, check_interval] = [timing.window, timing.stretch].map(|nanos| (nanos / 1_000_000) as i64);
        if window < shortest_window(spacing) {
            Some(format!(
                "the data is too coarse: with a sample every {every}, a forSeconds under {} cannot tell a spike from a runaway",
                duration(shortest_window(spacing))
            ))
        } else {
            (check_interval < spacing).then(|| {
                format!("the data is coarser than the check interval: with a sample every {every}, a shorter dip can be hidden")
            })
        }
    })
}

/// The shortest `forSeconds`, in milliseconds, that samples `spacing` apart can test.
pub fn shortest_window(spacing: i64) -> i64 {
    3 * spacing
}

/// Time without samples, in a history of `length` milliseconds.
pub fn empty_time(quality: &DataQuality, length: i64, spacing: i64) -> Option<String> {
    let missing = length - quality.covered;
    (missing > spacing * (GAP_SAMPLES + 1) && !quality.played.is_empty()).then(|| {
        format!("the data has gaps: no selected pod has samples for {} of {}", duration(missing), duration(length))
    })
}

/// The pods that count as evaluated, though for a time their limits were unknown.
pub fn missing_limits(quality: &DataQuality, coverage: &Coverage) -> Option<String> {
    let evaluated = quality.played.iter().filter(|(uid, _)| coverage.is_evaluated(uid)).map(|(_, pod)| pod);
    let lacking = evaluated.filter(|(_, caveats)| caveats.contains(&Caveat::NoLimitSeries));
    let names = Vec::from_iter(lacking.map(|(name, _)| title(name)));
    (!names.is_empty()).then(|| format!("for a part of {}, {}", pods_phrase(names), Caveat::NoLimitSeries.sentence()))
}

/// Gives `coverage` the causes that only the series show, and gives notes for the remaining caveats.
pub fn pods(quality: &DataQuality, selections: &[PolicySelection], coverage: &mut Coverage) -> Vec<String> {
    let played = BTreeSet::from_iter(quality.played.values().map(|(name, _)| name));
    for (name, has_usage) in quality.selected.iter().filter(|(name, _)| !played.contains(name)) {
        let cause = Caveat::NoUsage.cause().filter(|_| !has_usage).unwrap_or(Cause::TOO_SHORT);
        coverage.add(title(name).into(), title(name), cause);
    }
    for PolicySelection { policy, label, namespaces, .. } in selections {
        if namespaces.iter().any(|namespace| quality.selecting.contains(&(namespace.clone(), label.clone()))) {
            coverage.policies.insert(policy.id.clone());
        }
    }
    let mut affected: BTreeMap<Caveat, Vec<String>> = BTreeMap::new();
    for (uid, (name, caveats)) in &quality.played {
        if coverage.is_evaluated(uid) {
            caveats.iter().for_each(|caveat| affected.entry(*caveat).or_default().push(title(name)));
        } else if let Some(cause) = caveats.iter().find_map(|caveat| caveat.cause()) {
            coverage.set_cause(uid, cause);
        }
    }
    // `missing_limits` warns of these.
    affected.remove(&Caveat::NoLimitSeries);
    let mut notes = Vec::new();
    for (caveat, names) in affected {
        let is_partial = caveat.cause().is_some_and(|cause| cause.is_missing_series);
        let part = if is_partial { "a part of " } else { "" };
        notes.push(format!("for {part}{}, {}", pods_phrase(names), caveat.sentence()));
    }
    notes
}
