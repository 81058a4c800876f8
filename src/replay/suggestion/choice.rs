//! Which `forSeconds` to suggest, and which workloads need more.

use std::cmp::Reverse;

use serde::Serialize;

use crate::api::spec::MAX_FOR_SECONDS;
use crate::model::pod::{FOR_SECONDS_ANNOTATION, IGNORE_ANNOTATION, Pod};
use crate::model::policy::Policy;
use crate::model::units::SECOND;
use crate::replay::episodes::Tally;
use crate::replay::findings::WorkloadName;

/// A `forSeconds` is lowered only on this many episodes that ended by themselves, in this many seconds of history.
pub const EPISODES_TO_LOWER: usize = 20;
pub const HISTORY_TO_LOWER: i64 = 86_400;

/// What the history allows to be suggested, in seconds.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// The history is too coarse to test a shorter `forSeconds`.
    pub shortest: i64,
    /// A workload that needs more than this, and more than the policy has now, gets an exception.
    pub longest: i64,
    /// The length of the history.
    pub history: i64,
}

/// A workload whose episodes ended by themselves, but too late for one `forSeconds` that suits all.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exception {
    #[serde(flatten)]
    pub name: WorkloadName,
    pub for_seconds: i64,
    /// For its pod template, as a line of YAML.
    pub annotation: String,
}

impl Exception {
    fn new(name: &WorkloadName, needed: i64) -> Exception {
        let for_seconds = with_margin(needed);
        let annotation = match for_seconds {
            ..=MAX_FOR_SECONDS => format!("{FOR_SECONDS_ANNOTATION}: \"{for_seconds}\""),
            _ => format!("{IGNORE_ANNOTATION}: \"true\""),
        };
        Exception { name: name.clone(), for_seconds, annotation }
    }
}

/// Why a `forSeconds` was chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rationale {
    /// No episode ended by itself, apart from those of the exceptions.
    NoEpisodes,
    /// The given value spares them all, and they are too few to lower it.
    LittleEvidence,
    /// The given value spares them all. A shorter one would also shorten the diagnosis.
    Diagnosis,
    /// The given value spares them all, and a shorter one would lack the margin, or could not be tested.
    NoRoom,
    /// It is the longest of them with a margin.
    Margin,
    /// The history cannot test a shorter one.
    Shortest,
}

/// The episodes that ended by themselves in workloads without an exception.
#[derive(Clone, Copy, Debug)]
pub struct CoveredEpisodes {
    pub count: usize,
    /// Those that the given policy already spares. The table of workloads leaves them out.
    pub too_short_to_reap: usize,
    pub longest_seconds: i64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub given_for_seconds: i64,
    pub for_seconds: i64,
    /// The episodes of any length that ended by themselves, and that the policy could reap.
    #[serde(rename = "spared")]
    pub ended_by_themselves: usize,
    /// The longest first.
    pub exceptions: Vec<Exception>,
    #[serde(skip)]
    pub rationale: Rationale,
    #[serde(skip)]
    pub covered: CoveredEpisodes,
    /// The seconds of the history.
    #[serde(skip)]
    pub history: i64,
}

