//! What has happened to one pod in a rehearsal. It is kept when the pod goes, which may only be a gap in the history.

use std::collections::HashSet;

use jiff::Timestamp;

use super::findings::ReplayFinding;
use crate::api::diagnosis::Verdict;
use crate::model::hold::Reason;

#[derive(Default)]
pub struct EarlierDecisions {
    pub reaped: bool,
    /// The policy and the reason of each hold, and the verdict if that was suspect or stuck.
    pub holds: HashSet<(String, &'static str, Option<Verdict>)>,
    /// Its hold while a sign had yet to last long enough. An agent says nothing of that, as the verdict soon follows.
    /// In a recording it may never, as the pod was reaped under a shorter `forSeconds`.
    pub pending: Option<Box<ReplayFinding>>,
    /// Its first hold as undiagnosed in an episode that has had no other verdict than unknown.
    undiagnosed: Option<Box<ReplayFinding>>,
    /// When it was last held with another verdict.
    diagnosed_at: Option<Timestamp>,
}

impl EarlierDecisions {
    /// Returns whether it is the first hold of its kind.
    pub fn add_hold(&mut self, policy: &str, reason: Reason, verdict: Verdict) -> bool {
        let verdict = matches!(verdict, Verdict::Suspect | Verdict::Stuck).then_some(verdict);
        self.holds.insert((policy.into(), reason.name(), verdict))
    }

    /// Takes each hold as it begins.
    pub fn follow_diagnosis(&mut self, hold: &ReplayFinding) {
        let is_in_this_episode =
            |time: Timestamp| hold.time.duration_since(time).as_secs().unsigned_abs() <= hold.evidence.duration_seconds;
        self.pending.take_if(|_| hold.verdict() == Verdict::Stuck);
        if hold.verdict() != Verdict::Unknown {
            self.diagnosed_at = Some(hold.time);
            self.undiagnosed.take_if(|earlier| is_in_this_episode(earlier.time));
        } else if hold.is_undiagnosed() && !self.diagnosed_at.is_some_and(is_in_this_episode) {
            self.undiagnosed.get_or_insert_with(|| Box::new(hold.clone()));
        }
    }

    /// The pending hold, if nothing else was decided about the pod, or if only that hold shows it to be a suspect.
    pub fn unreported(&self) -> Option<&ReplayFinding> {
        let is_news =
            |hold: &&ReplayFinding| self.holds.is_empty() || hold.verdict() == Verdict::Suspect && !self.was_suspect();
        self.pending.as_deref().filter(is_news).filter(|_| !self.reaped)
    }

    fn was_suspect(&self) -> bool {
        self.holds.iter().any(|(.., verdict)| *verdict == Some(Verdict::Suspect))
    }

    /// Its hold, if only the lack of a diagnosis kept it from being reaped. Suspects are counted apart.
    pub fn undiagnosed(&self) -> Option<&ReplayFinding> {
        let was_suspect = self.was_suspect() || self.unreported().is_some_and(|it| it.verdict() == Verdict::Suspect);
        let hold = self.undiagnosed.as_deref().or(self.unreported());
        hold.filter(|hold| hold.is_undiagnosed() && !self.reaped && !was_suspect)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::diagnosis::Diagnosis;
    use crate::api::diagnosis::Verdict::{Stuck, Suspect, Unknown, Working};
    use crate::fixtures::{candidate, policy, replica};
    use crate::model::decision::{Decision, Outcome};
    use crate::model::hold::Hold;

    /// A hold at the second `at`, of a pod that has been hot for `hot_for` seconds.
    fn hold((at, hot_for, verdict): (i64, u64, Verdict)) -> ReplayFinding {
        let mut candidate = candidate(replica("web", 0), &policy(json!({"onlyIfStuck": true})));
        candidate.evidence.duration_seconds = hot_for;
        candidate.evidence.diagnosis = Some(Diagnosis { verdict, ..Diagnosis::default() });
        let outcome = Outcome::Held(candidate.diagnosis_hold().unwrap_or_else(Hold::paused));
        let decision = Decision { candidate, workload: None, dry_run: false, outcome };
        ReplayFinding::new(&decision, "node", Timestamp::from_second(at).unwrap())
    }

    #[test]
    fn a_pod_is_undiagnosed_only_for_an_episode_that_had_no_verdict() {
        let is_undiagnosed = |holds: [(i64, u64, Verdict); 2]| {
            let mut past = EarlierDecisions::default();
            holds.into_iter().for_each(|each| past.follow_diagnosis(&hold(each)));
            past.undiagnosed().is_some()
        };
        assert!(!is_undiagnosed([(60, 60, Unknown), (90, 90, Working)]));
        assert!(!is_undiagnosed([(60, 60, Working), (90, 90, Unknown)]));
        assert!(!is_undiagnosed([(60, 60, Unknown), (90, 90, Stuck)]));
        assert!(is_undiagnosed([(60, 60, Unknown), (900, 60, Working)]));
        assert!(is_undiagnosed([(60, 60, Working), (900, 60, Unknown)]));
    }

    #[test]
    fn a_suspect_that_was_about_to_be_stuck_is_listed_even_after_an_earlier_hold() {
        let is_listed = |verdict, earlier| {
            let holds = HashSet::from([("policy".into(), "undiagnosed", earlier)]);
            let pending = Some(Box::new(hold((60, 60, verdict))));
            EarlierDecisions { pending, holds, ..EarlierDecisions::default() }.unreported().is_some()
        };
        assert!(is_listed(Suspect, None) && !is_listed(Suspect, Some(Suspect)) && !is_listed(Unknown, None));
    }

    #[test]
    fn a_pod_that_was_held_as_stuck_is_not_listed_as_a_suspect_too() {
        let mut past = EarlierDecisions { pending: Some(Box::new(hold((50, 50, Suspect)))), ..Default::default() };
        past.follow_diagnosis(&hold((60, 60, Stuck)));
        assert!(past.unreported().is_none());
    }

    #[test]
    fn a_working_pod_with_a_pending_sign_is_not_undiagnosed() {
        let pending = |verdict| EarlierDecisions {
            pending: Some(Box::new(hold((60, 60, verdict)))),
            ..EarlierDecisions::default()
        };
        assert!(pending(Unknown).undiagnosed().is_some() && pending(Working).undiagnosed().is_none());
    }
}
