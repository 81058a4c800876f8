//! One container at one step of the replay: its limit, its request and its counters.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use jiff::Timestamp;

use super::caveat::Caveat;
use super::metric::Metric;
use super::store::{SeriesSet, run_id};
use super::track::{ScrapedCounters, Timestamps, Track, may_be_same_cgroup};
use crate::model::pod::{Container, Labels};
use crate::model::reading::{CgroupReading, Counters, Quota};
use crate::model::units::Cpu;

/// Where no series shows throttling, use from this share of the limit on is taken to be throttled.
const ASSUME_THROTTLED_FROM: f64 = 0.9;
/// 1,024 shares are a core. A container with no request gets this many.
const LEAST_SHARES: f64 = 2.0;

/// One step of the replay, in Unix milliseconds.
#[derive(Clone, Copy)]
pub struct ReplayStep {
    pub from: i64,
    pub to: i64,
}

/// What holds for all containers of a pod at one step.
pub struct PodContext<'a> {
    pub step: ReplayStep,
    /// An earlier pod can have had the same name, and its series can still go on.
    pub uid: &'a str,
    /// Whether kube-state-metrics has series with that UID. A static pod's cgroup is named for another.
    pub is_uid_listed: bool,
    /// Whether kube-state-metrics describes this pod, and gives limits. Then a limit that it does not give is not set.
    pub limits_are_listed: bool,
}

impl PodContext<'_> {
    /// Whether a series of kube-state-metrics can be of this pod.
    pub fn fits(&self, labels: &Labels) -> bool {
        !self.is_uid_listed || labels.get("uid").is_none_or(|uid| uid == self.uid)
    }

    /// The tracks that can be of this pod.
    pub fn own<'t, 's>(&self, tracks: &'t [Track<'s>]) -> impl Iterator<Item = &'t Track<'s>> {
        tracks.iter().filter(|track| track.pod_uid.as_ref().is_none_or(|uid| uid == self.uid))
    }

    /// A container as kube-state-metrics describes it.
    pub fn declared(&self, name: &str, series: &SeriesSet) -> Container {
        let cpu = |metrics: [Metric; 2]| {
            let cores =
                metrics.iter().find_map(|metric| series.gauge(*metric, self.step.to, |labels| self.fits(labels)));
            cores.filter(|cores| *cores > 0.0).map(Cpu::from_cores)
        };
        Container {
            name: name.into(),
            limit: cpu([Metric::Limit, Metric::InitLimit]),
            request: cpu([Metric::Request, Metric::InitRequest]),
            ..Container::default()
        }
    }
}

/// One run of a container, or of a pod's own cgroup. Its counters add up the growth of each step, so
/// they stay continuous when the steps come from different tracks or pages.
#[derive(Default)]
pub struct Run {
    id: Option<String>,
    started: Option<Timestamp>,
    counters: Counters,
    last: Option<ScrapedCounters>,
}

impl Run {
    /// Whether `track` is of a later run than this one.
    pub fn has_ended(&self, track: &Track, at: i64) -> bool {
        let is_other = self.id.as_deref().zip(run_id(track.labels)).is_some_and(|(ours, theirs)| ours != theirs);
        is_other || self.last.is_some_and(|last| track.reading(at).used < last.used / 2.0)
    }

    pub fn reading(&self) -> CgroupReading {
        CgroupReading::Read(self.counters)
    }

