//! What detection hands to remediation.

use std::sync::Arc;

use crate::api::diagnosis::Verdict;
use crate::api::evidence::Evidence;
use crate::api::units::Seconds;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Exit, Pod, Uid};
use crate::model::policy::Policy;
use crate::model::units::SECOND;

/// A sign is timed between observations, so it may have held this much longer than it is known to have.
const SIGN_LAG_SECONDS: u64 = 20;

/// A pod that has been over a policy's threshold for long enough to matter to the guards.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub pod: Arc<Pod>,
    pub policy: Arc<Policy>,
    pub violating: bool,
    /// How the hot period that `evidence` describes has ended. The pod is then not `violating`.
    pub ending: Option<HotPeriodEnding>,
    /// Whether its policy is a dry run, and an enforced policy comes at least as near to reaping the pod. The dry run's
    /// reap then gives no alert, and its hold is left out of the workload's report. The queue sets this.
    pub is_also_enforced: bool,
    pub evidence: Evidence,
}

/// An ending that its owner should learn of.
#[derive(Clone, Debug, PartialEq)]
pub enum HotPeriodEnding {
    /// The pod was stuck or a suspect, and calmed down by itself.
    Recovered,
    /// This container was killed, as by its liveness probe, or it crashed.
    Restarted { container: String, exit: Option<Exit> },
}

/// A pod's UID and a policy's.
pub type CandidateKey = (Uid, Uid);

impl Candidate {
    pub fn key(&self) -> CandidateKey {
        (self.pod.uid.clone(), self.policy.uid.clone())
    }

    /// Whether it counts towards `maxHotPercent`. A replica that is stuck is no sign of overload.
    pub fn counts_as_hot(&self) -> bool {
        self.policy.spec.budget.max_hot_percent.is_some() && self.pod.swap().is_none() && !self.is_stuck()
    }

    pub fn is_stuck(&self) -> bool {
        self.verdict() == Verdict::Stuck
    }

    pub fn is_suspect(&self) -> bool {
        self.verdict() == Verdict::Suspect
    }

    /// Whether `onlyIfStuck` lets it be reaped: it is stuck, or has been a suspect for `suspectForSeconds`.
    pub fn passes_diagnosis(&self) -> bool {
        let lasted = self.evidence.diagnosis.as_ref().and_then(|diagnosis| diagnosis.sign_seconds).unwrap_or(0);
        let is_due = |wait: Seconds| lasted.min(self.evidence.duration_seconds) >= wait.0.unsigned_abs();
        self.is_stuck() || self.is_suspect() && self.policy.spec.suspect_for_seconds.is_some_and(is_due)
    }

    /// Empty if the diagnosis rests on none.
    pub fn sign(&self) -> &str {
        self.evidence.diagnosis.as_ref().and_then(|diagnosis| diagnosis.sign.as_deref()).unwrap_or_default()
    }

    /// Empty if the inspector has not named one.
    pub fn location(&self) -> &str {
        self.evidence.diagnosis.as_ref().and_then(|diagnosis| diagnosis.location()).unwrap_or_default()
    }

    pub fn hot_for(&self) -> Seconds {
        Seconds(self.evidence.duration_seconds.try_into().unwrap_or(i64::MAX))
    }

    /// For how long it has been hot with a sign of being stuck.
    pub fn stuck_for(&self) -> Option<Seconds> {
        let held = self.evidence.diagnosis.as_ref()?.sign_seconds?;
        Some(Seconds(self.evidence.duration_seconds.min(held.saturating_add(SIGN_LAG_SECONDS)).try_into().ok()?))
    }

    /// Whether the pod shows a sign that has not yet lasted for `forSeconds`. A stuck pod or a suspect is in this state
    /// for some seconds after it begins to violate, or for as long as its clients wait. A pod whose signs keep starting
    /// anew stops counting as pending.
    pub fn is_pending(&self) -> bool {
        let longest = 2 * self.policy.timing(&self.pod).window / SECOND + SIGN_LAG_SECONDS;
        self.evidence.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.is_pending)
            && self.evidence.duration_seconds < longest
    }

    pub fn verdict(&self) -> Verdict {
        self.evidence.diagnosis.as_ref().map(|diagnosis| diagnosis.verdict).unwrap_or_default()
    }

    /// The cooldown protects a workload's capacity, and a pod that is not Ready adds no capacity. But a working pod may
    /// have failed its probe only because of load, and a pod that has never been Ready may be warming up. A suspect may
    /// be retrying because another service is down, and so may all the other replicas.
    pub fn skips_cooldown(&self) -> bool {
        self.pod.unready_since.is_some_and(|since| match self.verdict() {
            Verdict::Stuck => true,
            Verdict::Suspect | Verdict::Working => false,
            Verdict::Unknown => self.pod.running().all(|(_, container)| container.started < Some(since)),
        })
    }

    /// The hold that `onlyIfStuck` puts on it, if any.
    pub fn diagnosis_hold(&self) -> Option<Hold> {
        if !self.policy.spec.is_only_if_stuck() || self.passes_diagnosis() {
            return None;
        }
        let Some(diagnosis) = &self.evidence.diagnosis else {
            return Some(Hold::new(Reason::Undiagnosed, "it has no diagnosis"));
        };
        let reason = match diagnosis.verdict {
            Verdict::Working => Reason::Working,
            Verdict::Suspect if self.policy.spec.suspect_for_seconds.is_some() => Reason::SuspectTooBriefly,
            Verdict::Suspect => Reason::Suspect,
            Verdict::Stuck | Verdict::Unknown => Reason::Undiagnosed,
        };
        let hold = Hold::new(reason, &diagnosis.reason);
        Some(Hold { advice: diagnosis.advice.unwrap_or(hold.advice), ..hold })
    }
}
