//! One pod's latest counters, and its windows under the policies that select it.

use std::sync::Arc;

use crate::api::evidence::Evidence;
use crate::api::spec::Scope;
use crate::detect::rule::{JITTER, Timing};
use crate::detect::window::Gauge;
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::model::reading::{Sample, Slot, Step};
use crate::model::units::{Now, SECOND, nanos};

/// A pod that has been over a policy's threshold for long enough to matter to the guards.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub pod: Arc<Pod>,
    pub policy: Arc<Policy>,
    pub violating: bool,
    pub evidence: Evidence,
}

#[derive(Debug)]
pub struct Watch {
    pub policy: Arc<Policy>,
    pub timing: Timing,
    pub gauges: Vec<Gauge>,
}

impl Watch {
    /// The gauge that is nearest to a violation.
    pub fn worst(&self) -> Option<&Gauge> {
        self.gauges.iter().max_by_key(|gauge| (gauge.window.violating(), gauge.window.over(), gauge.plan.is_ok()))
    }
}

/// How long a pod must be over the threshold to count as a hot replica. It is at most half of the
/// window, so that a workload's replicas are counted before the first of them violates.
pub fn hot_after(timing: &Timing) -> u64 {
    timing.stretch.min(timing.window / 2)
}

#[derive(Debug, Default)]
pub struct Tracked {
    pub pod: Arc<Pod>,
    pub sample: Sample,
    /// Each slot's growth in the last sample, and that sample's nanoseconds.
    pub steps: Vec<Option<Step>>,
    pub length: u64,
    pub watches: Vec<Watch>,
    started: Vec<i64>,
    planned: bool,
}

impl Tracked {
    pub fn update(&mut self, pod: Arc<Pod>, now: Now) {
        let count = pod.containers.len();
        self.sample.slots.resize(count + 1, Slot::Absent);
        self.steps.resize(count + 1, None);
        self.started.resize(count, 0);
        for (index, container) in pod.containers.iter().enumerate() {
            let same_run = self.pod.containers.get(index).is_some_and(|old| {
                (&old.name, &old.id, old.running, old.started)
                    == (&container.name, &container.id, container.running, container.started)
            });
            if !same_run {
                // The API cuts start times to the second, so take the latest that it can have been.
                let age = container.started.map_or(0, |started| now.wall.duration_since(started).as_secs() - 1);
                self.started[index] = (nanos(now.mono) as i64).saturating_sub(age.max(0).saturating_mul(SECOND as i64));
                self.sample.slots[index + 1] = Slot::Absent;
                self.steps[index + 1] = None;
            }
        }
        self.pod = pod;
    }

    /// Follows exactly these policies, keeping the windows that still count.
    pub fn select<'a>(&mut self, policies: impl Iterator<Item = &'a Arc<Policy>>) {
        let mut before = std::mem::take(&mut self.watches);
        for policy in policies {
            let timing = policy.timing(&self.pod);
            let kept = before
                .iter_mut()
                .find(|old| old.policy.id == policy.id && old.timing == timing && old.policy.measures_like(policy));
            let mut gauges = kept.map(|old| std::mem::take(&mut old.gauges)).unwrap_or_default();
            let (wanted, alone) = match policy.spec.scope {
                Scope::Pod => (1, false),
                Scope::Container => (self.pod.containers.len(), true),
            };
            gauges.truncate(wanted);
            gauges.reserve_exact(wanted - gauges.len());
            gauges.extend((gauges.len()..wanted).map(|index| Gauge::new(alone.then_some(index))));
            self.watches.push(Watch { policy: policy.clone(), timing, gauges });
        }
        self.watches.shrink_to_fit();
        self.planned = false;
    }

    /// Takes the next sample. One that comes more than `max_gap` nanoseconds late restarts every window.
    pub fn observe(&mut self, sample: &Sample, max_gap: u64) {
        let from = self.sample.at;
        self.length = sample.at.saturating_sub(from);
        let continuous = (1..=max_gap).contains(&self.length);
        for (index, (slot, step)) in self.sample.slots.iter_mut().zip(&mut self.steps).enumerate() {
            let next = sample.slots.get(index).unwrap_or(&Slot::Absent);
            *step = next.since(slot).filter(|_| continuous);
            self.planned &= if step.is_some() { next.is_hollow() == slot.is_hollow() } else { next == slot };
            *slot = *next;
        }
        self.sample.at = sample.at;
        for watch in &mut self.watches {
            for gauge in &mut watch.gauges {
                if !self.planned {
                    gauge.replan(&self.pod, &self.sample.slots, &watch.policy, &self.started);
                }
                gauge.push(from, self.length.clamp(1, max_gap), &self.steps, &watch.timing);
            }
        }
        self.planned = true;
    }

    /// Whether some window is filling.
    pub fn is_warm(&self) -> bool {
        self.watches.iter().flat_map(|watch| &watch.gauges).any(|gauge| gauge.window.in_streak())
    }

    pub fn suspects(&self) -> impl Iterator<Item = Suspect> + '_ {
        self.watches.iter().filter_map(|watch| {
            let gauge = watch.worst().filter(|gauge| gauge.window.over() > 0)?;
            let counted = watch.policy.spec.budget.max_hot_percent.is_some();
            let enough = if counted { hot_after(&watch.timing) } else { watch.timing.window };
            if gauge.window.over() + JITTER < enough {
                return None;
            }
            Some(Suspect {
                pod: self.pod.clone(),
                policy: watch.policy.clone(),
                violating: gauge.window.violating(),
                evidence: gauge.evidence(&self.pod)?,
            })
        })
    }
}
