//! The guards that read the cluster.

use jiff::Timestamp;

use super::local::local_guards;
use crate::api::spec::Spare;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::namespace::Namespace;
use crate::model::pod::{Labels, Pod, ROLLOUT_HASH};
use crate::model::policy::Policy;
use crate::remediate::budget::claim::{Claim, Turn};
use crate::remediate::budget::hot_replicas::{self, Count};
use crate::remediate::budget::workload::ReplicaCount;
use crate::remediate::cluster::error::{ApiError, LANDS_WITHIN};
use crate::remediate::cluster::reader::ClusterReader;
use crate::remediate::cluster::store::HotReplicas;
use crate::remediate::remedies::actuator::Cluster;

/// Whether the latest sample still finds this candidate in violation.
pub type Confirm<'a> = &'a dyn Fn(&Candidate) -> bool;

/// Passes a guard's answer on, and shows it in the debug log.
pub fn logged<T>(guard: &'static str, answer: Result<T, Hold>) -> Result<T, Hold> {
    match &answer {
        Ok(_) => tracing::debug!(guard, "passed"),
        Err(hold) => tracing::debug!(guard, reason = hold.reason.name(), detail = hold.detail, "did not pass"),
    }
    answer
}

pub async fn not_paused(cluster: &impl ClusterReader) -> Result<(), Hold> {
    logged("pause", if cluster.paused().await? { Err(Hold::paused()) } else { Ok(()) })
}

/// The guards on the workload's other replicas, of which `hot` are hot. Gives the number that must be Ready again.
pub fn replicas_allow(turn: &Turn, count: ReplicaCount, hot: u32) -> Result<u32, Hold> {
    let Candidate { pod, policy, .. } = &turn.candidate;
    let awaited = logged("replicas", turn.budget.state.replicas_allow(pod, policy, count, hot, turn.budget.now()))?;
    // A swap lets the pod go only once another is Ready.
    not_last_ready(pod, policy, count.ready > 1 || turn.swaps())?;
    Ok(awaited)
}

pub fn not_last_ready(pod: &Pod, policy: &Policy, another_is_ready: bool) -> Result<(), Hold> {
    let is_last = policy.spared().contains(&Spare::LastReady) && pod.ready && !another_is_ready;
    let spared = || Hold::new(Reason::Spared, "the policy spares LastReady pods, and no other replica is Ready");
    logged("last ready", if is_last { Err(spared()) } else { Ok(()) })
}

/// The same, from a list of the pods.
pub async fn listed_replicas_allow(
    cluster: &impl Cluster,
    turn: &Turn,
    marked: Option<&HotReplicas>,
) -> Result<u32, Hold> {
    let replicas = cluster.replicas(&turn.workload).await?;
    let Count { hot, judged } = match marked {
        Some(marked) => hot_replicas::count(cluster, turn, marked, &replicas).await?,
        None => Count::default(),
    };
    let ready = replicas.iter().filter(|replica| replica.ready).count() as u32;
    let awaited = replicas_allow(turn, ReplicaCount { replicas: judged, ready }, hot)?;
    // An Argo Rollout sends its traffic to one revision, so a Ready pod of another may be a preview that serves nobody.
    let Candidate { pod, policy, .. } = &turn.candidate;
    if let Some(revision) = pod.labels.get(ROLLOUT_HASH) {
        let mut same_revision = replicas.iter().filter(|replica| replica.labels.get(ROLLOUT_HASH) == Some(revision));
        not_last_ready(pod, policy, same_revision.any(|replica| replica.ready && replica.uid != pod.uid))?;
    }
    Ok(awaited)
}

/// What the policy's selectors need besides the pod itself.
pub async fn namespace_and_node(
    cluster: &impl ClusterReader,
    pod: &Pod,
    policy: &Policy,
) -> Result<(Namespace, Option<Labels>), ApiError> {
    let node = if policy.spec.node_selector.is_some() { cluster.node().await? } else { None };
    Ok((cluster.namespace(pod, policy).await?, node))
}

/// The last reads before a pod is touched. Gives the pod's resource version, or `None` if the pod has
/// gone or the verdict is out of date.
pub async fn last_check(
    cluster: &impl ClusterReader,
    claim: &Claim,
    confirm: Confirm<'_>,
) -> Result<Option<String>, Hold> {
    let candidate @ Candidate { pod, policy, .. } = &claim.turn().candidate;
    let out_of_date = |cause: &str| {
        tracing::debug!(guard = "last check", cause, "did not pass");
        Ok(None)
    };
    not_paused(cluster).await?;
    let (namespace, node) = namespace_and_node(cluster, pod, policy).await?;
    let Some((fresh, version)) = cluster.pod(pod).await?.filter(|(fresh, _)| fresh.uid == pod.uid) else {
        return out_of_date("the pod is gone");
    };
    if cluster.policy(policy).await?.is_none_or(|now| now != *policy) {
        return out_of_date("the policy has changed");
    }
    if !policy.selects(&fresh, &namespace, node.as_ref()) {
        return out_of_date("the policy no longer selects the pod");
    }
    if policy.timing(&fresh) != policy.timing(pod)
        || (&fresh.containers, fresh.limit, fresh.request, &fresh.owner, fresh.ready)
            != (&pod.containers, pod.limit, pod.request, &pod.owner, pod.ready)
    {
        return out_of_date("the pod has changed");
    }
    // Rounded up, as a grace period must not outlast its window.
    let now = Timestamp::from_second(claim.now(cluster).0.saturating_add(1))
        .map_err(|_| ApiError::new("the API server's clock is out of range"))?;
    logged("local", local_guards(&fresh, policy, now))?;
    logged("claim", request_would_land_in_time(cluster, claim))?;
    if confirm(candidate) { Ok(Some(version)) } else { out_of_date("the latest sample does not violate") }
}

fn request_would_land_in_time(cluster: &impl ClusterReader, claim: &Claim) -> Result<(), Hold> {
    let age = claim.turn().age(cluster);
    match age + LANDS_WITHIN <= (claim.record.at - claim.turn().budget.now()).duration() {
        true => Ok(()),
        false => Err(ApiError::new(format!("the checks took {}s, too long to act on", age.as_secs())).into()),
    }
}
