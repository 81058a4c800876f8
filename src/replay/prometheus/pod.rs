//! Turns one pod's series into what an agent would have seen at each step.

use std::collections::{BTreeMap, BTreeSet};

use super::caveat::Caveat;
use super::container::{PodContext, Run, Step, unknown};
use super::metric::Metric;
use super::owner;
use super::store::{PodName, PodSeries, SeriesSet};
use super::track::Track;
use crate::model::pod::{Container, Labels, Pod, REVISION_LABELS, Uid};
use crate::model::reading::CgroupReading;
use crate::model::units::Cpu;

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
        let containers =
            containers.map(|(name, series)| ContainerTracks { name, series, tracks: Track::all(series, spacing) });
        let (containers, whole) = (containers.collect(), Track::all(&series.whole, spacing));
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

    /// The UID in the series of kube-state-metrics that is nearest to `at`.
    fn listed_uid(&self, at: i64) -> Option<&'a String> {
        let metrics = [Metric::Limit, Metric::Request, Metric::PodLabels];
        let series = self.series.sets().flat_map(|set| metrics.into_iter().flat_map(|metric| set.all(metric)));
        series.filter_map(|(labels, curve)| Some((curve.distance(at), labels.get("uid")?))).min().map(|(_, uid)| uid)
    }
}

/// What is carried from step to step for one pod name.
#[derive(Default)]
pub struct PodState {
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

impl PodState {
    /// The pod at the end of `step` and the readings of its cgroups, with what had to be assumed for them.
    /// `labels` select it, and `has_limits` is whether kube-state-metrics gives any pod's limits.
    pub fn advance(
        &mut self,
        pod: &PodTracks,
        (step, labels, has_limits): (Step, Labels, bool),
        caveats: &mut BTreeSet<Caveat>,
    ) -> (Pod, Vec<CgroupReading>) {
        let current = Track::best(pod.tracks(), step.from, step.to);
        let uid = self.identify(pod, current, step);
        let is_listed = |labels: &Labels| labels.get("uid").is_some_and(|listed| **listed == *uid);
        let is_described = [Metric::Limit, Metric::Request, Metric::Owner, Metric::PodLabels]
            .iter()
            .any(|metric| pod.series.sets().any(|set| set.has(*metric)));
        let context = PodContext {
            step,
            uid: pod.series.sets().flat_map(SeriesSet::labels).any(is_listed).then_some(&*uid),
            limits_are_listed: has_limits && is_described,
        };
        let is_ours = |track: &&Track| track.pod_uid.as_deref().is_none_or(|theirs| *theirs == *uid);
        // A sandboxed runtime gives its containers no cgroup, or one in which nothing ever runs.
        let has_container_use = self.runs.values().next().is_some()
            || pod
                .containers
                .iter()
                .flat_map(|container| &container.tracks)
                .any(|track| track.reading(track.end).used > 0.0);

        let (mut containers, mut readings): (Vec<Container>, Vec<CgroupReading>) = match has_container_use {
            true => pod
                .containers
                .iter()
                .map(|container| self.container(pod, container, &context, is_ours, caveats))
                .unzip(),
            false => Default::default(),
        };
        let total = Track::best(pod.whole.iter().filter(is_ours), step.from, step.to).map(|track| {
            let mut own_caveats = BTreeSet::new();
            let (whole, reading) =
                self.whole.advance(Container::default(), (&pod.series.whole, track), &context, &mut own_caveats);
            (whole, reading, own_caveats)
        });
        let (mut limit, mut whole_reading) = (None, CgroupReading::Absent);
        match total {
            Some((whole, reading, own_caveats)) if !has_container_use => {
                (containers, whole_reading) = self.sandbox(pod, &context, (whole, reading, own_caveats), caveats);
                readings = vec![CgroupReading::Absent; containers.len()];
            }
            Some((_, reading, _)) => {
                limit = pod_limit(&reading, &containers, &readings);
                whole_reading = if limit.is_some() { reading } else { CgroupReading::Absent };
            }
            None => {}
        }
        readings.insert(0, whole_reading);

        let (namespace, name) = pod.name.clone();
        let owner = owner::from_series(&pod.series.whole, |labels| context.fits(labels)).unwrap_or_else(|| {
            caveats.insert(Caveat::OwnerFromName);
            owner::from_name(&name)
        });
        let mut labels = labels;
        let replica_set = owner.as_ref().filter(|owner| owner.kind == "ReplicaSet");
        let hash = replica_set.and_then(|owner| owner.name.rsplit_once('-')).map(|(_, hash)| hash.into());
        labels.extend(hash.map(|hash| (REVISION_LABELS[0].into(), hash)));
        self.created = self.created.or(containers.iter().filter_map(|container| container.started).min());
        let overhead = pod.series.whole.gauge(Metric::Overhead, step.to, |labels| context.fits(labels));
        let pod = Pod {
            namespace,
            name,
            node: current.and_then(|track| track.labels.get("node")).cloned(),
            labels,
            created: self.created,
            containers,
            limit,
            overhead: overhead.map(Cpu::from_cores),
            is_static: owner.as_ref().is_some_and(|owner| owner.kind == "Node"),
            owner,
            grace_seconds: 30,
            ready: true,
            uid: uid.clone(),
            ..Pod::default()
        };
        (pod, readings)
    }

