//! Turns one pod's series into what an agent would have seen at each step.

use std::collections::{BTreeMap, BTreeSet};

use super::caveat::Caveat;
use super::container::{PodContext, ReplayStep, Run, unknown};
use super::metric::Metric;
use super::owner;
use super::store::{PodName, PodSeries, SeriesSet, label};
use super::track::Track;
use crate::model::pod::{Container, Labels, Pod, REVISION_LABELS, Uid};
use crate::model::reading::{CgroupReading, Quota};
use crate::model::units::Cpu;

/// In milliseconds: as long as the longest usual scrape interval.
const NEAR: i64 = 60_000;
/// Rounding can put a container's quota this far above its share of the pod's.
const QUOTA_ROUNDING: Cpu = Cpu::millis(10);

pub struct ContainerTracks<'a> {
    name: &'a str,
    series: &'a SeriesSet,
    pub tracks: Vec<Track<'a>>,
}

/// One pod's series as far as they have been read.
pub struct PodTracks<'a> {
    pub name: &'a PodName,
    pub series: &'a PodSeries,
    pub containers: Vec<ContainerTracks<'a>>,
    whole: Vec<Track<'a>>,
    /// The first and the last reading of any track.
    span: Option<(i64, i64)>,
}

impl<'a> PodTracks<'a> {
    pub fn new(name: &'a PodName, series: &'a PodSeries, spacing: i64) -> PodTracks<'a> {
        let containers = series.containers.iter();
        let containers = containers.map(|(name, series)| ContainerTracks {
            name,
            series,
            tracks: Track::all(series, Metric::Usage, spacing),
        });
        let (containers, whole) = (containers.collect(), Track::all(&series.whole, Metric::Usage, spacing));
        let pod = PodTracks { name, series, containers, whole, span: None };
        let span = pod.tracks().map(|track| track.start).min().zip(pod.tracks().map(|track| track.end).max());
        PodTracks { span, ..pod }
    }

    pub fn tracks(&self) -> impl Iterator<Item = &Track<'a>> {
        self.containers.iter().flat_map(|container| &container.tracks).chain(&self.whole)
    }

    pub fn exists_at(&self, at: i64) -> bool {
        self.span.is_some_and(|(start, end)| (start..=end).contains(&at))
    }

    /// Whether series other than its use show that it was running at `at`.
    pub fn ran_at(&self, at: i64) -> bool {
        let has_ended = self.span.is_some_and(|(_, end)| end < at);
        self.series.sets().any(|set| {
            let is_near = |metric| set.all(metric).any(|(_, curve)| curve.distance(at) <= NEAR);
            // kube-state-metrics also lists pods that wait or have finished, and only its last word on that is read.
            let is_running = has_ended && set.gauge(Metric::Running, at, |_| true) == Some(1.0);
            is_near(Metric::Periods)
                || is_near(Metric::ThrottledPeriods)
                || is_running && (is_near(Metric::Limit) || is_near(Metric::Request))
        })
    }

    /// The UID in the series of kube-state-metrics that is nearest to `at`.
    fn listed_uid(&self, at: i64) -> Option<&'a String> {
        let metrics = [Metric::Limit, Metric::Request, Metric::PodLabels];
        let series =
            self.series.sets().flat_map(|set| metrics.into_iter().flat_map(|metric| set.holding_at(metric, at)));
        series.filter_map(|(labels, curve)| Some((curve.distance(at), labels.get("uid")?))).min().map(|(_, uid)| uid)
    }
}

/// What is carried from step to step for one pod name.
#[derive(Default)]
pub struct PodTimeline {
    uid: Option<Uid>,
    is_uid_from_cgroup: bool,
    /// How many pods have had this name, where no series has a UID.
    namesakes: u32,
    created: Option<jiff::Timestamp>,
    runs: BTreeMap<String, Run>,
    whole: Run,
    /// The end of the last step in which the pod existed.
    last_step: Option<i64>,
}

/// What an agent would have seen of a pod at the end of a step.
pub struct SeenPod {
    pub pod: Pod,
    pub readings: Vec<CgroupReading>,
}

/// A pod's containers, with the readings of its own cgroup and then of theirs.
struct Cgroups {
    containers: Vec<Container>,
    readings: Vec<CgroupReading>,
    pod_limit: Option<Cpu>,
}

impl PodTimeline {
    /// For a pod that has been there since its last step, and was not replayed.
    pub fn resume(&mut self, step: ReplayStep) {
        self.last_step = Some(step.from);
    }

