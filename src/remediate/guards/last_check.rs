//! Everything that a verdict rests on, read again just before the pod is touched.

use jiff::Timestamp;

use super::local::local_guards;
use super::log::logged;
use super::pause::not_paused;
use super::protection::workload_allows;
use crate::model::candidate::Candidate;
use crate::model::hold::Hold;
use crate::model::namespace::Namespace;
use crate::model::pod::{Labels, Pod};
use crate::model::policy::Policy;
use crate::remediate::budget::claim::Claim;
use crate::remediate::cluster::error::{ApiError, LANDS_WITHIN};
use crate::remediate::cluster::reader::ClusterReader;
use crate::remediate::ending::Ending;

/// Whether the latest sample still finds this candidate in violation.
pub type Confirm<'a> = &'a dyn Fn(&Candidate) -> bool;

/// What the policy's selectors need besides the pod itself.
pub async fn namespace_and_node(
    cluster: &dyn ClusterReader,
    pod: &Pod,
    policy: &Policy,
) -> Result<(Namespace, Option<Labels>), ApiError> {
    let node = if policy.spec.node_selector.is_some() { cluster.node().await? } else { None };
    Ok((cluster.namespace(pod, policy).await?, node))
}

/// The last reads before a pod is touched. Gives the pod's resource version.
pub async fn last_check(cluster: &dyn ClusterReader, claim: &Claim, confirm: Confirm<'_>) -> Result<String, Ending> {
    let candidate @ Candidate { pod, policy, .. } = &claim.turn().candidate;
    let out_of_date = |cause: &str| {
        tracing::debug!(guard = "last check", cause, "did not pass");
        Err(Ending::Stale)
    };
    not_paused(cluster).await?;
    let (namespace, node) = namespace_and_node(cluster, pod, policy).await?;
    workload_allows(cluster, candidate).await?;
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
    if confirm(candidate) { Ok(version) } else { out_of_date("the latest sample does not violate") }
}

fn request_would_land_in_time(cluster: &dyn ClusterReader, claim: &Claim) -> Result<(), Hold> {
    let age = claim.turn().age(cluster);
    match age + LANDS_WITHIN <= (claim.record.at - claim.turn().budget.now()).duration() {
        true => Ok(()),
        false => Err(ApiError::new(format!("the checks took {}s, too long to act on", age.as_secs())).into()),
    }
}
