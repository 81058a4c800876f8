//! When a pod is observed: seldom while it is calm, at once when it turns hot, and then as often as `forSeconds` needs.

use std::cmp::Ordering;

use super::connections::MAX_TRUSTED_AGE;
use super::hot_pace::{HotGaps, HotPace};
use crate::model::observation::{Observation, Traffic};
use crate::model::units::{SECOND, seconds};

/// A shorter pause does not end a heat.
const PAUSE: u64 = 10 * SECOND;
/// After a start, a heat or the first traffic, a pod is observed in this many rounds in a row, so that it soon has a past.
const EARLY_ROUNDS: u8 = 4;
/// Bytes a second. Less is no traffic.
const IDLE_RATE: f64 = 50.0;
const LONGEST_ROUND: u64 = 15 * SECOND;

/// Calm pods are observed together, in rounds. This is the time between two, for a sample interval.
pub fn calm_round(interval: u64) -> u64 {
    (15 * interval).min(LONGEST_ROUND)
}

/// What a pod's latest sample shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heat {
    Calm,
    /// It was over a threshold a moment ago.
    Pausing,
    Hot,
    /// If it stays hot, the next sample finds it in violation.
    AboutToViolate,
}

/// Times are in monotonic nanoseconds.
#[derive(Debug, Default)]
pub struct Schedule {
    /// When the present heat began, and when the pod was last seen in it.
    heat: Option<(u64, u64)>,
    last_observed: Option<u64>,
    rounds: CalmRounds,
    early_rounds_done: u8,
    hot_pace: HotPace,
    has_traffic: bool,
    /// The time and the counters of the last result.
    last_result: (u64, Traffic),
}

impl Schedule {
    /// Whether to observe the pod now, and if so whether as a hot one.
    pub fn due(&mut self, heat: Heat, gaps: HotGaps, now: u64, used_nanos: u64, is_round: bool) -> Option<bool> {
        let ongoing = self.heat.filter(|(_, last)| now.saturating_sub(*last) <= PAUSE || heat == Heat::Pausing);
        let due = match (heat, ongoing) {
            (Heat::Calm | Heat::Pausing, Some((began, last))) => {
                self.heat = Some((began, if heat == Heat::Pausing { now } else { last }));
                false
            }
            (Heat::Calm | Heat::Pausing, None) => {
                self.heat = None;
                is_round && self.rounds.is_due(now, used_nanos) || self.last_observed.is_none()
            }
            (Heat::Hot | Heat::AboutToViolate, _) => {
                let began = ongoing.map_or(now, |(began, _)| began);
                (self.heat, self.rounds.pace, self.early_rounds_done) = (Some((began, now)), EVERY_ROUND, 0);
                let last = self.last_observed.filter(|last| *last >= began);
                let due = heat == Heat::AboutToViolate
                    || last.is_none_or(|last| self.hot_pace.is_due(gaps, began, last, now));
                // A recheck leaves `last_observed` alone, so that the regular observations keep their times.
                if self.hot_pace.take_recheck(gaps, now) && !due {
                    return Some(true);
                }
                due
            }
        };
        self.last_observed = if due { Some(now) } else { self.last_observed };
        due.then_some(heat >= Heat::Hot)
    }

    /// Takes the result, which decides when the next observation is due.
    pub fn observed(&mut self, observation: &Observation) {
        if observation.failure.is_some() {
            return;
        }
        let (at, before) = std::mem::replace(&mut self.last_result, (observation.at, observation.traffic));
        if observation.hot {
            self.hot_pace.observed(observation, &before);
            return;
        }
        let sent = observation.traffic.sent_bytes.saturating_sub(before.sent_bytes);
        let has_traffic = sent as f64 > IDLE_RATE * seconds(observation.at.saturating_sub(at));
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

/// How often a calm pod is observed, in rounds. Its CPU use is known for free, and a change in its traffic shows
/// there, so it waits for the `latest` round unless its use changes by the factor `change`.
#[derive(Clone, Copy, Debug, Default)]
struct Pace {
    earliest: u8,
    latest: u8,
    change: f64,
}

const EVERY_ROUND: Pace = Pace { earliest: 0, latest: 0, change: 1.0 };
const IDLE: Pace = Pace { earliest: 1, latest: 8, change: 1.25 };
/// A pod with traffic costs more to observe, but its table of sockets must stay new enough to trust.
const SERVING: Pace = Pace { earliest: 2, latest: (MAX_TRUSTED_AGE / LONGEST_ROUND) as u8, change: 2.0 };
/// In cores. A smaller change is noise.
const LEAST_CHANGE: f64 = 0.0005;

#[derive(Debug, Default)]
struct CalmRounds {
    pace: Pace,
    since_observed: u8,
    /// The time of the last round, and the pod's CPU time then.
    last: (u64, u64),
    /// Its use in the round that ended when it was last observed.
    cores_then: f64,
}

impl CalmRounds {
    fn is_due(&mut self, now: u64, used_nanos: u64) -> bool {
        let (at, used_then) = std::mem::replace(&mut self.last, (now, used_nanos));
        let cores = used_nanos.saturating_sub(used_then) as f64 / now.saturating_sub(at).max(1) as f64;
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
