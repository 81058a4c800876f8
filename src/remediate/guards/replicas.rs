//! The guards that go by the workload's other replicas: overload, a replacement that is not Ready, and `LastReady`.

use super::log::logged;
use crate::api::spec::Spare;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Pod, ROLLOUT_HASH};
use crate::model::policy::Policy;
use crate::remediate::budget::claim::Turn;
use crate::remediate::budget::hot_replicas::{self, Count};
use crate::remediate::cluster::reader::ReplicaCount;
use crate::remediate::cluster::store::{BudgetStore, HotReplicas};
use crate::text::digest;

/// The guards on the workload's other replicas, of which `hot` are hot. Gives the number that must be Ready again.
fn replicas_allow(turn: &Turn, count: ReplicaCount, hot: u32) -> Result<u32, Hold> {
    let Candidate { pod, policy, .. } = &turn.candidate;
    let awaited = logged("replicas", turn.budget.state.replicas_allow(pod, policy, count, hot, turn.budget.now()))?;
    // A remedy that starts a replacement first lets the pod go only once that is Ready.
    not_last_ready(pod, policy, count.ready > 1 || turn.replacement_wait.is_some())?;
    Ok(awaited)
}

pub fn not_last_ready(pod: &Pod, policy: &Policy, another_is_ready: bool) -> Result<(), Hold> {
    let is_last = policy.spared().contains(&Spare::LastReady) && pod.ready && !another_is_ready;
    let spared = || Hold::new(Reason::Spared, "the policy spares LastReady pods, and no other replica is Ready");
    logged("last ready", if is_last { Err(spared()) } else { Ok(()) })
}

/// The same, from a list of the pods.
pub async fn listed_replicas_allow(
    cluster: &dyn BudgetStore,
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

/// The same, from their controller's count. `None` means that there is none, so that the pods must be listed.
/// `tries` is the number of attempts that have come to the same hold.
pub async fn counted_replicas_allow(
    cluster: &dyn BudgetStore,
    turn: &Turn,
    marked: Option<&HotReplicas>,
    tries: u32,
) -> Result<Option<u32>, Hold> {
    let hot = marked.map_or(0, |marked| marked.markers.len() as u32);
    // In each round of retries about one of the held replicas does list them, to clear the markers of deleted pods.
    let number = digest(&[&turn.candidate.pod.uid]).wrapping_add(tries.into());
    let clears_markers = hot > 1 && tries > 0 && number.is_multiple_of(hot.into());
    match cluster.replica_count(&turn.workload).await? {
        Some(count) if !clears_markers => replicas_allow(turn, count, hot).map(Some),
        Some(_) => listed_replicas_allow(cluster, turn, marked).await.map(Some),
        None => Ok(None),
    }
}
