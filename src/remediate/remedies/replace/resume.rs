//! Handles a pod that has a swap annotation but no running remedy. Either the pod is being kept, or its swap began
//! before the agent restarted.

use std::sync::Arc;
use std::time::Duration;

use super::checks::{other_replicas, version_if_unchanged, was_put_back};
use super::steps::{Swapping, lost_turn};
use crate::api::spec::Spec;
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::decision::{Decision, Outcome};
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Annotation, Labels, Pod, Workload};
use crate::model::policy::{Policy, PolicyId};
use crate::model::swap::Swap;
use crate::remediate::budget::claim::Turn;
use crate::remediate::cluster::error::ApiError;
use crate::remediate::ending::Ending;
use crate::remediate::guards::pause::not_paused;
use crate::remediate::guards::protection::exemption;
use crate::remediate::remedies::actuator::{Cluster, DeploymentCount, PodChange, Reply};
use crate::remediate::remedies::remedy::RunningRemedy;

pub const RETRY: Duration = Duration::from_secs(10);
/// How often to look whether a kept pod's Deployment has been scaled to zero.
const CHECK_KEPT_EVERY: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub enum Resumed {
    Remedy(Box<RunningRemedy>),
    /// The swap could not be taken up, and the pod went back to its ReplicaSet.
    Undone(Box<Decision>),
    /// A dry run leaves the pod as it is, and reports this hold.
    Unfinished(Box<Candidate>, Hold),
    /// Look again after this long, if the pod still carries its swap.
    Later(Duration),
    Blocked(Hold),
}

/// An agent in a dry run only reports the pod. The swap may be that of another agent on the node, which is still at work.
pub async fn resume(cluster: &dyn Cluster, pod: &Pod, dry_run: bool) -> Resumed {
    try_resume(cluster, pod, dry_run).await.unwrap_or_else(Resumed::Blocked)
}

async fn try_resume(cluster: &dyn Cluster, pod: &Pod, dry_run: bool) -> Result<Resumed, Hold> {
    let found = cluster.pod(pod).await?.filter(|(fresh, _)| fresh.uid == pod.uid && !fresh.terminating);
    let Some((pod, version, swap)) = found.as_ref().and_then(|(pod, version)| Some((pod, version, pod.swap()?))) else {
        return Ok(Resumed::Later(RETRY));
    };
    if let Some(until) = swap.kept_until.filter(|_| !pod.is_in_replica_set()) {
        let left = until - cluster.server_time()?;
        // Its controller is the Deployment, which scales only its ReplicaSets.
        let count =
            cluster.deployment(&Workload::new(pod, None, Labels::new())).await?.filter(|count| count.wanted > 0);
        if left > Seconds(0) && count.is_some() {
            return Ok(Resumed::Later(left.duration().min(CHECK_KEPT_EVERY)));
        }
        let candidate = candidate(cluster, pod, swap).await?;
        if dry_run || candidate.policy.spec.dry_run {
            return Ok(unfinished(
                candidate,
                format!("it was to be kept until {until}, but a dry run does not evict it"),
            ));
        }
        if pod.do_not_evict.is_some() || !matches!(pod.ignore, Annotation::Absent | Annotation::Set(false)) {
            return Err(Hold::new(Reason::Kept, "an annotation protects it"));
        }
        return evict_kept(cluster, pod, swap, count).await.map(|()| Resumed::Later(RETRY));
    }
    let candidate = candidate(cluster, pod, swap).await?;
    if dry_run {
        let detail = "it is in mid-swap, and an agent with --dry-run neither finishes nor undoes a swap";
        return Ok(unfinished(candidate, detail.into()));
    }
    let workload = cluster.workload(&candidate.pod).await?;
    // A Lease that cannot be read must not leave the pod as it is.
    let turn = Turn::read(cluster, candidate.clone(), workload.clone(), false).await.ok();
    let claim = turn.and_then(|turn| turn.resume(Some(candidate.policy.replace_timeout())));
    if let Some(claim) = claim.filter(|_| swap.kept_until.is_none()) {
        return Ok(Resumed::Remedy(Box::new(RunningRemedy {
            claim,
            remedy: Box::new(Swapping::resumed(cluster.clock())),
        })));
    }
    if !was_done(cluster.change(pod, PodChange::Restore(swap), Some(version), false).await)? {
        return Ok(Resumed::Later(RETRY));
    }
    let outcome = Outcome::SwapUndone(if pod.is_in_replica_set() { was_put_back() } else { lost_turn() });
    Ok(Resumed::Undone(Box::new(Decision { candidate, workload: Some(workload), dry_run: false, outcome })))
}

fn unfinished(candidate: Candidate, detail: String) -> Resumed {
    Resumed::Unfinished(Box::new(candidate), Hold::new(Reason::SwapUnfinished, detail))
}

/// `count` is absent if its Deployment wants no pod.
async fn evict_kept(cluster: &dyn Cluster, pod: &Pod, swap: &Swap, count: Option<DeploymentCount>) -> Result<(), Hold> {
    not_paused(cluster).await?;
    exemption(&cluster.protections(pod).await?).map_or(Ok(()), Err)?;
    let Some(version) = version_if_unchanged(cluster, pod).await? else { return Ok(()) };
    // A kept pod may still consume from a queue, or have been given back the labels of its Services.
    if let Some(count) = count.filter(|_| pod.ready) {
        let workload = cluster.workload(&pod.before_swap()).await?;
        if count.available == 0 || !other_replicas(cluster, &workload, swap).await?.iter().any(|other| other.ready) {
            return Err(Hold::new(Reason::NotReady, "no other pod of its Deployment is Ready"));
        }
    }
    if was_done(cluster.evict_kept(pod, swap, &version).await)? {
        tracing::info!("evicted a kept pod");
    }
    Ok(())
}

/// If its policy is gone, it gets a placeholder, so that the next step undoes the swap.
async fn candidate(cluster: &dyn Cluster, pod: &Pod, swap: &Swap) -> Result<Candidate, ApiError> {
    let id = PolicyId::named(&pod.namespace, &swap.policy);
    let placeholder = Policy::new(id, swap.policy_uid.as_str().into(), Spec::default()).map_err(ApiError::new)?;
    let policy =
        cluster.policy(&placeholder).await?.filter(|policy| policy.uid == placeholder.uid).unwrap_or(placeholder);
    Ok(Candidate {
        pod: Arc::new(pod.before_swap()),
        policy,
        violating: true,
        ending: None,
        is_also_enforced: false,
        evidence: swap.evidence.clone(),
    })
}

/// False if the pod had changed or gone.
fn was_done(reply: Reply) -> Result<bool, Hold> {
    reply.as_ref().err().and_then(Ending::hold).map_or(Ok(reply.is_ok()), |hold| Err(hold.clone()))
}
