//! What the agent did about a candidate, or why it did nothing.

use jiff::Timestamp;

use crate::api::status::{Reap, whole_second};
use crate::model::candidate::Candidate;
use crate::model::hold::Hold;
use crate::model::pod::Workload;

/// The `result` label of `cpu_reaper_reaps_total`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReapResult {
    Done,
    DryRun,
    Refused,
    Failed,
}

impl ReapResult {
    pub const ALL: [ReapResult; 4] = [ReapResult::Done, ReapResult::DryRun, ReapResult::Refused, ReapResult::Failed];

    pub fn name(self) -> &'static str {
        match self {
            ReapResult::Done => "done",
            ReapResult::DryRun => "dry_run",
            ReapResult::Refused => "refused",
            ReapResult::Failed => "failed",
        }
    }
}

/// Something that people should hear of.
#[derive(Clone, Debug)]
pub struct Decision {
    pub candidate: Candidate,
    pub workload: Option<Workload>,
    pub dry_run: bool,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Reaped {
        strikes: u32,
    },
    /// A hold began.
    Held(Hold),
    /// A request to remove the pod was refused or failed.
    Missed(ReapResult),
}

impl Reap {
    pub fn new(decision: &Decision, node: &str, time: Timestamp) -> Option<Reap> {
        let (pod, policy) = (&decision.candidate.pod, &decision.candidate.policy);
        matches!(decision.outcome, Outcome::Reaped { .. }).then(|| Reap {
            time: whole_second(time),
            pod: pod.name.clone(),
            uid: pod.uid.to_string(),
            node: node.into(),
            workload: decision.workload.as_ref().map(|workload| workload.title()).unwrap_or_default(),
            action: policy.spec.action.name().into(),
            result: if decision.dry_run { ReapResult::DryRun } else { ReapResult::Done }.name().into(),
            evidence: decision.candidate.evidence.clone(),
        })
    }
}
