//! What a swap asks the cluster: whether it can begin, whether it must be undone, and whether it can end.

use std::sync::Arc;

use jiff::Timestamp;

use crate::api::spec::Action;
use crate::api::units::Seconds;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Annotation, Pod, Workload};
use crate::model::policy::Policy;
use crate::model::swap::Swap;
use crate::model::units::ServerTime;
use crate::remediate::budget::claim::Claim;
use crate::remediate::cluster::error::ApiError;
use crate::remediate::guards::last_check::namespace_and_node;
use crate::remediate::guards::local::local_guards;
use crate::remediate::guards::pause::not_paused;
use crate::remediate::guards::protection::for_seconds_hold;
use crate::remediate::remedies::actuator::Cluster;

/// Why this pod cannot be swapped, if that is so.
pub async fn obstacle(cluster: &dyn Cluster, pod: &Pod, workload: &Workload) -> Result<Option<String>, ApiError> {
    if workload.is_bare_pod() {
        Ok(Some("it has no controller to start another".into()))
    } else if let Some(limit) = &pod.over_limit {
        Ok(Some(format!("it is over the limit of {limit}")))
    } else if workload.top.kind != "Deployment" || !pod.is_in_replica_set() {
        Ok(Some(format!("only a Deployment can start a second pod, and it belongs to {}", workload.title())))
    } else {
        cluster.second_pod_obstacle(pod, workload).await
    }
}

/// For an old pod that is back in its ReplicaSet. That now has one pod too many, and may be deleting the replacement.
pub fn was_put_back() -> Hold {
    Hold::new(Reason::SwapUndone, "something else had put its label and its owner back")
}

/// The pod's resource version now, unless something that the agent reads of it has changed.
pub async fn version_if_unchanged(cluster: &dyn Cluster, pod: &Pod) -> Result<Option<String>, ApiError> {
    Ok(cluster.pod(pod).await?.filter(|(fresh, _)| **fresh == *pod).map(|(_, version)| version))
}

/// The pods that can stand in for the old one. That is never itself, nor a pod that another swap may evict.
pub async fn other_replicas(
    cluster: &dyn Cluster,
    workload: &Workload,
    swap: &Swap,
) -> Result<Vec<Arc<Pod>>, ApiError> {
    let mut pods = cluster.replicas(workload).await?;
    pods.retain(|pod| *pod.uid != *swap.pod_uid && pod.swap().is_none());
    Ok(pods)
}

/// Whether the pod is still hot does not count: the decision was made, and a restarted agent could not tell.
pub async fn reason_to_undo(cluster: &dyn Cluster, claim: &Claim, pod: &Pod) -> Result<Option<Hold>, ApiError> {
    if pod.is_in_replica_set() {
        return Ok(Some(was_put_back()));
    }
    let (policy, pod) = (&claim.turn().candidate.policy, pod.before_swap());
    if let Err(hold) = not_paused(cluster).await {
        return if hold.reason == Reason::Paused { Ok(Some(hold)) } else { Err(ApiError::new(hold.detail)) };
    }
    let still_swaps = |now: &Policy| now.uid == policy.uid && now.spec.action == Action::Replace && !now.spec.dry_run;
    let Some(policy) = cluster.policy(policy).await?.filter(|now| still_swaps(now)) else {
        return Ok(Some(Hold::new(Reason::SwapUndone, "the policy is gone, or no longer replaces pods")));
    };
    let (namespace, node) = namespace_and_node(cluster, &pod, &policy).await?;
    if let Some(why) = policy.passes_over(&pod, &namespace, node.as_ref()) {
        return Ok(Some(Hold::new(Reason::SwapUndone, format!("the policy no longer selects the pod: {why}"))));
    }
    let now = Timestamp::from_second(claim.now(cluster).0).unwrap_or(Timestamp::MAX);
    if let Err(hold) = local_guards(&pod, &policy, now) {
        return Ok(Some(hold));
    }
    // A `for-seconds` that has come since is compared with how long the pod had been hot when the swap began.
    let Annotation::Set(wanted) = pod.for_seconds else { return Ok(None) };
    Ok(for_seconds_hold("the pod", wanted, claim.turn().candidate.hot_for()))
}

pub enum Replacement {
    Ready,
    Awaited,
    /// The replacement cannot start while the old pod is there.
    Impossible {
        why: String,
        others_ready: usize,
    },
    /// The Deployment wants no pod any more.
    Unwanted,
}

pub async fn replacement(
    cluster: &dyn Cluster,
    workload: &Workload,
    swap: &Swap,
    list_anyway: bool,
) -> Result<Replacement, ApiError> {
    let Some(count) = cluster.deployment(workload).await?.filter(|count| count.wanted > 0) else {
        return Ok(Replacement::Unwanted);
    };
    let needed = swap.ready_needed.clamp(1, count.wanted);
    // The Deployment's count is cheap, but it can lag, and it stays short if another replica has turned unready.
    if count.available < needed && count.full_quota.is_none() && !list_anyway {
        return Ok(Replacement::Awaited);
    }
    let (pods, now) = (other_replicas(cluster, workload, swap).await?, cluster.server_time()?);
    let has_lasted =
        |since: Timestamp| count.min_ready == Seconds(0) || ServerTime::from(since) + count.min_ready <= now;
    let available = Vec::from_iter(pods.iter().filter(|pod| pod.ready && pod.ready_since.is_none_or(has_lasted)));
    let is_new = |pod: &Pod| pod.created > swap.newest_replica;
    let impossible = |why| Replacement::Impossible { why, others_ready: pods.iter().filter(|pod| pod.ready).count() };
    Ok(match count.full_quota {
        _ if available.len() >= needed as usize || available.iter().any(|pod| is_new(pod)) => Replacement::Ready,
        Some(why) if !pods.iter().any(|pod| is_new(pod)) => impossible(why),
        // Until the deadline, an autoscaler may add a node.
        _ if now >= swap.deadline && pods.iter().any(|pod| is_new(pod) && pod.blocked_by_anti_affinity) => {
            impossible("its anti-affinity leaves no node for a second pod".into())
        }
        _ => Replacement::Awaited,
    })
}
