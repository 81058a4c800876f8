//! Plays the stored series in steps of equal length, as the samples of one agent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::caveat::Caveat;
use super::clusters::{Clusters, has_namesake};
use super::container::ReplayStep;
use super::metric::Metric;
use super::pod::{PodTimeline, PodTracks, SeenPod};
use super::search::{Plan, Times};
use super::selection::PolicySelection;
use super::store::{PodName, PodSeries, Store};
use crate::model::namespace::Namespace;
use crate::model::observation::Observation;
use crate::model::pod::{Labels, Pod, Uid};
use crate::model::reading::Sample;
use crate::model::units::{MonoNanos, Now};
use crate::replay::{EventListener, HistoryEvent, NodeFacts};

/// In milliseconds. A time at the limit loses up to one step at each end, so steps are short even if samples are rare.
const LONGEST_STEP: i64 = 15_000;
/// In milliseconds. A pod's series begin and end up to five minutes apart, even when nothing is missing.
const USUAL_LAG: i64 = 600_000;

/// What the steps have shown about the data.
#[derive(Default)]
pub struct DataQuality {
    /// For each pod that was played: its name, and what was missing or assumed.
    pub played: BTreeMap<Uid, (PodName, BTreeSet<Caveat>)>,
    /// Each selected name, and whether it has any sample of its use.
    pub selected: BTreeMap<PodName, bool>,
    /// Whether each pod that a selector might match has a `kube_pod_labels` series that it can be tested on.
    pub has_labels: BTreeMap<PodName, bool>,
    /// Those of them that ran at a time for which they have no such series.
    pub untested: BTreeSet<PodName>,
    /// The namespace and the made-up label of each policy that selects some pod.
    pub selecting: BTreeSet<(String, String)>,
    pub clusters: Clusters,
    /// The milliseconds in which some selected pod has samples.
    pub covered: i64,
    /// The milliseconds between the samples of the selected pod that has the fewest.
    pub widest_spacing: i64,
}

/// A selected pod in the present page.
struct PodInPage<'a> {
    tracks: PodTracks<'a>,
    /// The made-up labels that it gets by its name, and from each of its `kube_pod_labels` series.
    labels: BTreeMap<Option<&'a Labels>, Labels>,
    has_namesake: bool,
    /// When it is replayed, if not always.
    times: Option<&'a Times>,
}

impl PodInPage<'_> {
    fn is_replayed_at(&self, at: i64) -> bool {
        self.times.is_none_or(|times| times.contains(at))
    }
}

pub struct Player<'a> {
    selections: &'a [PolicySelection],
    plan: Option<&'a Plan>,
    states: BTreeMap<PodName, PodTimeline>,
    /// The pods as they were last given to the listener.
    present: BTreeMap<PodName, Arc<Pod>>,
    /// The milliseconds in which each pod ran and has no series of its use.
    without_usage: BTreeMap<PodName, i64>,
    has_limits: bool,
    /// The end of the last step, in Unix milliseconds.
    pub reached: i64,
    pub quality: DataQuality,
}

