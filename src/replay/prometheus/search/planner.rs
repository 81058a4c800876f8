//! Chooses what must be replayed to get the answer that all samples would give. All times are in milliseconds.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::needs::Needs;
use super::outline::{Hour, Outline};
use super::plan::{PAGE_OFFSET, Times};
use super::summary::HOUR;
use crate::replay::prometheus::store::{CONTEXT_MILLIS, KEEP_MILLIS, PodName};

/// A summary dates use by the sample that ends it, which is up to this long after it began.
const MARGIN: i64 = 10 * 60_000;
/// Calm pods are checked in turns of about this many, so that few are in memory at once.
const CHECKS_IN_AN_HOUR: usize = 250;
/// Hours without gaps can differ by this many samples.
const SAMPLE_SLACK: u32 = 2;

type OutlinedPod<'a> = (&'a PodName, &'a Outline, &'a Needs);

#[derive(Default)]
struct Planner<'a> {
    times: BTreeMap<&'a PodName, Times>,
    /// How many spot checks begin in each hour.
    checks: BTreeMap<i64, usize>,
}

pub struct Chosen {
    /// The times that decide the reaps and holds.
    pub deciding: BTreeMap<PodName, Times>,
    /// Those, and the spot checks of calm pods.
    pub all: BTreeMap<PodName, Times>,
}

/// `needs` is keyed by namespace.
pub fn choose(outlines: &BTreeMap<PodName, Outline>, needs: &BTreeMap<&str, Needs>) -> Chosen {
    let all = outlines.iter().filter_map(|(name, outline)| Some((name, outline, needs.get(name.0.as_str())?)));
    let all = Vec::from_iter(all);
    let selected = Vec::from_iter(all.iter().copied().filter(|(_, outline, _)| outline.is_selected));
    let mut planner = Planner::default();
    planner.add_hot_workloads(&selected);
    planner.add_first_of_each_namespace(&selected);
    planner.add_best_sampled(&all);
    // The replay has to see a pod that no selector could be tested on, to warn of it.
    let checked = all.iter().filter(|(_, outline, _)| outline.is_selected || outline.has_untested_hour);
    let (hot, calm): (Vec<OutlinedPod>, Vec<OutlinedPod>) = checked.partition(|(_, outline, _)| outline.is_ever_hot());
    hot.into_iter().for_each(|pod| planner.add_spot_checks(pod));
    let deciding = planner.plan();
    calm.into_iter().for_each(|pod| planner.add_spot_checks(pod));
    Chosen { deciding, all: planner.plan() }
}

/// The runs of hours in which a pod has the same series.
fn steady_runs(outline: &Outline) -> impl Iterator<Item = &[Hour]> {
    outline.hours.chunk_by(|_, next| !next.gains_series && !next.loses_series)
}

fn hot_times(outline: &Outline, needs: &Needs) -> Times {
    let mut hot = Times::default();
    for run in steady_runs(outline) {
        for hour in run.iter().filter(|hour| hour.may_be_hot) {
            // A replay goes on with the last value of a series that has stopped, so that value is needed too.
            let has_lost_series = run[0].loses_series && hour.start - run[0].start <= KEEP_MILLIS;
            hot.add(if has_lost_series { run[0].start - HOUR } else { hour.start }..hour.start + HOUR);
        }
    }
    let mut with_margins = Times::default();
    // A replica counts as calm only once it has run for a while, and an episode ends up to a check interval late.
    let (before, after) = (MARGIN.max(2 * needs.stretch) + needs.grace, MARGIN.max(2 * needs.stretch));
    hot.ranges().iter().for_each(|range| with_margins.add(range.start - before..range.end + after));
    with_margins
}

impl<'a> Planner<'a> {
    fn add(&mut self, pod: &'a PodName, range: Range<i64>) {
        self.times.entry(pod).or_default().add(range);
    }

    fn plan(&self) -> BTreeMap<PodName, Times> {
        self.times.iter().map(|(name, times)| ((*name).clone(), times.clone())).collect()
    }

