//! Counting a workload's hot replicas across nodes: each agent marks its own.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::books::census_name;
use super::workload_of;
use super::world::{Census, Replica, Trouble, World};
use crate::engine::hold::Hold;
use crate::engine::job::{Attempt, Mark, Outcome};
use crate::engine::text::tag;
use crate::engine::tracked::hot_after;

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

/// The hot among `replicas`. Marks of pods that are gone, left by nodes that are too, are removed.
/// `census` must have been read before `replicas`, or a new pod's mark would pass for one of those.
pub async fn count(world: &impl World, name: &str, census: &Census, replicas: &[Replica]) -> Result<u32, Trouble> {
    let alive: HashSet<String> = replicas.iter().map(|replica| tag(&replica.uid)).collect();
    let gone: BTreeMap<_, _> =
        census.marks.keys().filter(|tag| !alive.contains(*tag)).map(|tag| (tag.clone(), None)).collect();
    let hot = census.marks.len() - gone.len();
    if !gone.is_empty() {
        world.amend(name, gone).await?;
    }
    Ok(hot as u32)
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
