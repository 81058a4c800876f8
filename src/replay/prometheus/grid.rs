//! Turns a namespace's series into what an agent would have seen, on a fixed beat.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::curve::Curve;
use super::page::{Facts, LIMIT, PERIOD, PERIODS, Page, QUOTA, REQUEST, SHARES, STARTED, THROTTLED, USAGE};
use crate::model::pod::{Container, Owner, Pod, REVISION_LABELS, Uid};
use crate::model::pod_cgroup::pod_keys;
use crate::model::reading::{CgroupReading, Counters, Quota, Sample};
use crate::model::units::{Cpu, Now};
use crate::replay::Entry;
use crate::text::digest;

/// How long a series that has stopped is remembered, in case it only has a gap.
const REMEMBER_MILLIS: i64 = 6 * 3600 * 1000;

/// One container's series between two restarts.
#[derive(Default)]
struct Run {
    usage: Curve,
    periods: Curve,
    throttled: Curve,
    quota: Curve,
}

#[derive(Default)]
struct Runs {
    /// By cgroup path, which some set-ups drop.
    by_id: BTreeMap<String, Run>,
    limit: Curve,
}

#[derive(Default)]
struct History {
    containers: BTreeMap<String, Runs>,
    facts: Facts,
    node: Option<String>,
    told: Option<Arc<Pod>>,
}

#[derive(Default)]
pub struct Grid {
    pub namespace: String,
    pods: BTreeMap<String, History>,
    /// Whether some container was in a gap at some beat.
    pub has_gaps: bool,
}

impl Grid {
    pub fn new(namespace: &str) -> Grid {
        Grid { namespace: namespace.into(), ..Grid::default() }
    }

    /// `reached` is the last beat that has been played.
    pub fn absorb(&mut self, page: Page, reached: i64) {
        for series in page.series {
            let pod = self.pods.entry(series.label("pod").into()).or_default();
            pod.node = series.metric.get("node").cloned().or(pod.node.take());
            let runs = pod.containers.entry(series.label("container").into()).or_default();
            let curve = match series.label("__name__") {
                LIMIT => &mut runs.limit,
                name => {
                    let run = runs.by_id.entry(series.label("id").into()).or_default();
                    match name {
                        USAGE => &mut run.usage,
                        PERIODS => &mut run.periods,
                        THROTTLED => &mut run.throttled,
                        QUOTA => &mut run.quota,
                        _ => continue,
                    }
                }
            };
            curve.forget_before(reached);
            curve.extend(series.values.iter().map(|sample| sample.0));
        }
        for (name, facts) in page.facts {
            self.pods.entry(name).and_modify(|pod| pod.facts = facts);
        }
        self.pods.retain(|_, pod| {
            let runs = pod.containers.values_mut().map(|runs| &mut runs.by_id);
            let recent = |run: &Run| run.usage.ends() > Some(reached - REMEMBER_MILLIS);
            let left: usize = runs
                .map(|runs| {
                    runs.retain(|_, run| recent(run));
                    runs.len()
                })
                .sum();
            left > 0 || pod.told.is_some()
        });
    }

    /// Tells of pods that came, changed or went, and adds the samples at Unix millisecond `at`.
    pub fn beat(&mut self, at: Timestamp, gap: i64, tell: &mut dyn FnMut(&Entry), samples: &mut Vec<(Uid, Sample)>) {
        let millis = at.as_millisecond();
        let now = Now { mono: Duration::from_millis(millis.unsigned_abs()), wall: at };
        for (name, history) in
            self.pods.iter_mut().filter(|(_, history)| !history.facts.labels.is_empty() || history.told.is_some())
        {
            let seen = history.at(&self.namespace, name, at, gap);
            if let Some(gone) = history.told.take_if(|told| seen.as_ref().is_none_or(|(pod, _)| pod.uid != told.uid)) {
                tell(&Entry::Gone(gone.uid.clone()));
            }
            let Some((pod, slots)) = seen else { continue };
            self.has_gaps |= slots.contains(&CgroupReading::Unreadable);
            samples.push((pod.uid.clone(), Sample { at: millis.unsigned_abs() * 1_000_000, slots }));
            if history.told.as_deref() != Some(&pod) {
                tell(&Entry::Pod(history.told.insert(Arc::new(pod)).clone(), now));
            }
        }
    }
}