    /// `has_limits` is whether kube-state-metrics gives any pod's limits. What had to be assumed goes into `caveats`.
    pub fn advance(
        &mut self,
        pod: &PodTracks,
        step: ReplayStep,
        has_limits: bool,
        caveats: &mut BTreeSet<Caveat>,
    ) -> SeenPod {
        let current = Track::best(pod.tracks(), step.from, step.to);
        let uid = self.identify(pod, current, step);
        let listed = || {
            let metrics = [Metric::Limit, Metric::Request, Metric::Owner, Metric::PodLabels];
            pod.series.sets().flat_map(move |set| metrics.into_iter().flat_map(|metric| set.all(metric)))
        };
        let context = PodContext {
            step,
            uid: &uid,
            is_uid_listed: listed().any(|(labels, _)| label(labels, "uid") == &*uid),
            limits_are_listed: has_limits && listed().next().is_some(),
        };
        let Cgroups { containers, readings, pod_limit } = self.cgroups(pod, &context, caveats);

        let (namespace, name) = pod.name.clone();
        let owner = owner::from_series(&pod.series.whole, |labels| context.fits(labels)).unwrap_or_else(|| {
            caveats.insert(Caveat::OwnerFromName);
            owner::from_name(&name)
        });
        let replica_set = owner.as_ref().filter(|owner| owner.kind == "ReplicaSet");
        let hash = replica_set.and_then(|owner| owner.name.rsplit_once('-')).map(|(_, hash)| hash.into());
        self.created = self.created.or(containers.iter().filter_map(|container| container.started).min());
        let overhead = pod.series.whole.gauge(Metric::Overhead, step.to, |labels| context.fits(labels));
        let pod = Pod {
            namespace,
            name,
            node: current.and_then(|track| track.labels.get("node")).cloned(),
            labels: Labels::from_iter(hash.map(|hash| (REVISION_LABELS[0].into(), hash))),
            created: self.created,
            containers,
            limit: pod_limit,
            overhead: overhead.map(Cpu::from_cores),
            is_static: owner.as_ref().is_some_and(|owner| owner.kind == "Node"),
            owner,
            grace_seconds: 30,
            ready: true,
            uid: uid.clone(),
            ..Pod::default()
        };
        SeenPod { pod, readings }
    }

    fn cgroups(&mut self, pod: &PodTracks, context: &PodContext, caveats: &mut BTreeSet<Caveat>) -> Cgroups {
        let step = context.step;
        let total = Track::best(context.own(&pod.whole), step.from, step.to);
        // A sandboxed runtime gives its containers no cgroup, or one in which nothing ever runs.
        let mut container_tracks = pod.containers.iter().flat_map(|container| &container.tracks);
        if self.runs.is_empty() && !container_tracks.any(|track| track.reading(track.end).used > 0.0) {
            return self.sandbox(pod, total, context, caveats);
        }
        let (containers, mut readings): (Vec<_>, Vec<_>) =
            pod.containers.iter().map(|container| self.container(pod, container, context, caveats)).unzip();
        let pod_limit = total.filter(|_| pod.series.whole.has(Metric::Quota)).and_then(|track| {
            self.whole.advance(Container::default(), &pod.series.whole, track, context, &mut BTreeSet::new());
            pod_limit(&self.whole.reading(), &containers, &readings)
        });
        readings.insert(0, if pod_limit.is_some() { self.whole.reading() } else { CgroupReading::Absent });
        Cgroups { containers, readings, pod_limit }
    }

    /// The UID of the pod that has this name now. If it is a new pod, all else is forgotten.
    fn identify(&mut self, pod: &PodTracks, current: Option<&Track>, step: ReplayStep) -> Uid {
        let from_cgroup = current.and_then(|track| track.pod_uid.as_ref());
        let listed = || pod.listed_uid(step.to).filter(|_| !self.is_uid_from_cgroup);
        let has_restarted = |container: &ContainerTracks| {
            let track = Track::best(container.tracks.iter(), step.from, step.to);
            self.runs.get(container.name).zip(track).is_some_and(|(run, track)| run.has_ended(track, step.to))
        };
        let is_back_as_new = self.last_step < Some(step.from) && pod.containers.iter().any(has_restarted);
        let uid: Uid = match (from_cgroup.or_else(listed), &self.uid) {
            (Some(uid), _) => uid.as_str().into(),
            (None, Some(uid)) if !is_back_as_new => uid.clone(),
            (None, earlier) => {
                self.namesakes += u32::from(earlier.is_some());
                let suffix = if self.namesakes > 0 { format!("/{}", self.namesakes + 1) } else { String::new() };
                format!("{}/{}{suffix}", pod.name.0, pod.name.1).into()
            }
        };
        if self.uid.as_ref() != Some(&uid) {
            *self = PodTimeline { uid: Some(uid.clone()), namesakes: self.namesakes, ..PodTimeline::default() };
        }
        self.is_uid_from_cgroup |= from_cgroup.is_some();
        self.last_step = Some(step.to);
        uid
    }

