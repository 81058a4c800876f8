//! What the summaries show of one pod, hour by hour.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::needs::Needs;
use super::summary::{HOUR, Summary};
use crate::replay::prometheus::client::{QuerySample, QuerySeries};
use crate::replay::prometheus::owner;
use crate::replay::prometheus::selection::PolicySelection;
use crate::replay::prometheus::store::{KEEP_MILLIS, PodName, label};
use crate::replay::prometheus::track::DEFAULT_PERIOD_MICROS;

/// The rule credits a throttled container with a kernel tick in each step, which is up to this many cores.
const CREDIT_CORES: f64 = 0.001;

#[derive(Clone, Copy)]
pub struct Hour {
    /// In Unix milliseconds.
    pub start: i64,
    pub samples: u32,
    /// Whether its use came near a threshold, or the summaries cannot rule that out.
    pub may_be_hot: bool,
    /// Whether it has a series that the hour before lacks, and whether it lacks one of that hour's.
    pub gains_series: bool,
    pub loses_series: bool,
}

#[derive(Default)]
pub struct Outline {
    /// Those in which it has any series, in order.
    pub hours: Vec<Hour>,
    pub is_selected: bool,
    /// Whether it ran in an hour for which some selector could not be tested on it.
    pub has_untested_hour: bool,
    /// The start of the last hour in which all selectors could be tested.
    last_tested: Option<i64>,
    /// The replicas of a workload have one of these in common.
    pub workloads: BTreeSet<String>,
    /// What tells the last hour's series apart.
    last_series: BTreeSet<u64>,
    /// Each container's last known basis, in cores. A replay goes on with it where its series has a gap.
    last_bases: BTreeMap<String, f64>,
    /// Each container's highest use in the last hour, in cores.
    last_peaks: BTreeMap<String, f64>,
}

/// One container's figures for one hour, or those of the pod's own cgroup.
#[derive(Default)]
struct Figures {
    peak: f64,
    quota_micros: Option<f64>,
    limit: Option<f64>,
    request: Option<f64>,
}

#[derive(Default)]
struct PodFigures<'a> {
    containers: BTreeMap<&'a str, Figures>,
    samples: f64,
    period_micros: Option<f64>,
    series: BTreeSet<u64>,
    is_tested: bool,
}

impl<'a> PodFigures<'a> {
    fn add(&mut self, summary: Summary, container: &'a str, value: f64) {
        let lower = |known: &mut Option<f64>, value: f64| *known = lowest([*known, Some(value).filter(|x| *x > 0.0)]);
        let figures = self.containers.entry(container).or_default();
        match summary {
            Summary::Peak => figures.peak = figures.peak.max(value),
            Summary::Samples => self.samples = self.samples.max(value),
            Summary::Quota => lower(&mut figures.quota_micros, value),
            Summary::Limit => lower(&mut figures.limit, value),
            Summary::Request => lower(&mut figures.request, value),
            Summary::Shares => lower(&mut figures.request, value / 1024.0),
            Summary::Period => self.period_micros = Some(self.period_micros.unwrap_or(0.0).max(value)),
            Summary::Owner | Summary::PodLabels => {}
        }
    }

    /// What a container's use is compared with, in cores.
    fn basis(&self, container: &str, needs: &Needs) -> Option<f64> {
        let figures = self.containers.get(container)?;
        let quota = figures.quota_micros.map(|micros| micros / self.period_micros.unwrap_or(DEFAULT_PERIOD_MICROS));
        let request = figures.request.filter(|_| needs.counts_requests && !container.is_empty());
        lowest([quota, figures.limit]).or(request)
    }
}

fn is_near(used: f64, basis: f64, needs: &Needs) -> bool {
    used > 0.0 && used + CREDIT_CORES >= basis * needs.near_share
}

fn lowest<const N: usize>(values: [Option<f64>; N]) -> Option<f64> {
    values.into_iter().flatten().reduce(f64::min)
}

impl Outline {
    pub fn is_ever_hot(&self) -> bool {
        self.hours.iter().any(|hour| hour.may_be_hot)
    }