    /// The UID of the pod that has this name now. If it is a new pod, all else is forgotten.
    fn identify(&mut self, pod: &PodTracks, current: Option<&Track>, step: Step) -> Uid {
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
            *self = PodState { uid: Some(uid.clone()), namesakes: self.namesakes, ..PodState::default() };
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
        is_ours: impl Fn(&&Track) -> bool + Copy,
        caveats: &mut BTreeSet<Caveat>,
    ) -> (Container, CgroupReading) {
        let (step, declared) = (context.step, context.declared(name, series));
        let is_init = series.has(Metric::InitLimit) || series.has(Metric::InitRequest);
        // cAdvisor reports a finished init container for some minutes more.
        let has_finished = |track: &&Track| {
            let outlived = pod.span.is_some_and(|(_, end)| end - track.end > 2 * track.spacing);
            is_init && outlived && track.last_growth <= Some(step.from)
        };
        let ours = || tracks.iter().filter(is_ours);
        if let Some(track) = Track::best(ours(), step.from, step.to).filter(|track| !has_finished(track)) {
            return self.runs.entry((*name).into()).or_default().advance(declared, (series, track), context, caveats);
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

    /// The containers of a pod that has only its total. `total` is its own cgroup, read as if it were a container.
    fn sandbox(
        &self,
        pod: &PodTracks,
        context: &PodContext,
        (whole, reading, mut own_caveats): (Container, CgroupReading, BTreeSet<Caveat>),
        caveats: &mut BTreeSet<Caveat>,
    ) -> (Vec<Container>, CgroupReading) {
        let regular =
            pod.containers.iter().filter(|each| each.series.has(Metric::Limit) || each.series.has(Metric::Request));
        let declared = regular.map(|each| context.declared(each.name, each.series));
        let mut containers: Vec<Container> =
            declared.map(|container| Container { running: true, started: whole.started, ..container }).collect();
        let mut reading = reading;
        if containers.is_empty() {
            let limit = reading.reading().and_then(|counters| counters.quota).map(|quota| quota.cpu());
            containers.push(Container { name: "(whole pod)".into(), id: None, limit, ..whole });
        } else if containers.iter().all(|container| container.limit.is_some()) {
            own_caveats.retain(|caveat| {
                !matches!(caveat, Caveat::NoLimitSeries | Caveat::LimitUnknown | Caveat::RequestFromShares)
            });
            reading = self.whole.reading();
        }
        caveats.extend(own_caveats.into_iter().chain([Caveat::OnlyPodTotal]));
        (containers, reading)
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
