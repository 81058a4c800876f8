//! Counting a workload's hot replicas across nodes: each agent marks its own.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::workload_of;
use crate::detect::tracker::hot_after;
use crate::model::hold::Hold;
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::model::units::SECOND;
use crate::remediate::cluster::{Census, Trouble, World};
use crate::remediate::task::{Attempt, Mark, Outcome};
use crate::remediate::versioned::census_name;
use crate::text::tag;

/// On top of the time that a pod takes to count as hot again: enough for an agent to start.
const LINGER: Duration = Duration::from_secs(10);

pub async fn mark(world: &impl World, attempt: &mut Attempt) -> Result<Outcome, Hold> {
    let workload = workload_of(world, attempt).await?;
    let (pod, policy) = (&attempt.suspect.pod, &attempt.suspect.policy);
    let linger = LINGER + Duration::from_nanos(hot_after(&policy.timing(pod)));
    let mark = Mark { census: census_name(&workload, policy), tag: tag(&pod.uid), linger };
    let value = format!("{}:{}", tag(world.node_name()), linger.as_secs());
    world.amend(&mark.census, [(mark.tag.clone(), Some(value))].into()).await?;
    Ok(Outcome::Marked(mark))
}

pub async fn unmark(world: &impl World, mark: &Mark) -> Result<Outcome, Hold> {
    world.amend(&mark.census, [(mark.tag.clone(), None)].into()).await?;
    Ok(Outcome::Unmarked)
}

#[derive(Default)]
pub struct Count {
    pub hot: u32,
    /// The hot, and those that are known to be calm.
    pub judged: u32,
}

/// Whether this replica would have a mark by `now`, if it were hot. One that is still starting, as
/// after a scale-up, says nothing about the load.
fn has_had_its_chance(replica: &Pod, policy: &Policy, now: i64) -> bool {
    let starts = replica.running().filter_map(|(_, container)| container.started);
    let counts_from = starts.map(|started| started.as_second() + policy.spec.startup_grace_seconds);
    let serving_since = counts_from.chain(replica.ready_since.map(Timestamp::as_second)).max();
    let wait = hot_after(&policy.timing(replica)) / SECOND + LINGER.as_secs();
    replica.ready
        && policy.spec.pod_selector.as_ref().is_some_and(|selector| selector.matches(&replica.labels))
        && serving_since.is_none_or(|since| since.saturating_add_unsigned(wait) <= now)
}

/// The hot among `replicas`. Marks of pods that are gone, left by nodes that are too, are removed.
/// `census` must have been read before `replicas`, or a new pod's mark would pass for one of those.
pub async fn count(
    world: &impl World,
    name: &str,
    census: &Census,
    replicas: &[Arc<Pod>],
    policy: &Policy,
    now: i64,
) -> Result<Count, Trouble> {
    let alive: HashSet<String> = replicas.iter().map(|replica| tag(&replica.uid)).collect();
    let gone: BTreeMap<_, _> =
        census.marks.keys().filter(|tag| !alive.contains(*tag)).map(|tag| (tag.clone(), None)).collect();
    let hot = census.marks.len() - gone.len();
    if !gone.is_empty() {
        world.amend(name, gone).await?;
    }
    let is_judged =
        |replica: &&Arc<Pod>| census.marks.contains_key(&tag(&replica.uid)) || has_had_its_chance(replica, policy, now);
    Ok(Count { hot: hot as u32, judged: replicas.iter().filter(is_judged).count() as u32 })
}

impl Census {
    /// The marks that the agent of `node` made.
    pub fn marks_of(&self, name: &str, node: &str) -> Vec<Mark> {
        let ours = tag(node);
        let read = |(tag, value): (&String, &String)| {
            let seconds: u32 = value.strip_prefix(&ours)?.strip_prefix(':')?.parse().ok()?;
            Some(Mark { census: name.into(), tag: tag.clone(), linger: Duration::from_secs(seconds.into()) })
        };
        self.marks.iter().filter_map(read).collect()
    }
}
