//! What detection hands to remediation.

use std::sync::Arc;

use crate::api::diagnosis::Verdict;
use crate::api::evidence::Evidence;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Pod, Uid};
use crate::model::policy::Policy;

/// A pod that has been over a policy's threshold for long enough to matter to the guards.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub pod: Arc<Pod>,
    pub policy: Arc<Policy>,
    pub violating: bool,
    pub evidence: Evidence,
}

/// A pod's UID and a policy's.
pub type CandidateKey = (Uid, Uid);

impl Candidate {
    pub fn key(&self) -> CandidateKey {
        (self.pod.uid.clone(), self.policy.uid.clone())
    }

    /// Whether it counts towards `maxHotPercent`. A stuck replica is no sign of overload.
    pub fn counts_as_hot(&self) -> bool {
        self.policy.spec.budget.max_hot_percent.is_some() && self.pod.swap().is_none() && !self.is_stuck()
    }

    pub fn is_stuck(&self) -> bool {
        self.verdict() == Verdict::Stuck
    }

    pub fn verdict(&self) -> Verdict {
        self.evidence.diagnosis.as_ref().map(|diagnosis| diagnosis.verdict).unwrap_or_default()
    }

    /// The cooldown protects a workload's capacity, and a pod that is not Ready gives none. But one that is working may
    /// have failed its probe only from load, and one that has never been Ready may be warming up.
    pub fn skips_cooldown(&self) -> bool {
        self.pod.unready_since.is_some_and(|since| match self.verdict() {
            Verdict::Stuck => true,
            Verdict::Working => false,
            Verdict::Unknown => self.pod.running().all(|(_, container)| container.started < Some(since)),
        })
    }

    /// The hold that `onlyIfStuck` puts on it, if any.
    pub fn diagnosis_hold(&self) -> Option<Hold> {
        self.policy.spec.only_if_stuck.filter(|only| *only)?;
        let Some(diagnosis) = &self.evidence.diagnosis else {
            return Some(Hold::new(Reason::Undiagnosed, "it has no diagnosis"));
        };
        match diagnosis.verdict {
            Verdict::Stuck => None,
            Verdict::Working => Some(Hold::new(Reason::Working, &diagnosis.reason)),
            Verdict::Unknown => Some(Hold::new(Reason::Undiagnosed, &diagnosis.reason)),
        }
    }
}
