//! When a pod is observed: seldom while it is calm, at once when it turns hot, and then as often as `forSeconds` needs.

use std::cmp::Ordering;

use super::history::written;
use super::rule::MAX_UNFINISHED;
use super::stretch::needed_for;
use crate::model::observation::{ConnectionState, Observation, Traffic};
use crate::model::units::{SECOND, seconds};

/// The usual time between two observations of a hot pod lies between these.
const MIN_HOT_GAP: u64 = 3 * SECOND;
pub(super) const MAX_HOT_GAP: u64 = 15 * SECOND;
/// The second observation shows how a busy pod behaves before one of its requests hangs, so it comes early.
const MAX_FIRST_GAP: u64 = 6 * SECOND;
/// A pod that begins to look stuck is observed more often for a while, but no more than once in this time.
const SUSPECT_AGAIN_AFTER: u64 = 120 * SECOND;
/// A shorter pause does not end a heat.
const PAUSE: u64 = 10 * SECOND;
/// After a start, a heat or the first traffic, a pod is observed in this many rounds in a row, so that it soon has a past.
const EARLY_ROUNDS: u8 = 4;
/// Bytes a second. Less is no traffic.
const IDLE_RATE: f64 = 50.0;

/// Calm pods are observed together, in rounds. This is the time between two, for a sample interval.
pub fn calm_round(interval: u64) -> u64 {
    (15 * interval).min(15 * SECOND)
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

/// The times between a hot pod's observations, until the signs of a stuck pod can have lasted as long as `needed`.
#[derive(Clone, Copy, Debug)]
pub struct HotGaps {
    after_first: u64,
    after_second: u64,
    after_others: u64,
    needed: u64,
    /// The time from the first observation to the last one before `forSeconds` ends.
    until_last: u64,
    half_sample: u64,
}

impl HotGaps {
    /// The first observation may catch a pod just before it hangs. So the second comes in time for what it shows to
    /// last for `needed` before `window` ends, and the third in time for the signs that need only half of that.
    pub fn new(window: u64, sample_length: u64) -> HotGaps {
        let needed = needed_for(window);
        let spare = window.saturating_sub(needed).saturating_sub(sample_length.saturating_mul(3));
        HotGaps {
            after_first: spare.clamp(SECOND, MAX_FIRST_GAP),
            after_second: (needed / 2).clamp(MIN_HOT_GAP, MAX_HOT_GAP),
            after_others: (needed / 2).saturating_add(sample_length).clamp(MIN_HOT_GAP, MAX_HOT_GAP),
            needed,
            until_last: window.saturating_sub(sample_length.saturating_mul(2)),
            half_sample: sample_length / 2,
        }
    }
}

/// One way in which a hot pod can look stuck.
#[derive(Debug, Default)]
struct Suspicion {
    /// When it last began to look so, and whether it still does.
    began: Option<u64>,
    holds: bool,
}

impl Suspicion {
    fn update(&mut self, holds: bool, now: u64) {
        let held = std::mem::replace(&mut self.holds, holds);
        if holds && !held && self.began.is_none_or(|at| now >= at + SUSPECT_AGAIN_AFTER) {
            self.began = Some(now);
        }
    }
}

/// Under overload a program closes sockets seconds after their clients gave up, and otherwise at once. The usual gaps
/// are too long to tell which, so a table with a few abandoned sockets is read again soon.
#[derive(Debug, Default)]
struct Recheck {
    /// The time of the latest observation, if it had such a table.
    wanted_since: Option<u64>,
    last_made: Option<u64>,
}

impl Recheck {
    fn is_due(&mut self, gaps: HotGaps, now: u64) -> bool {
        let is_allowed = |since: &u64| self.last_made.is_none_or(|made| *since > made + gaps.needed / 2);
        let wanted_since = self.wanted_since.filter(is_allowed);
        let due = wanted_since.is_some_and(|since| now.saturating_add(gaps.half_sample) >= since + MIN_HOT_GAP);
        self.last_made = if due { Some(now) } else { self.last_made };
        due
    }
}

/// Times are in monotonic nanoseconds.
#[derive(Debug, Default)]
pub struct Schedule {
    /// When the present heat began, and when the pod was last seen in it.
    heat: Option<(u64, u64)>,
    last_observed: Option<u64>,
    rounds: CalmRounds,
    early_rounds_done: u8,
    silence: Suspicion,
    abandoned_socket: Suspicion,
    recheck: Recheck,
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
                let gap = |last: u64| self.hot_gap(gaps, began, last).saturating_sub(gaps.half_sample);
                let due = heat == Heat::AboutToViolate || last.is_none_or(|last| now.saturating_sub(last) >= gap(last));
                if self.recheck.is_due(gaps, now) && !due {
                    return Some(true);
                }
                due
            }
        };
        self.last_observed = if due { Some(now) } else { self.last_observed };
        due.then_some(heat >= Heat::Hot)
    }

    fn hot_gap(&self, gaps: HotGaps, began: u64, last_observed: u64) -> u64 {
        let suspected = self.silence.began.max(self.abandoned_socket.began).unwrap_or(0);
        let hot_for = last_observed.saturating_sub(began);
        let gap = match hot_for {
            0 => gaps.after_first,
            _ if hot_for < gaps.needed / 2 => gaps.after_second,
            _ if last_observed.saturating_sub(began.max(suspected)) < gaps.needed => gaps.after_others,
            _ => MAX_HOT_GAP,
        };
        // An observation that would come shortly before the last one is left out.
        let until_last = gaps.until_last.saturating_sub(hot_for);
        if (gap..gap + gap / 2).contains(&until_last) { until_last } else { gap }
    }

    /// Takes the result, which decides when the next observation is due.
    pub fn observed(&mut self, observation: &Observation) {
        if observation.failure.is_some() {
            return;
        }
        let (at, before) = std::mem::replace(&mut self.last_result, (observation.at, observation.traffic));
        if observation.hot {
            let connections = observation.connections.iter().flatten();
            let abandoned = connections.filter(|connection| connection.state == ConnectionState::Abandoned).count();
            self.abandoned_socket.update(abandoned > 0, observation.at);
            // With more, the rule sees an overload anyway.
            self.recheck.wanted_since = (2..=2 * MAX_UNFINISHED).contains(&abandoned).then_some(observation.at);
            self.silence.update(written(&before) == written(&observation.traffic), observation.at);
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
/// A pod with traffic costs more to observe.
const SERVING: Pace = Pace { earliest: 2, latest: 32, change: 2.0 };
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
