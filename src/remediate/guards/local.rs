//! The guards that need nothing but the pod, the policy and the time.

use jiff::{SignedDuration, Timestamp};

use crate::api::spec::Spare;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Annotation, Pod};
use crate::model::policy::Policy;

/// The hold on a pod that is being replaced, or is kept.
pub fn swap_hold(pod: &Pod) -> Option<Hold> {
    let swap = pod.swap().filter(|_| !pod.terminating)?;
    Some(match swap.kept_until {
        Some(until) => {
            Hold::new(Reason::Kept, format!("it has been replaced, and is kept for debugging until {until}"))
        }
        None => Hold::new(Reason::Replacing, format!("its replacement has until {} to turn Ready", swap.deadline)),
    })
}

/// What would hold this pod if it violated now.
pub fn local_guards(pod: &Pod, policy: &Policy, now: Timestamp) -> Result<(), Hold> {
    let spec = &policy.spec;
    swap_hold(pod).map_or(Ok(()), Err)?;
    let never = [
        (pod.is_static, Reason::StaticPod, "it is a static pod"),
        (pod.terminating, Reason::Terminating, "it is already terminating"),
        (pod.is_agent, Reason::Agent, "it is the agent itself"),
        (pod.critical, Reason::Critical, "it has a system-critical priority"),
        (pod.ignore == Annotation::Set(true), Reason::Ignored, "it is annotated to be ignored"),
        (spec.suspend, Reason::Suspended, "the policy is suspended"),
    ];
    if let Some((_, reason, detail)) = never.into_iter().find(|(applies, ..)| *applies) {
        return Err(Hold::new(reason, detail));
    }
    if let Some(annotation) = &pod.do_not_evict {
        let hold = Hold::new(Reason::Ignored, format!("it has the annotation {annotation}"));
        return Err(hold.with_advice("Remove that annotation to allow it."));
    }
    if let Some((key, value)) = pod.unreadable_annotations().next() {
        return Err(Hold::new(
            Reason::BadAnnotation,
            format!("its annotation {key} has the unreadable value {value:?}"),
        ));
    }
    let owner = pod.owner.as_ref().map(|owner| owner.kind.as_str());
    let spared = policy.spared().iter().find(|spare| match spare {
        Spare::Unowned => owner.is_none(),
        Spare::Job => owner == Some("Job") || owner.is_some() && pod.runs_to_completion,
        Spare::DaemonSet => owner == Some("DaemonSet"),
        Spare::LocalStorage => pod.local_storage,
        // Whether a pod is the last Ready one depends on the other replicas, so an attempt checks that.
        Spare::LastReady => false,
    });
    if let Some(spare) = spared {
        return Err(match spec.spare {
            Some(_) => Hold::new(Reason::Spared, format!("the policy spares {spare:?} pods")),
            None => Hold::new(Reason::Spared, format!("the policy has no spare list, so it spares {spare:?} pods"))
                .with_advice("To allow it, give the policy a spare list without that entry, such as spare: []."),
        });
    }
    let grace = pod.grace_period(policy.spec.grace_period_seconds).0;
    if policy.schedule.covers(now, SignedDuration::from_secs(grace)) {
        Ok(())
    } else if policy.schedule.covers(now, SignedDuration::ZERO) {
        Err(Hold::new(Reason::OutsideWindow, format!("its grace period of {grace}s would outlast the active window")))
    } else {
        Err(Hold::new(Reason::OutsideWindow, "none of the policy's active windows is open"))
    }
}
