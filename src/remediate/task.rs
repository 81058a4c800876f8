//! The messages between the queue, which decides what is due, and the code that carries it out.

use std::sync::Arc;
use std::time::Duration;

use super::cluster::store::HotMarker;
use super::remedies::remedy::Remedy;
use crate::api::spec::Action;
use crate::model::candidate::Candidate;
use crate::model::decision::{Decision, Outcome};
use crate::model::hold::Hold;
use crate::model::pod::{Pod, Uid, Workload};

/// Attempts of one mode share a workload's budget. A namespace's dry run must not hide what a cluster-wide one would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Enforced,
    DryRun,
    ClusterDryRun,
}

impl Mode {
    pub fn of(candidate: &Candidate, dry_run: bool) -> Mode {
        match (dry_run, candidate.policy.id.is_cluster()) {
            (false, _) => Mode::Enforced,
            (true, false) => Mode::DryRun,
            (true, true) => Mode::ClusterDryRun,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub candidate: Candidate,
    pub dry_run: bool,
    /// Known from an earlier attempt.
    pub workload: Option<Workload>,
    /// Attempts in a row that came to the same hold.
    pub tries: u32,
    /// An earlier attempt claimed the turn and gave it back, so check everything before claiming again.
    pub preflight: bool,
}

impl Attempt {
    pub fn span(&self) -> tracing::Span {
        let Candidate { pod, policy, .. } = &self.candidate;
        tracing::info_span!(
            "attempt",
            namespace = pod.namespace,
            pod = pod.name,
            policy = policy.id.name,
            dry_run = self.dry_run
        )
    }

    pub fn mode(&self) -> Mode {
        Mode::of(&self.candidate, self.dry_run)
    }

    pub fn may_swap(&self) -> bool {
        !self.dry_run && self.candidate.policy.spec.action == Action::Replace
    }

    pub fn decision(&self, outcome: Outcome) -> Decision {
        Decision { candidate: self.candidate.clone(), workload: self.workload.clone(), dry_run: self.dry_run, outcome }
    }
}

#[derive(Debug)]
pub enum Task {
    /// Ask the guards, claim the turn, and take the remedy's first step.
    Reap(Attempt),
    /// Take a later step.
    Advance(Attempt, Box<Remedy>),
    /// Tell the other agents that this replica is hot.
    Mark(Attempt),
    Unmark(HotMarker),
    /// Look after a pod that carries a swap, as a dry run or not.
    Resume(Arc<Pod>, bool),
}

#[derive(Debug)]
pub enum TaskResult {
    Reaped {
        replacements: u32,
        summary: Option<String>,
    },
    /// The remedy's next step is due after this long.
    InProgress(Box<Remedy>, Duration),
    /// A guard said no.
    Held(Hold),
    /// The API server said no.
    Refused(Hold),
    /// The request to remove the pod went wrong.
    Failed(Hold),
    /// The pod went back to its ReplicaSet, and is now held.
    SwapUndone {
        cause: Hold,
        hold: Hold,
    },
    /// A dry run has reported this pod already.
    AlreadyReported,
    /// Something changed since the verdict; look again.
    Stale,
    Marked(HotMarker),
}

impl TaskResult {
    pub fn is_hold(&self) -> bool {
        matches!(
            self,
            TaskResult::Held(_)
                | TaskResult::Refused(_)
                | TaskResult::Failed(_)
                | TaskResult::SwapUndone { .. }
                | TaskResult::Stale
        )
    }
}

#[derive(Debug)]
pub enum Finished {
    Attempt(Attempt, TaskResult),
    Mark(Attempt, Result<HotMarker, Hold>),
    Unmark(HotMarker, Result<(), Hold>),
    Resume(Uid, Resumed),
}

#[derive(Debug)]
pub enum Resumed {
    Remedy(Box<Attempt>, Box<Remedy>),
    /// Look again after this long, if the pod still carries its swap.
    Later(Duration),
    Blocked(Hold, Duration),
    /// The swap could not be taken up, and the pod went back to its ReplicaSet.
    Undone(Box<Decision>, Duration),
}