    fn container(
        &mut self,
        pod: &PodTracks,
        ContainerTracks { name, series, tracks }: &ContainerTracks,
        context: &PodContext,
        caveats: &mut BTreeSet<Caveat>,
    ) -> (Container, CgroupReading) {
        let (step, declared) = (context.step, context.declared(name, series));
        let is_init = series.has(Metric::InitLimit) || series.has(Metric::InitRequest);
        // cAdvisor reports a finished init container for some minutes more.
        let has_finished = |track: &&Track| {
            let outlived = pod.span.is_some_and(|(_, end)| end - track.end > 2 * track.spacing);
            is_init && outlived && track.last_growth <= Some(step.from)
        };
        let ours = || context.own(tracks);
        if let Some(track) = Track::best(ours(), step.from, step.to).filter(|track| !has_finished(track)) {
            return self.runs.entry((*name).into()).or_default().advance(declared, series, track, context, caveats);
        }
        let next = ours().filter(|track| track.start > step.to).min_by_key(|track| track.start);
        let is_in_gap = self.runs.get(*name).zip(next).is_some_and(|(run, next)| !run.has_ended(next, next.start));
        let is_unseen = !self.runs.contains_key(*name)
            && next.is_none()
            && !is_init
            && declared.limit.or(declared.request).is_some()
            && series.gauge(Metric::Running, step.to, |labels| context.fits(labels)) != Some(0.0);
        if is_in_gap || is_unseen {
            caveats.insert(if is_in_gap { Caveat::Gaps } else { Caveat::NoContainerUsage });
            return unknown(declared);
        }
        (declared, CgroupReading::Absent)
    }

    /// For a pod that has only `total`, the track of its own cgroup.
    fn sandbox(
        &mut self,
        pod: &PodTracks,
        total: Option<&Track>,
        context: &PodContext,
        caveats: &mut BTreeSet<Caveat>,
    ) -> Cgroups {
        let Some(total) = total else {
            return Cgroups { containers: Vec::new(), readings: vec![CgroupReading::Absent], pod_limit: None };
        };
        let is_regular = |each: &&ContainerTracks| each.series.has(Metric::Limit) || each.series.has(Metric::Request);
        let regular = pod.containers.iter().filter(is_regular);
        let mut containers = Vec::from_iter(regular.map(|each| context.declared(each.name, each.series)));
        let sum = |cpu: fn(&Container) -> Option<Cpu>| {
            containers.iter().map(cpu).reduce(|a, b| Some(Cpu(a?.0.saturating_add(b?.0)))).flatten()
        };
        let (limit, request) = (sum(|container| container.limit), sum(|container| container.request));
        let declared = Container { name: "(whole pod)".into(), limit, request, ..Container::default() };
        let (whole, reading) = self.whole.advance(declared, &pod.series.whole, total, context, caveats);
        caveats.insert(Caveat::OnlyPodTotal);
        containers.iter_mut().for_each(|container| (container.running, container.started) = (true, whole.started));
        if containers.is_empty() {
            let quota = reading.reading().and_then(|counters| counters.quota).map(Quota::cpu);
            containers.push(Container { id: None, image: None, limit: quota.or(whole.limit), ..whole });
        }
        let readings = [reading].into_iter().chain(containers.iter().map(|_| CgroupReading::Absent)).collect();
        Cgroups { containers, readings, pod_limit: None }
    }
}

/// A pod's quota is normally the sum of its containers'. One that is lower is a pod-level limit.
fn pod_limit(whole: &CgroupReading, containers: &[Container], readings: &[CgroupReading]) -> Option<Cpu> {
    let quota_of = |reading: &CgroupReading| Some(reading.reading()?.quota?.cpu());
    let running = containers.iter().zip(readings).filter(|(_, reading)| reading.reading().is_some());
    let limits = running.filter_map(|(container, reading)| quota_of(reading).or(container.limit));
    let sum = limits.fold(0, |sum: u64, limit| sum.saturating_add(limit.0.saturating_sub(QUOTA_ROUNDING.0)));
    quota_of(whole).filter(|quota| quota.0 < sum)
}
