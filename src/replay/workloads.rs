//! A rehearsal, summed up by workload.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::episodes::Episodes;
use super::findings::{Findings, WorkloadName};
use crate::model::units::seconds;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadSummary {
    #[serde(flatten)]
    pub name: WorkloadName,
    pub reaps: usize,
    pub holds: usize,
    pub hold_reasons: BTreeSet<&'static str>,
    /// The same for the page, which tells suspects from undiagnosed pods.
    #[serde(skip)]
    pub shown_reasons: BTreeSet<&'static str>,
    /// Those that lasted for `forSeconds`. A pod can have more after its reap.
    pub episodes: usize,
    pub ended_by_themselves: usize,
    pub longest_seconds: u64,
}

/// The workloads that had a pod hot for `forSeconds`, those with the most reaps first.
pub fn summarize(findings: &Findings, episodes: &Episodes) -> Vec<WorkloadSummary> {
    let mut all: BTreeMap<&WorkloadName, WorkloadSummary> = BTreeMap::new();
    for ((name, _), tally) in episodes.tallies.iter().filter(|(_, tally)| tally.violations > 0) {
        let summary = all.entry(name).or_default();
        summary.episodes += tally.violations;
        summary.ended_by_themselves += tally.violations_ended_by_themselves;
        summary.longest_seconds = summary.longest_seconds.max(seconds(tally.longest).round() as u64);
    }
    findings.reaps.iter().for_each(|reap| all.entry(&reap.counted_under).or_default().reaps += 1);
    for hold in &findings.holds {
        let summary = all.entry(&hold.counted_under).or_default();
        summary.holds += 1;
        summary.hold_reasons.extend(hold.reason);
        summary.shown_reasons.extend(hold.shown_reason());
    }
    let named = all.into_iter().map(|(name, summary)| WorkloadSummary { name: name.clone(), ..summary });
    let mut all = Vec::from_iter(named);
    all.sort_by_key(|summary| Reverse((summary.reaps, summary.holds)));
    all
}
