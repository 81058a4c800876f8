//! Counting a workload's hot replicas across nodes: each agent marks its own.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::claim::Turn;
use super::lease::hot_replicas_name;
use crate::api::units::Seconds;
use crate::detect::tracker::hot_after;
use crate::model::candidate::Candidate;
use crate::model::pod::{Pod, Workload};
use crate::model::policy::Policy;
use crate::model::units::ServerTime;
use crate::remediate::cluster::error::ApiError;
use crate::remediate::cluster::store::{BudgetStore, HotMarker, HotReplicas};
use crate::text::tag;

/// On top of the time that a pod takes to count as hot again: enough for an agent to start.
const MARKER_MARGIN: Duration = Duration::from_secs(10);

fn keep_for(pod: &Pod, policy: &Policy) -> Duration {
    MARKER_MARGIN + Duration::from_nanos(hot_after(&policy.timing(pod)))
}

pub async fn mark(
    cluster: &dyn BudgetStore,
    Candidate { pod, policy, .. }: &Candidate,
    workload: &Workload,
) -> Result<HotMarker, ApiError> {
    let marker =
        HotMarker { lease: hot_replicas_name(workload, policy), tag: tag(&pod.uid), keep_for: keep_for(pod, policy) };
    cluster.set_markers(&marker.lease, [(marker.tag.clone(), Some(marker.value(cluster.node_name())))].into()).await?;
    Ok(marker)
}

#[derive(Default)]
pub struct Count {
    pub hot: u32,
    /// The hot replicas, and those that are known to be calm.
    pub judged: u32,
}

/// Whether this replica would have a marker by `now`, if it were hot. One that is still starting, as
/// after a scale-up, says nothing about the load.
fn is_known_calm(replica: &Pod, policy: &Policy, now: ServerTime) -> bool {
    let starts = replica.running().filter_map(|(_, container)| container.started);
    let counts_from = starts.map(|started| ServerTime::from(started) + policy.spec.startup_grace_seconds);
    let serving_since = counts_from.chain(replica.ready_since.map(ServerTime::from)).max();
    let wait = Seconds::from(keep_for(replica, policy));
    replica.ready
        && policy.spec.pod_selector.as_ref().is_some_and(|selector| selector.matches(&replica.labels))
        && serving_since.is_none_or(|since| since + wait <= now)
}

/// Counts the hot pods among `replicas`, and removes the markers of pods that no longer exist. `marked` must have been
/// read before `replicas`. Otherwise a new pod's marker would be removed, as if that pod were gone.
pub async fn count(
    store: &dyn BudgetStore,
    turn: &Turn,
    marked: &HotReplicas,
    replicas: &[Arc<Pod>],
) -> Result<Count, ApiError> {
    let (policy, now) = (&turn.candidate.policy, turn.budget.now());
    let alive: HashSet<String> = replicas.iter().map(|replica| tag(&replica.uid)).collect();
    let gone: BTreeMap<_, _> =
        marked.markers.keys().filter(|tag| !alive.contains(*tag)).map(|tag| (tag.clone(), None)).collect();
    let hot = marked.markers.len() - gone.len();
    if !gone.is_empty() {
        store.set_markers(&hot_replicas_name(&turn.workload, policy), gone).await?;
    }
    let is_judged =
        |replica: &&Arc<Pod>| marked.markers.contains_key(&tag(&replica.uid)) || is_known_calm(replica, policy, now);
    Ok(Count { hot: hot as u32, judged: replicas.iter().filter(is_judged).count() as u32 })
}