    /// Takes all of the pod's summaries for some hours that follow those it has.
    pub fn extend(
        &mut self,
        name: &PodName,
        summaries: &[(Summary, QuerySeries)],
        selections: &[PolicySelection],
        needs: &Needs,
    ) {
        let mut hours: BTreeMap<i64, PodFigures> = BTreeMap::new();
        let nearby = Vec::from_iter(selections.iter().filter(|selection| selection.namespaces.contains(&name.0)));
        let mut test = |labels| {
            let results = Vec::from_iter(nearby.iter().map(|selection| selection.selects(&name.1, labels)));
            self.is_selected |= results.contains(&Some(true));
            results
        };
        let is_tested_by_name = !test(None).contains(&None);
        let mut owners = Vec::from_iter(owner::from_name(&name.1).map(|owner| (owner.kind, owner.name)));
        for (summary, QuerySeries { metric: labels, values, value }) in summaries {
            let mut identity = DefaultHasher::new();
            let container = label(labels, "container");
            let mut is_tested = is_tested_by_name;
            match summary {
                Summary::PodLabels => {
                    let results = test(Some(labels));
                    is_tested |= !results.contains(&None);
                    results.hash(&mut identity);
                }
                Summary::Owner => owners.push((label(labels, "owner_kind").into(), label(labels, "owner_name").into())),
                _ => (container, label(labels, "id"), label(labels, "name")).hash(&mut identity),
            }
            (summary, label(labels, "uid")).hash(&mut identity);
            for QuerySample((at, figure)) in values.iter().chain(value) {
                let hour = hours.entry((at - 1).div_euclid(HOUR) * HOUR).or_default();
                hour.add(*summary, container, *figure);
                hour.is_tested |= is_tested;
                hour.series.insert(identity.finish());
            }
        }
        for (kind, name) in owners.iter().filter(|(kind, _)| !matches!(kind.as_str(), "" | "<none>")) {
            // A Deployment's ReplicaSets differ only after the last dash.
            let stem = name.rsplit_once('-').filter(|_| kind == "ReplicaSet").map_or(name.as_str(), |(stem, _)| stem);
            self.workloads.insert(stem.into());
        }
        hours.into_iter().for_each(|(start, figures)| self.push(start, figures, needs));
    }

    fn push(&mut self, start: i64, figures: PodFigures, needs: &Needs) {
        if self.hours.last().is_some_and(|last| last.start + HOUR != start) {
            self.last_series.clear();
            self.last_peaks.clear();
        }
        let gains_series = !figures.series.is_subset(&self.last_series);
        // A replay applies a new series to the minutes before it begins, which can be in the hour before.
        if gains_series && let Some(last) = self.hours.last_mut() {
            last.may_be_hot |= self
                .last_peaks
                .iter()
                .any(|(name, peak)| figures.basis(name, needs).is_some_and(|basis| is_near(*peak, basis, needs)));
        }
        let hour = Hour {
            start,
            samples: figures.samples as u32,
            may_be_hot: self.may_be_hot(&figures, needs),
            gains_series,
            loses_series: !self.last_series.is_subset(&figures.series),
        };
        self.hours.push(hour);
        self.last_tested = figures.is_tested.then_some(start).or(self.last_tested);
        self.has_untested_hour |=
            hour.samples > 0 && self.last_tested.is_none_or(|tested| start - tested >= KEEP_MILLIS);
        self.last_series = figures.series;
    }

    /// Containers reach a share of their limits together only if one of them reaches that share of its own.
    fn may_be_hot(&mut self, pod: &PodFigures, needs: &Needs) -> bool {
        let containers = pod.containers.iter().filter(|(name, _)| !matches!(**name, "" | "POD"));
        let total: f64 = containers.map(|(_, figures)| figures.peak).sum();
        // Under a sandboxed runtime only the pod's own cgroup has any use.
        let mut may_be_hot = pod.samples > 0.0 && total == 0.0 || total + CREDIT_CORES >= needs.near_cores;
        self.last_peaks.clear();
        for (name, figures) in pod.containers.iter().filter(|(name, _)| **name != "POD") {
            let basis = pod.basis(name, needs);
            let earlier = match basis {
                Some(basis) => self.last_bases.insert((*name).into(), basis),
                None => self.last_bases.get(*name).copied(),
            };
            let used = if name.is_empty() { total } else { figures.peak };
            may_be_hot |= lowest([basis, earlier]).is_some_and(|basis| is_near(used, basis, needs));
            self.last_peaks.insert((*name).into(), used);
        }
        may_be_hot
    }
}