impl<'a> Player<'a> {
    pub fn new(selections: &'a [PolicySelection], plan: Option<&'a Plan>, start: i64) -> Player<'a> {
        let (states, present, without_usage, quality) = Default::default();
        let has_limits = plan.is_some_and(|plan| plan.has_limits);
        Player { selections, plan, states, present, without_usage, has_limits, reached: start, quality }
    }

    /// Plays up to `until`. `spacing` is the usual milliseconds between two samples, and is the same in every call.
    pub fn play(&mut self, store: &Store, spacing: i64, until: i64, listener: EventListener) -> Result<()> {
        let length = spacing.min(LONGEST_STEP);
        // The same history gives the same steps, whenever it is replayed.
        self.reached -= self.reached % length;
        let facts = NodeFacts { interval_millis: length as u32, ..NodeFacts::default() };
        listener(0, Timestamp::from_millisecond(self.reached)?, &HistoryEvent::Node(facts));
        self.has_limits |= store.pods.values().flat_map(PodSeries::sets).any(|set| set.has(Metric::Limit));
        let mut pods = Vec::new();
        for (name, series) in &store.pods {
            pods.extend(self.select(name, series, spacing, until)?);
        }
        while self.reached + length <= until {
            let step = ReplayStep { from: self.reached, to: self.reached + length };
            self.play_step(&pods, step, listener)?;
            self.reached = step.to;
        }
        Ok(())
    }

    fn select<'s>(
        &mut self,
        name: &'s PodName,
        series: &'s PodSeries,
        spacing: i64,
        until: i64,
    ) -> Result<Option<PodInPage<'s>>>
    where
        'a: 's,
    {
        let nearby = || self.selections.iter().filter(|selection| selection.namespaces.contains(&name.0));
        let made_up = |stored: Option<&Labels>| -> Labels {
            let selecting = nearby().filter(|selection| selection.selects(&name.1, stored) == Some(true));
            selecting.map(|selection| (selection.label.clone(), String::new())).collect()
        };
        let stored = series.whole.all(Metric::PodLabels).map(|(labels, _)| Some(labels));
        let labels: BTreeMap<_, _> = stored.chain([None]).map(|stored| (stored, made_up(stored))).collect();
        let (quality, has_usage) = (&mut self.quality, series.sets().any(|set| set.has(Metric::Usage)));
        let times = self.plan.and_then(|plan| plan.pods.get(name));
        if has_usage && nearby().any(PolicySelection::needs_labels) {
            let is_clear =
                |stored: &Option<&Labels>| nearby().all(|selection| selection.selects(&name.1, *stored).is_some());
            let clear = Vec::from_iter(labels.keys().copied().filter(is_clear));
            *quality.has_labels.entry(name.clone()).or_default() |= !clear.is_empty();
            let usage = series.sets().flat_map(|set| set.all(Metric::Usage)).flat_map(|(_, curve)| curve.points());
            let is_played =
                |at: &i64| (self.reached..=until).contains(at) && times.is_none_or(|times| times.contains(*at));
            if usage.map(|(at, _)| *at).filter(is_played).any(|at| !clear.contains(&series.labels_at(at))) {
                quality.untested.insert(name.clone());
            }
        }
        if labels.values().all(Labels::is_empty) {
            return Ok(None);
        }
        *quality.selected.entry(name.clone()).or_default() |= has_usage;
        quality.selecting.extend(labels.values().flat_map(Labels::keys).map(|label| (name.0.clone(), label.clone())));
        quality.clusters.add(name, series)?;
        let tracks = PodTracks::new(name, series, spacing);
        let mut namesake = false;
        for container in &tracks.containers {
            namesake |= has_namesake(name, &container.tracks)?;
        }
        let own_spacing = tracks.tracks().map(|track| track.spacing).min();
        quality.widest_spacing = quality.widest_spacing.max(own_spacing.unwrap_or(0));
        Ok(Some(PodInPage { tracks, labels, has_namesake: namesake, times }))
    }

    fn play_step(&mut self, pods: &[PodInPage], step: ReplayStep, listener: EventListener) -> Result<()> {
        let wall = Timestamp::from_millisecond(step.to)?;
        let now = Now { mono: Duration::from_millis(step.to.unsigned_abs()), wall };
        let (mut before, mut samples) = (std::mem::take(&mut self.present), Vec::new());
        let mut is_covered = false;
        let pods = pods.iter().filter(|pod| pod.is_replayed_at(step.to));
        for pod in pods.clone().filter(|pod| !pod.tracks.exists_at(step.to) && pod.tracks.ran_at(step.to)) {
            let missing = self.without_usage.entry(pod.tracks.name.clone()).or_default();
            *missing += step.to - step.from;
            if *missing > USUAL_LAG {
                let same_name = self.quality.played.values_mut().filter(|(name, _)| name == pod.tracks.name);
                same_name.for_each(|(_, caveats)| caveats.extend([Caveat::PartialUsage]));
            }
        }
        for selected @ PodInPage { tracks, labels, has_namesake, .. } in
            pods.filter(|pod| pod.tracks.exists_at(step.to))
        {
            let stored = tracks.series.labels_at(step.to);
            let Some(labels) = labels.get(&stored).filter(|labels| !labels.is_empty()) else { continue };
            let mut caveats = BTreeSet::from_iter(has_namesake.then_some(Caveat::Namesake));
            caveats.extend((self.without_usage.get(tracks.name) > Some(&USUAL_LAG)).then_some(Caveat::PartialUsage));
            let state = self.states.entry(tracks.name.clone()).or_default();
            if !selected.is_replayed_at(step.from) {
                state.resume(step);
            }
            let SeenPod { mut pod, readings } = state.advance(tracks, step, self.has_limits, &mut caveats);
            pod.labels.extend(labels.clone());
            is_covered |= tracks.tracks().any(|track| track.covers(step.to));
            let (_, known) =
                self.quality.played.entry(pod.uid.clone()).or_insert_with(|| (tracks.name.clone(), [].into()));
            known.extend(caveats);
            samples.push((pod.uid.clone(), Sample { at: MonoNanos(step.to.unsigned_abs() * 1_000_000), readings }));
            let pod = match before.remove(tracks.name) {
                Some(earlier) if *earlier == pod => earlier,
                earlier => {
                    if let Some(earlier) = earlier.filter(|earlier| earlier.uid != pod.uid) {
                        listener(0, wall, &HistoryEvent::Gone(earlier.uid.clone()));
                    }
                    let pod = Arc::new(pod);
                    listener(0, wall, &HistoryEvent::Pod(pod.clone(), Namespace::default(), now));
                    let failure = Some("Prometheus has no threads or sockets".into());
                    let nothing = Observation { failure, ..Observation::default() };
                    listener(0, wall, &HistoryEvent::Observation(pod.uid.clone(), &nothing));
                    pod
                }
            };
            self.present.insert(tracks.name.clone(), pod);
        }
        before.into_values().for_each(|pod| listener(0, wall, &HistoryEvent::Gone(pod.uid.clone())));
        if is_covered {
            self.quality.covered += step.to - step.from;
            listener(0, wall, &HistoryEvent::Samples(&samples));
        }
        Ok(())
    }
}
