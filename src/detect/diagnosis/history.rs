//! What is remembered of a pod's observations: its latest calm time, and the hot period that it is in.

use super::hot_period::HotPeriod;
use super::listeners::UsedListeners;
use super::past::CalmObservations;
use super::schedule::LONGEST_STEP;
use super::stack;
use crate::api::stack::StackEvidence;
use crate::model::observation::Observation;
use crate::model::pod::Pod;
use crate::model::units::{MonoNanos, Nanos, SECOND};

/// A shorter hot period is a burst, and counts as a part of the calm time around it.
const LONG_HOT_PERIOD: Nanos = 10 * SECOND;
/// Once a pod's threads have been seen to sleep, its waits for a CPU are not counted as use for this long.
const WAITS_IGNORED_FOR: Nanos = 15 * SECOND;

#[derive(Clone, Debug, Default)]
enum HotOrCalm {
    /// Its observations go to `History::calm`.
    #[default]
    Calm,
    /// A long hot period has ended. These observations replace `History::calm` once there are enough of them.
    Recovering(CalmObservations),
    /// With the observations of the recovery that this period interrupted.
    Hot(Box<HotPeriod>, Option<CalmObservations>),
}

#[derive(Clone, Debug, Default)]
pub struct History {
    state: HotOrCalm,
    calm: CalmObservations,
    used_listeners: UsedListeners,
    /// When a step last had no thread that wanted a whole core.
    last_seen_sleeping: Option<MonoNanos>,
    /// Why the latest observation failed.
    pub(super) failure: Option<String>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.latest().is_none() && self.failure.is_none()
    }

    /// Whether the latest observation could be made, if one was tried.
    pub fn is_readable(&self) -> Option<bool> {
        (!self.is_empty()).then_some(self.failure.is_none())
    }

    fn latest(&self) -> Option<&Observation> {
        match &self.state {
            HotOrCalm::Calm => self.calm.0.last(),
            HotOrCalm::Recovering(since) => since.0.last().or(self.calm.0.last()),
            HotOrCalm::Hot(period, _) => Some(&period.latest),
        }
    }

    fn hot_period(&self) -> Option<&HotPeriod> {
        if let HotOrCalm::Hot(period, _) = &self.state { Some(period) } else { None }
    }

    /// The observations from which a replay can make this history again, oldest first. The signs then begin anew.
    pub fn observations(&self) -> impl Iterator<Item = &Observation> {
        self.calm.0.iter().chain(self.hot_period().map(|period| &period.first))
    }

    /// The present hot period, unless its observations are out of date.
    pub(super) fn hot_period_at(&self, now: MonoNanos) -> Option<&HotPeriod> {
        self.hot_period().filter(|it| self.failure.is_none() && now.since(it.latest.at) <= LONGEST_STEP)
    }

    pub fn stack(&self, now: MonoNanos) -> Option<StackEvidence> {
        stack::evidence(self.hot_period_at(now)?.latest.inspection.as_ref()?)
    }

    /// Whether a pod that waits for a CPU may be a starved loop. Only the pod's threads can show that, and they are
    /// read only once the pod is hot.
    pub fn may_loop(&self, now: MonoNanos) -> bool {
        self.failure.is_none() && self.last_seen_sleeping.is_none_or(|at| now >= at.saturating_add(WAITS_IGNORED_FOR))
    }

    pub fn has_sign(&self) -> bool {
        self.hot_period().is_some_and(|period| !period.signs.is_empty())
    }

    /// The times at which the present signs will have held for `window`.
    pub fn sign_deadlines(&self, pod: &Pod, window: Nanos) -> Vec<MonoNanos> {
        let Some(period) = self.hot_period() else { return Vec::new() };
        let stuck_in = period.stuck_in(pod);
        period.signs.iter().chain(&stuck_in).map(|held| held.since().saturating_add(held.needs(window))).collect()
    }

    pub fn push(&mut self, pod: &Pod, observation: &Observation) {
        self.failure.clone_from(&observation.failure);
        if self.failure.is_some() {
            if let HotOrCalm::Hot(period, _) = &mut self.state {
                period.forget_signs();
            }
            return;
        }
        if self.latest().is_some_and(|latest| !follows(observation, latest)) {
            *self = History::default();
        }
        self.used_listeners.update(pod, observation);
        let state = match std::mem::take(&mut self.state) {
            HotOrCalm::Hot(period, recovery) if !observation.hot || observation.begins_heat => {
                self.end(&period, recovery)
            }
            state => state,
        };
        self.state = match (state, observation.hot) {
            (HotOrCalm::Hot(mut period, recovery), _) => {
                let is_first_step = period.rates.is_none();
                period.advance(pod, observation, &self.used_listeners, &self.calm, recovery.is_none());
                let sleeps = !period.hottest.iter().any(|thread| thread.wants_a_core(is_first_step));
                self.last_seen_sleeping = sleeps.then_some(observation.at);
                HotOrCalm::Hot(period, recovery)
            }
            (HotOrCalm::Calm, true) => HotOrCalm::Hot(Box::new(HotPeriod::new(observation)), None),
            (HotOrCalm::Recovering(since), true) => HotOrCalm::Hot(Box::new(HotPeriod::new(observation)), Some(since)),
            (HotOrCalm::Calm, false) => {
                self.calm.push(observation);
                HotOrCalm::Calm
            }
            (HotOrCalm::Recovering(mut since), false) => {
                since.push(observation);
                if !since.are_enough() {
                    HotOrCalm::Recovering(since)
                } else {
                    self.calm = since;
                    HotOrCalm::Calm
                }
            }
        };
    }

    /// Gives the state that follows a hot period.
    fn end(&mut self, period: &HotPeriod, recovery: Option<CalmObservations>) -> HotOrCalm {
        if !self.calm.are_enough() {
            // Many programs are hot as they start. Their calm time begins about where they were last seen hot.
            self.calm = CalmObservations::default();
            self.calm.push(&period.latest);
            HotOrCalm::Calm
        } else if period.latest.at.since(period.first.at) >= LONG_HOT_PERIOD {
            HotOrCalm::Recovering(CalmObservations::default())
        } else {
            recovery.map_or(HotOrCalm::Calm, HotOrCalm::Recovering)
        }
    }
}

/// The counters of a network namespace fall only when the pod's sandbox is made anew.
fn follows(next: &Observation, last: &Observation) -> bool {
    next.at > last.at
        && next.used_nanos >= last.used_nanos
        && next.traffic.sent_bytes >= last.traffic.sent_bytes
        && next.traffic.received_bytes >= last.traffic.received_bytes
        && next.written_segments() >= last.written_segments()
}
