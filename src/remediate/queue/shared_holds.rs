//! A hold is seldom about one pod under one policy. It is copied to the other candidates to which it must also apply,
//! so that they make no requests of their own.

use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::remediate::attempt::Attempt;

/// Whether `hold`, which the attempt `asked` ended in, applies to `other` too.
pub fn applies(hold: &Hold, asked: &Attempt, other: &Attempt) -> bool {
    let (Candidate { pod, policy, .. }, theirs) = (&asked.candidate, &other.candidate);
    if hold.reason == Reason::Paused {
        return true;
    }
    if asked.dry_run != other.dry_run || hold.claimed_by.as_deref() == Some(&*theirs.pod.uid) {
        return false;
    }
    let same_policy = policy.uid == theirs.policy.uid;
    let same_action = policy.spec.action == theirs.policy.spec.action;
    let is_sibling = || same_policy && are_siblings(&asked.candidate, theirs);
    match hold.reason {
        Reason::HourlyBudget => same_policy && pod.namespace == theirs.pod.namespace,
        Reason::Cooldown => is_sibling() && !theirs.skips_cooldown(),
        Reason::TurnTaken | Reason::Overload | Reason::NoReplacement | Reason::SwapUndone => is_sibling(),
        Reason::WorkloadIgnored | Reason::BadWorkloadAnnotation => are_siblings(&asked.candidate, theirs),
        // A pod that is newer than a replacement is one too.
        Reason::KillLoop => is_sibling() && theirs.pod.created >= pod.created,
        Reason::NotReady | Reason::Spared => is_sibling() && theirs.pod.ready,
        // PodDisruptionBudgets select by labels, and can treat unready pods differently.
        Reason::DisruptionBudget | Reason::ConflictingBudgets => {
            same_action
                && (&pod.namespace, pod.ready, &pod.labels)
                    == (&theirs.pod.namespace, theirs.pod.ready, &theirs.pod.labels)
        }
        Reason::Denied => same_action && pod.uid == theirs.pod.uid,
        _ => false,
    }
}

/// Whether they are one pod, or have the same controller.
pub fn are_siblings(Candidate { pod, .. }: &Candidate, Candidate { pod: other, .. }: &Candidate) -> bool {
    pod.uid == other.uid || pod.owner.is_some() && (&pod.namespace, &pod.owner) == (&other.namespace, &other.owner)
}