impl History {
    fn at(&self, namespace: &str, name: &str, at: Timestamp, gap: i64) -> Option<(Pod, Vec<CgroupReading>)> {
        let (millis, no_values) = (at.as_millisecond(), HashMap::new());
        let (mut containers, mut slots, mut uid) = (Vec::new(), vec![CgroupReading::Absent], None);
        for (name, runs) in &self.containers {
            let fact = |metric: &str| self.facts.values.get(name).unwrap_or(&no_values).get(metric).copied();
            // From the back, as a series with an id has the throttling too.
            let current = runs.by_id.iter().rev().find(|(_, run)| run.usage.spans(millis));
            let Some((id, run)) = current else {
                containers.push(Container { name: name.clone(), ..Container::default() });
                slots.push(CgroupReading::Absent);
                continue;
            };
            uid = uid.or_else(|| id.split('/').find_map(|folder| pod_keys(folder).next()));
            let before = self.told.iter().flat_map(|pod| &pod.containers).find(|old| old.name == *name);
            let started = match before {
                Some(before) if before.id.as_ref() == Some(id) => before.started,
                Some(_) => Some(at),
                None => fact(STARTED).and_then(|second| Timestamp::from_second(second as i64).ok()).or(Some(at)),
            };
            // 1,024 shares are a core, and 2 is the least, which a container with no request gets.
            let shares = fact(SHARES).filter(|shares| *shares > 2.0).map(|shares| (shares / 1.024).ceil() / 1000.0);
            containers.push(Container {
                name: name.clone(),
                running: true,
                image: None,
                id: Some(id.clone()),
                started,
                limit: runs.limit.gauge(millis).map(Cpu::from_cores),
                request: fact(REQUEST).or(shares).map(Cpu::from_cores),
            });
            let period = NonZeroU32::new(fact(PERIOD).unwrap_or(100_000.0) as u32);
            let count = |curve: &Curve| curve.counter(millis, gap).unwrap_or(0.0) as u64;
            slots.push(run.usage.counter(millis, gap).map_or(CgroupReading::Unreadable, |seconds| {
                CgroupReading::Read(Counters {
                    epoch: digest(&[id]) as u32,
                    used_nanos: (seconds * 1e9) as u64,
                    periods: count(&run.periods),
                    throttled_periods: count(&run.throttled),
                    throttled_nanos: 0,
                    quota: run
                        .quota
                        .gauge(millis)
                        .zip(period)
                        .map(|(micros, period_micros)| Quota { micros: micros as u64, period_micros }),
                })
            }));
        }
        let first_start = containers.iter().filter_map(|container| container.started).min()?;
        let uid: Uid = uid.unwrap_or_else(|| format!("{namespace}/{name}")).into();
        let owner = self
            .facts
            .owner
            .clone()
            .or_else(|| owner_by_name(name))
            .filter(|owner| !matches!(owner.kind.as_str(), "" | "<none>"));
        let mut labels = self.facts.labels.clone();
        let replica_set =
            owner.as_ref().filter(|owner| owner.kind == "ReplicaSet").and_then(|owner| owner.name.rsplit_once('-'));
        labels.extend(replica_set.map(|(_, hash)| (REVISION_LABELS[0].into(), hash.into())));
        let pod = Pod {
            namespace: namespace.into(),
            name: name.into(),
            node: self.node.clone(),
            labels,
            created: self.told.as_ref().filter(|told| told.uid == uid).map_or(Some(first_start), |told| told.created),
            uid,
            containers,
            is_static: owner.as_ref().is_some_and(|owner| owner.kind == "Node"),
            owner,
            grace_seconds: 30,
            ready: true,
            ..Pod::default()
        };
        Some((pod, slots))
    }
}

/// Controllers end their pods' names in an ordinal, or in five characters with no vowel.
fn owner_by_name(pod: &str) -> Option<Owner> {
    let generated = |part: &str| part.chars().all(|c| "bcdfghjklmnpqrstvwxz2456789".contains(c));
    let (name, suffix) = pod.rsplit_once('-')?;
    let kind = match name.rsplit_once('-') {
        Some((_, hash)) if suffix.len() == 5 && generated(suffix) && hash.len() >= 6 && generated(hash) => "ReplicaSet",
        _ if suffix.len() == 5 && generated(suffix) => "Controller",
        _ if suffix.parse::<u32>().is_ok() => "StatefulSet",
        _ => return None,
    };
    Some(Owner { kind: kind.into(), name: name.into(), ..Owner::default() })
}
