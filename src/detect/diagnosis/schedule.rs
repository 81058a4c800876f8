//! When a pod is observed: seldom while it is calm, at once when it turns hot, and then as often as `forSeconds` needs.

use std::cmp::Ordering;

use crate::detect::series::JITTER;
use crate::model::inspection::SECONDS_BETWEEN_QUESTIONS;
use crate::model::observation::{Observation, Traffic};
use crate::model::units::{MonoNanos, Nanos, SECOND, seconds};

/// A pod that is under its threshold for less than this stays in the same hot period.
pub(super) const PAUSE: Nanos = 10 * SECOND;
/// After a pod starts, ends a hot period or first has traffic, it is observed in this many rounds in a row. The
/// diagnosis then soon has calm traffic to compare with.
const EARLY_ROUNDS: u8 = 4;
/// Bytes a second. Less is no traffic.
const IDLE_RATE: f64 = 50.0;
const LONGEST_ROUND: Nanos = 15 * SECOND;
/// A `forSeconds` below this is short.
const SHORT_WINDOW: Nanos = 60 * SECOND;
/// Under a short `forSeconds`, a pod is observed at least this many times in each window, until it has been hot for two
/// windows.
const GAPS_IN_A_WINDOW: u64 = 4;
/// Observations are never closer than this, as threads' times are counted in steps of 10 ms.
const SHORTEST_GAP: Nanos = 2 * SECOND;
/// If two observations are further apart than this, an observation between them has failed or come too late.
pub(super) const LONGEST_STEP: Nanos = 90 * SECOND;

/// Calm pods are observed together, in rounds. This is the time between two, for a sample interval.
pub fn calm_round(interval: Nanos) -> Nanos {
    (15 * interval).min(LONGEST_ROUND)
}

/// What a pod's latest sample shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heat {
    Calm,
    /// The pod was over a threshold a moment ago.
    Pausing,
    Hot,
}

#[derive(Debug, Default)]
pub struct ObservationSchedule {
    /// When the present hot period began, and when the pod was last seen hot or pausing.
    heat: Option<(MonoNanos, MonoNanos)>,
    hot_observations: usize,
    last_observed: Option<MonoNanos>,
    /// Whether no observation of the present hot period has succeeded yet.
    begins_heat: bool,
    rounds: CalmRounds,
    early_rounds_done: u8,
    has_traffic: bool,
    /// The time and the counters of the last result.
    last_result: (MonoNanos, Traffic),
}

impl ObservationSchedule {
    /// Whether to observe a pod that is not hot now.
    pub fn due_while_calm(&mut self, heat: Heat, now: MonoNanos, used_nanos: Nanos, is_round: bool) -> bool {
        self.heat = self.heat.filter(|(_, last)| now.since(*last) <= PAUSE || heat == Heat::Pausing);
        if let Some((_, last)) = &mut self.heat {
            *last = if heat == Heat::Pausing { now } else { *last };
            return false;
        }
        let due = is_round && self.rounds.is_due(now, used_nanos) || self.last_observed.is_none();
        self.last_observed = due.then_some(now).or(self.last_observed);
        due
    }

    /// `window` is the shortest `forSeconds`, and `deadlines` are the times at which a sign will have held long enough.
    pub fn due_while_hot(&mut self, now: MonoNanos, window: Nanos, deadlines: &[MonoNanos]) -> bool {
        let began = self.heat.filter(|(_, last)| now.since(*last) <= PAUSE).map_or(now, |(began, _)| began);
        (self.heat, self.rounds.pace, self.early_rounds_done) = (Some((began, now)), EVERY_ROUND, 0);
        let Some(last) = self.last_observed.filter(|last| *last >= began) else {
            (self.last_observed, self.hot_observations, self.begins_heat) = (Some(now), 1, true);
            return true;
        };
        // A sign is timed from the first observation that shows it, so they begin close together. Each is costly, so they then
        // spread out.
        let mut gap =
            SECONDS_BETWEEN_QUESTIONS[self.hot_observations.clamp(1, SECONDS_BETWEEN_QUESTIONS.len()) - 1] * SECOND;
        if window < SHORT_WINDOW && last - began < window * 2 {
            gap = gap.min(window / GAPS_IN_A_WINDOW);
        }
        let deadline = deadlines.iter().copied().filter(|deadline| *deadline > last + JITTER).min();
        // An observation that would come shortly before a deadline is left out.
        let due = deadline.filter(|deadline| *deadline < last + gap + gap / 2).unwrap_or(last + gap);
        let is_due = now + JITTER >= due.max(last + SHORTEST_GAP);
        if is_due {
            (self.last_observed, self.hot_observations) = (Some(now), self.hot_observations + 1);
        }
        is_due
    }