    /// Moves on by one step. `declared` is the container as kube-state-metrics describes it.
    pub fn advance(
        &mut self,
        declared: Container,
        series: &SeriesSet,
        track: &Track,
        pod: &PodContext,
        caveats: &mut BTreeSet<Caveat>,
    ) -> (Container, CgroupReading) {
        let (step, now) = (pod.step, track.reading(pod.step.to));
        let gauge = |metric: Metric| series.gauge(metric, step.to, |labels| may_be_same_cgroup(track.labels, labels));
        let quota =
            gauge(Metric::Quota).filter(|micros| *micros > 0.0).zip(NonZeroU32::new(track.period_micros as u32));
        let quota = quota.map(|(micros, period_micros)| Quota { micros: micros as u64, period_micros });
        let limit = quota.map(Quota::cpu).or(declared.limit);

        let is_new = self.last.is_none() || self.has_ended(track, step.to);
        let is_continued = !is_new && track.covers(step.from);
        if is_new {
            caveats.extend((self.last.is_some() && run_id(track.labels) == self.id.as_deref()).then_some(Caveat::Gaps));
            self.started = start_time(gauge(Metric::StartTime), track, now, limit);
            (self.id, self.counters.used_nanos) = (None, (now.used * 1e9) as u64);
        } else if !is_continued {
            caveats.insert(Caveat::Gaps);
        }
        if is_continued {
            self.add(track.reading(step.from), now, step, limit, quota.is_some(), caveats);
        } else {
            self.counters.epoch = self.counters.epoch.wrapping_add(1);
        }
        (self.last, self.counters.quota) = (Some(now), quota);
        self.id = self.id.take().or_else(|| run_id(track.labels).map(Into::into));
        caveats.extend(match track.timestamps {
            Timestamps::Original => None,
            Timestamps::CorrectedByPeriods => Some(Caveat::CorrectedTimestamps),
            Timestamps::Smoothed => Some(Caveat::SmoothedTimestamps),
        });

        let shares = gauge(Metric::Shares);
        let from_shares = shares.filter(|shares| *shares > LEAST_SHARES).map(|shares| (shares / 1.024).ceil() / 1000.0);
        let container = Container {
            running: true,
            id: Some(self.id.clone().unwrap_or_default()),
            image: track.labels.get("image").cloned(),
            started: self.started,
            request: declared.request.or(from_shares.map(Cpu::from_cores)),
            ..declared
        };
        if limit.is_none() {
            // The kernel counts periods only under a quota.
            if now.periods.or(now.throttled) > Some(0.0) {
                caveats.insert(Caveat::NoLimitSeries);
                return unknown(container);
            }
            // cAdvisor leaves the quota out where there is none, and gives the period all the same.
            if !pod.limits_are_listed && gauge(Metric::Period).is_none() {
                caveats.insert(if container.request.is_some() { Caveat::LimitUnknown } else { Caveat::NoLimitSeries });
            }
            caveats.extend((container.request != declared.request).then_some(Caveat::RequestFromShares));
        }
        (container, self.reading())
    }

    fn add(
        &mut self,
        then: ScrapedCounters,
        now: ScrapedCounters,
        step: ReplayStep,
        limit: Option<Cpu>,
        has_quota: bool,
        caveats: &mut BTreeSet<Caveat>,
    ) {
        let growth = |then: Option<f64>, now: Option<f64>| Some((now? - then?).max(0.0));
        let used = now.used - then.used;
        let throttled = growth(then.throttled, now.throttled).unwrap_or_else(|| {
            // Under the static CPU manager, a limit of whole cores has no quota and so no throttling.
            let may_be_enforced = |limit: &Cpu| has_quota || now.periods.is_some() || limit.cores().fract() != 0.0;
            let Some(limit) = limit.filter(may_be_enforced) else { return 0.0 };
            caveats.insert(Caveat::NoThrottling);
            f64::from(used * 1000.0 >= (step.to - step.from) as f64 * limit.cores() * ASSUME_THROTTLED_FROM)
        });
        let counters = &mut self.counters;
        counters.used_nanos = counters.used_nanos.saturating_add((used * 1e9).ceil() as u64);
        counters.periods =
            counters.periods.saturating_add(growth(then.periods, now.periods).unwrap_or(0.0).ceil() as u64);
        counters.throttled_periods = counters.throttled_periods.saturating_add(throttled.ceil() as u64);
    }
}

/// A running container whose use cannot be compared with its limit. It needs some limit all the same:
/// the detector leaves out a container that has none, and would evaluate the pod by the others.
pub fn unknown(container: Container) -> (Container, CgroupReading) {
    (Container { running: true, limit: container.limit.or(Some(Cpu::MAX)), ..container }, CgroupReading::Unreadable)
}

/// Without a series for it, the counters show how long the container has run at least.
fn start_time(stated: Option<f64>, track: &Track, now: ScrapedCounters, limit: Option<Cpu>) -> Option<Timestamp> {
    let by_periods = now.periods.unwrap_or(0.0) * track.period_micros / 1e6;
    let by_use = limit.map_or(0.0, |limit| now.used / limit.cores());
    let latest = now.at as f64 / 1000.0 - by_periods.max(by_use);
    // A series with no `id` goes on through restarts, and a page has only its latest start.
    let second = stated.filter(|stated| *stated <= now.at as f64 / 1000.0).unwrap_or(latest);
    Timestamp::from_second(second.max(0.0) as i64).ok()
}
