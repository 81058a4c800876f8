//! The steps of an action, written once against [`World`]: the cluster, the files, replay and the
//! simulation all run this code.

mod attempt;
pub mod budget;
pub mod cluster;
mod hot_replicas;
pub mod in_memory;
pub mod local_guards;
pub mod queue;
pub mod task;
mod versioned;

#[cfg(test)]
mod tests;

use crate::model::candidate::Candidate;
use crate::model::pod::Workload;
use crate::remediate::cluster::{ApiError, Cluster};
use crate::remediate::task::{Attempt, Finished, Task, TaskResult};

/// Whether the judge still finds a suspect in violation, by a sample taken just now.
pub type Confirm<'a> = &'a dyn Fn(&Candidate) -> bool;

pub async fn run_task(cluster: &impl Cluster, mut task: Task, confirm: Confirm<'_>) -> Finished {
    let outcome = match &mut task {
        Task::Reap(attempt) => attempt::take(cluster, attempt, confirm).await,
        Task::Mark(attempt) => hot_replicas::mark(cluster, attempt).await,
        Task::Unmark(marker) => hot_replicas::unmark(cluster, marker).await,
    };
    Finished { task, outcome: outcome.unwrap_or_else(TaskResult::Held) }
}

async fn workload_of(cluster: &impl Cluster, attempt: &mut Attempt) -> Result<Workload, ApiError> {
    if let Some(workload) = &attempt.workload {
        return Ok(workload.clone());
    }
    let workload = cluster.workload(&attempt.candidate.pod).await?;
    Ok(attempt.workload.insert(workload).clone())
}
