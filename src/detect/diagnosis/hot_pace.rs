//! The time between a hot pod's observations. Each is costly, so there are as few as `forSeconds` allows.

use super::connections::MAX_UNFINISHED;
use super::history::written;
use super::stretch::needed_for;
use crate::model::observation::{ConnectionState, Observation, Traffic};
use crate::model::units::SECOND;

/// The usual time between two observations of a hot pod lies between these.
const MIN_HOT_GAP: u64 = 3 * SECOND;
pub(super) const MAX_HOT_GAP: u64 = 15 * SECOND;
/// The second observation shows how a busy pod behaves before one of its requests hangs, so it comes early.
const MAX_FIRST_GAP: u64 = 6 * SECOND;
/// A pod that begins to look stuck is observed more often for a while, but no more than once in this time.
const SUSPECT_AGAIN_AFTER: u64 = 120 * SECOND;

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
    fn take(&mut self, gaps: HotGaps, now: u64) -> bool {
        let is_allowed = |since: &u64| self.last_made.is_none_or(|made| *since > made + gaps.needed / 2);
        let wanted_since = self.wanted_since.filter(is_allowed);
        let due = wanted_since.is_some_and(|since| now.saturating_add(gaps.half_sample) >= since + MIN_HOT_GAP);
        self.last_made = if due { Some(now) } else { self.last_made };
        due
    }
}

#[derive(Debug, Default)]
pub(super) struct HotPace {
    silence: Suspicion,
    abandoned_socket: Suspicion,
    recheck: Recheck,
}

impl HotPace {
    /// Whether a regular observation is due. `began` is when the pod turned hot.
    pub fn is_due(&self, gaps: HotGaps, began: u64, last_observed: u64, now: u64) -> bool {
        now.saturating_sub(last_observed) >= self.gap(gaps, began, last_observed).saturating_sub(gaps.half_sample)
    }

    /// Whether a [`Recheck`] is due. If so, it counts as made.
    pub fn take_recheck(&mut self, gaps: HotGaps, now: u64) -> bool {
        self.recheck.take(gaps, now)
    }

    fn gap(&self, gaps: HotGaps, began: u64, last_observed: u64) -> u64 {
        let suspected = self.silence.began.max(self.abandoned_socket.began).unwrap_or(0);
        let hot_for = last_observed.saturating_sub(began);
        let gap = match hot_for {
            0 => gaps.after_first,
            _ if hot_for < gaps.needed / 2 => gaps.after_second,
            _ if last_observed.saturating_sub(began.max(suspected)) < gaps.needed => gaps.after_others,
            _ => MAX_HOT_GAP,
        };
        // An observation that would come shortly before the one at the end of `forSeconds` is left out.
        let until_last = gaps.until_last.saturating_sub(hot_for);
        if (gap..gap + gap / 2).contains(&until_last) { until_last } else { gap }
    }

    pub fn observed(&mut self, observation: &Observation, before: &Traffic) {
        let connections = observation.connections.iter().flatten();
        let abandoned = connections.filter(|connection| connection.state == ConnectionState::Abandoned).count();
        self.abandoned_socket.update(abandoned > 0, observation.at);
        // With more, the rule sees an overload anyway.
        self.recheck.wanted_since = (2..=2 * MAX_UNFINISHED).contains(&abandoned).then_some(observation.at);
        self.silence.update(written(before) == written(&observation.traffic), observation.at);
    }
}
