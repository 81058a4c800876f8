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

use crate::detect::tracker::Suspect;
use crate::model::pod::Workload;
use crate::remediate::cluster::{Trouble, World};
use crate::remediate::task::{Attempt, Finished, Job, Outcome};

/// Whether the judge still finds a suspect in violation, by a sample taken just now.
pub type Confirm<'a> = &'a dyn Fn(&Suspect) -> bool;

pub async fn carry_out(world: &impl World, mut job: Job, confirm: Confirm<'_>) -> Finished {
    let outcome = match &mut job {
        Job::Reap(attempt) => attempt::take(world, attempt, confirm).await,
        Job::Mark(attempt) => hot_replicas::mark(world, attempt).await,
        Job::Unmark(mark) => hot_replicas::unmark(world, mark).await,
    };
    Finished { job, outcome: outcome.unwrap_or_else(Outcome::Held) }
}

async fn workload_of(world: &impl World, attempt: &mut Attempt) -> Result<Workload, Trouble> {
    if let Some(workload) = &attempt.workload {
        return Ok(workload.clone());
    }
    let workload = world.workload(&attempt.suspect.pod).await?;
    Ok(attempt.workload.insert(workload).clone())
}