impl Choice {
    pub fn new(given: &Policy, tallies: &[(&WorkloadName, &Tally)], bounds: Bounds) -> Choice {
        let timing = given.timing(&Pod::default());
        let [window, stretch] = [timing.window, timing.stretch].map(|nanos| (nanos / SECOND) as i64);
        let longest = bounds.longest.max(window).min(MAX_FOR_SECONDS);
        let (excepted, usual): (Vec<_>, Vec<_>) = tallies.iter().partition(|(_, tally)| tally.spared_from > longest);
        let needed = usual.iter().map(|(_, tally)| tally.spared_from).max().unwrap_or(0);
        let episodes: usize = usual.iter().map(|(_, tally)| tally.ended_by_themselves).sum();
        let shortest = stretch.max(bounds.shortest.min(longest));
        let (wanted, rationale) = match with_margin(needed) {
            enough if enough < shortest => (shortest, Rationale::Shortest),
            enough => (enough, Rationale::Margin),
        };
        let (for_seconds, rationale) = if episodes == 0 {
            (window, Rationale::NoEpisodes)
        } else if needed > window {
            (wanted, rationale)
        } else if given.spec.is_only_if_stuck() {
            (window, Rationale::Diagnosis)
        } else if wanted >= window {
            (window, Rationale::NoRoom)
        } else if episodes < EPISODES_TO_LOWER || bounds.history < HISTORY_TO_LOWER {
            (window, Rationale::LittleEvidence)
        } else {
            (wanted, rationale)
        };
        let exceptions = excepted.iter().map(|(name, tally)| Exception::new(name, tally.spared_from));
        let mut exceptions = Vec::from_iter(exceptions.filter(|exception| exception.for_seconds > for_seconds));
        exceptions.sort_by_key(|exception| Reverse(exception.for_seconds));
        // The margin can cover a workload that was set aside, which then needs no exception after all.
        let covered = tallies.iter().map(|(_, tally)| tally);
        let covered =
            covered.filter(|tally| tally.spared_from <= longest || with_margin(tally.spared_from) <= for_seconds);
        Choice {
            given_for_seconds: window,
            for_seconds,
            ended_by_themselves: tallies.iter().map(|(_, tally)| tally.ended_by_themselves).sum(),
            exceptions,
            rationale,
            covered: CoveredEpisodes {
                count: covered.clone().map(|tally| tally.ended_by_themselves).sum(),
                too_short_to_reap: covered.clone().map(|tally| tally.too_short_to_reap).sum(),
                longest_seconds: covered.map(|tally| tally.spared_from - 1).max().unwrap_or(0),
            },
            history: bounds.history,
        }
    }

    pub fn changes_something(&self) -> bool {
        self.for_seconds != self.given_for_seconds || !self.exceptions.is_empty()
    }
}

/// A quarter more, as next week's episodes may be longer, and then a round number. It passes the longest `forSeconds`
/// only if `needed` does.
fn with_margin(needed: i64) -> i64 {
    let seconds = (needed.unsigned_abs() * 5).div_ceil(4);
    let unit = match seconds {
        ..120 => 10,
        120..600 => 30,
        _ => 60,
    };
    (seconds.next_multiple_of(unit) as i64).min(MAX_FOR_SECONDS).max(needed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::policy;

    #[test]
    fn a_value_is_lowered_only_on_many_episodes_in_a_day_of_history() {
        let choose = |only_if_stuck: bool, episodes: usize, spared_from: i64, history: i64| {
            let given = policy(json!({"forSeconds": 600, "onlyIfStuck": only_if_stuck}));
            let tally = Tally { ended_by_themselves: episodes, spared_from, ..Tally::default() };
            let bounds = Bounds { shortest: 90, longest: 900, history };
            let choice = Choice::new(&given, &[(&WorkloadName::default(), &tally)], bounds);
            (choice.for_seconds, choice.rationale)
        };
        assert_eq!(choose(false, 19, 201, 86_400), (600, Rationale::LittleEvidence));
        assert_eq!(choose(false, 20, 201, 86_399), (600, Rationale::LittleEvidence));
        assert_eq!(choose(false, 20, 201, 86_400), (270, Rationale::Margin));
        assert_eq!(choose(false, 20, 16, 86_400), (90, Rationale::Shortest));
        assert_eq!(choose(false, 20, 590, 86_400), (600, Rationale::NoRoom));
        assert_eq!(choose(true, 20, 201, 86_400), (600, Rationale::Diagnosis));
        assert_eq!(choose(false, 1, 601, 1000), (780, Rationale::Margin));
    }

    #[test]
    fn the_margin_ends_at_the_longest_value_that_a_policy_takes() {
        assert_eq!([80_000, 86_400, 86_401].map(with_margin), [86_400, 86_400, 86_401]);
    }
}