    /// Whether the next hot observation begins a hot period. If that observation is late or fails, the following one
    /// begins the period instead.
    pub fn begins_heat(&self) -> bool {
        self.begins_heat
    }

    /// Takes the result of an observation. For a calm pod, the result decides when the next observation is due.
    pub fn observed(&mut self, observation: &Observation) {
        self.begins_heat &= !observation.begins_heat || observation.failure.is_some();
        if observation.failure.is_some() || observation.hot {
            return;
        }
        let (at, before) = std::mem::replace(&mut self.last_result, (observation.at, observation.traffic));
        let sent = observation.traffic.sent_bytes.saturating_sub(before.sent_bytes);
        let has_traffic = sent as f64 > IDLE_RATE * seconds(observation.at.since(at));
        let began = has_traffic && !self.has_traffic;
        self.has_traffic = has_traffic;
        self.early_rounds_done = if began { 1 } else { self.early_rounds_done.saturating_add(1) };
        let pace = if has_traffic { SERVING } else { IDLE };
        (self.rounds.pace, self.rounds.since_observed) = match self.early_rounds_done.cmp(&EARLY_ROUNDS) {
            Ordering::Less => (EVERY_ROUND, 0),
            // Pods that began together are spread over the rounds.
            Ordering::Equal => (pace, (observation.used_nanos / 1000 % u64::from(pace.latest)) as u8),
            Ordering::Greater => (pace, 0),
        };
    }
}

/// How often a calm pod is observed, in rounds. The samples give the pod's CPU use at no extra cost, and a change in
/// traffic also changes that use. So the pod is observed in the `latest` round, or from the `earliest` round on if its
/// use has changed by the factor `change`.
#[derive(Clone, Copy, Debug, Default)]
struct Pace {
    earliest: u8,
    latest: u8,
    change: f64,
}

const EVERY_ROUND: Pace = Pace { earliest: 0, latest: 0, change: 1.0 };
const IDLE: Pace = Pace { earliest: 1, latest: 8, change: 1.25 };
/// A pod with traffic costs more to observe.
const SERVING: Pace = Pace { earliest: 2, latest: 16, change: 2.0 };
/// In cores. A smaller change is noise.
const LEAST_CHANGE: f64 = 0.0005;

#[derive(Debug, Default)]
struct CalmRounds {
    pace: Pace,
    since_observed: u8,
    /// The time of the last round, and the pod's CPU time then.
    last: (MonoNanos, Nanos),
    /// The pod's CPU use in the round before its last observation.
    cores_then: f64,
}

impl CalmRounds {
    fn is_due(&mut self, now: MonoNanos, used_nanos: Nanos) -> bool {
        let (at, used_then) = std::mem::replace(&mut self.last, (now, used_nanos));
        let cores = used_nanos.saturating_sub(used_then) as f64 / now.since(at).max(1) as f64;
        let (low, high) = (cores.min(self.cores_then), cores.max(self.cores_then));
        let has_changed = high > low * self.pace.change + LEAST_CHANGE;
        self.since_observed = self.since_observed.saturating_add(1);
        let due = self.since_observed >= if has_changed { self.pace.earliest } else { self.pace.latest };
        if due {
            self.cores_then = cores;
        }
        due
    }
}
