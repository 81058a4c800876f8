//! Counting a workload's hot replicas across nodes: each agent marks its own.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::workload_of;
use crate::api::units::Seconds;
use crate::detect::tracker::hot_after;
use crate::model::hold::Hold;
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::model::units::ServerTime;
use crate::remediate::cluster::{ApiError, Cluster, HotReplicas};
use crate::remediate::task::{Attempt, HotMarker, TaskResult};
use crate::remediate::versioned::hot_replicas_name;
use crate::text::tag;

/// On top of the time that a pod takes to count as hot again: enough for an agent to start.
const MARKER_MARGIN: Duration = Duration::from_secs(10);

fn keep_for(pod: &Pod, policy: &Policy) -> Duration {
    MARKER_MARGIN + Duration::from_nanos(hot_after(&policy.timing(pod)))
}

pub async fn mark(cluster: &impl Cluster, attempt: &mut Attempt) -> Result<TaskResult, Hold> {
    let workload = workload_of(cluster, attempt).await?;
    let (pod, policy) = (&attempt.candidate.pod, &attempt.candidate.policy);
    let keep_for = keep_for(pod, policy);
    let marker = HotMarker { census: hot_replicas_name(&workload, policy), tag: tag(&pod.uid), keep_for };
    let value = format!("{}:{}", tag(cluster.node_name()), keep_for.as_secs());
    cluster.set_markers(&marker.census, [(marker.tag.clone(), Some(value))].into()).await?;
    Ok(TaskResult::Marked(marker))
}

pub async fn unmark(cluster: &impl Cluster, marker: &HotMarker) -> Result<TaskResult, Hold> {
    cluster.set_markers(&marker.census, [(marker.tag.clone(), None)].into()).await?;
    Ok(TaskResult::Unmarked)
}

#[derive(Default)]
pub struct Count {
    pub hot: u32,
    /// The hot, and those that are known to be calm.
    pub judged: u32,
}

/// Whether this replica would have a mark by `now`, if it were hot. One that is still starting, as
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

/// The hot among `replicas`. Marks of pods that are gone, left by nodes that are too, are removed.
/// `census` must have been read before `replicas`, or a new pod's mark would pass for one of those.
pub async fn count(
    cluster: &impl Cluster,
    name: &str,
    census: &HotReplicas,
    replicas: &[Arc<Pod>],
    policy: &Policy,
    now: ServerTime,
) -> Result<Count, ApiError> {
    let alive: HashSet<String> = replicas.iter().map(|replica| tag(&replica.uid)).collect();
    let gone: BTreeMap<_, _> =
        census.markers.keys().filter(|tag| !alive.contains(*tag)).map(|tag| (tag.clone(), None)).collect();
    let hot = census.markers.len() - gone.len();
    if !gone.is_empty() {
        cluster.set_markers(name, gone).await?;
    }
    let is_judged =
        |replica: &&Arc<Pod>| census.markers.contains_key(&tag(&replica.uid)) || is_known_calm(replica, policy, now);
    Ok(Count { hot: hot as u32, judged: replicas.iter().filter(is_judged).count() as u32 })
}

impl HotReplicas {
    /// The marks that the agent of `node` made.
    pub fn markers_of(&self, name: &str, node: &str) -> Vec<HotMarker> {
        let ours = tag(node);
        let read = |(tag, value): (&String, &String)| {
            let seconds: u32 = value.strip_prefix(&ours)?.strip_prefix(':')?.parse().ok()?;
            Some(HotMarker { census: name.into(), tag: tag.clone(), keep_for: Duration::from_secs(seconds.into()) })
        };
        self.markers.iter().filter_map(read).collect()
    }
}