    /// Where the guards count a hot pod's fellow replicas, those are replayed with it. They always do for a workload's
    /// second reap, which waits for as many Ready replicas as there were at the first.
    fn add_hot_workloads(&mut self, pods: &[OutlinedPod<'a>]) {
        let mut workloads: BTreeMap<(&str, &str), (Times, bool)> = BTreeMap::new();
        for (name, outline, needs) in pods {
            let hot = hot_times(outline, needs);
            hot.ranges().iter().for_each(|range| self.add(name, range.clone()));
            // If its series change, the pod may have been replaced under the same name, and so be reaped twice.
            let may_be_replaced = steady_runs(outline).count() > 1;
            for workload in outline.workloads.iter().filter(|_| !hot.ranges().is_empty()) {
                let (times, counts_replicas) = workloads.entry((&name.0, workload)).or_default();
                *counts_replicas |= needs.counts_replicas || may_be_replaced || !times.ranges().is_empty();
                hot.ranges().iter().for_each(|range| times.add(range.clone()));
            }
        }
        workloads.retain(|_, (_, counts_replicas)| *counts_replicas);
        for (name, outline, _) in pods {
            let Some((first, last)) = outline.hours.first().zip(outline.hours.last()) else { continue };
            let hot = outline.workloads.iter().filter_map(|workload| workloads.get(&(&name.0, workload)));
            let in_life = |range: &&Range<i64>| range.end > first.start - MARGIN && range.start < last.start + HOUR;
            hot.flat_map(|(times, _)| times.ranges()).filter(in_life).for_each(|range| self.add(name, range.clone()));
        }
    }

    /// A spot check replays a pod for one window, as only its samples show whether it can be evaluated. It gets one
    /// whenever its series change.
    fn add_spot_checks(&mut self, (name, outline, needs): OutlinedPod<'a>) {
        let length = needs.window + needs.grace + MARGIN;
        // The backoff for a kill loop goes by when a pod was first seen.
        let is_ever_hot = outline.is_ever_hot();
        for run in steady_runs(outline) {
            let (first, last) = (run[0], run[run.len() - 1]);
            let later = self.book_spot_check(run, length);
            later.into_iter().for_each(|start| self.add(name, start..start + length));
            if first.gains_series && (later.is_none() || is_ever_hot) {
                let end = if later.is_some() { first.start } else { last.start } + HOUR;
                self.add(name, first.start..end + length);
            }
        }
        // Use that stops or starts while the pod's other series go on may be missing.
        for [before, after] in outline.hours.array_windows() {
            if (before.samples == 0) != (after.samples == 0) && before.start + HOUR == after.start {
                self.add(name, before.start..after.start + HOUR);
            }
        }
    }

    /// Gives the start of a spot check of this `length`, in hours of `run` that have no gaps and few other checks. It
    /// avoids the first hour and the last, as the pod may have run for only a part of those.
    fn book_spot_check(&mut self, run: &[Hour], length: i64) -> Option<i64> {
        let offset = PAGE_OFFSET + CONTEXT_MILLIS;
        let hours = (offset + length).unsigned_abs().div_ceil(HOUR.unsigned_abs()) as usize;
        let turns = run.get(1..run.len() - 1)?.windows(hours);
        let turns =
            Vec::from_iter(turns.map(|turn| (turn[0].start, turn.iter().map(|hour| hour.samples).min().unwrap_or(0))));
        let most = turns.iter().map(|(_, samples)| *samples).max()?;
        let whole = turns.iter().filter(|(_, samples)| samples + SAMPLE_SLACK >= most).map(|(start, _)| *start);
        let start = whole.min_by_key(|start| self.checks.get(start).map_or(0, |checks| checks / CHECKS_IN_AN_HOUR))?;
        *self.checks.entry(start).or_default() += 1;
        Some(start + offset)
    }

    /// A cluster-wide policy's hourly budget goes by whether it has met several namespaces.
    fn add_first_of_each_namespace(&mut self, pods: &[OutlinedPod<'a>]) {
        for namespace in pods.chunk_by(|(a, ..), (b, ..)| a.0 == b.0) {
            let firsts = namespace.iter().filter_map(|(name, outline, _)| {
                outline
                    .hours
                    .iter()
                    .find(|hour| hour.samples > 0)
                    .map(|hour| (hour.start, Reverse(hour.samples), *name))
            });
            firsts.min().into_iter().for_each(|(start, _, name)| self.add(name, start..start + HOUR));
        }
    }

    /// One pod for each hour shows where the history begins and ends, and which gaps it has.
    fn add_best_sampled(&mut self, pods: &[OutlinedPod<'a>]) {
        let mut best = BTreeMap::new();
        for (name, outline, _) in pods {
            for hour in outline.hours.iter().filter(|hour| hour.samples > 0) {
                let candidate = (outline.is_selected, hour.samples, *name);
                best.entry(hour.start).and_modify(|known| *known = candidate.max(*known)).or_insert(candidate);
            }
        }
        best.into_iter().for_each(|(start, (.., name))| self.add(name, start..start + HOUR));
    }
}
