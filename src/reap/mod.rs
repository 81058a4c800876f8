//! The steps of an action, written once against [`World`]: the cluster, the files, replay and the
//! simulation all run this code.

mod books;
mod census;
pub mod memory;
mod turn;
pub mod world;

#[cfg(test)]
mod simulation;

use self::world::{Trouble, World};
use crate::engine::job::{Attempt, Finished, Job, Outcome};
use crate::engine::pod::Workload;
use crate::engine::tracked::Suspect;

/// Whether the judge still finds a suspect in violation, by a sample taken just now.
pub type Confirm<'a> = &'a dyn Fn(&Suspect) -> bool;

pub async fn carry_out(world: &impl World, mut job: Job, confirm: Confirm<'_>) -> Finished {
    let outcome = match &mut job {
        Job::Reap(attempt) => turn::take(world, attempt, confirm).await,
        Job::Mark(attempt) => census::mark(world, attempt).await,
        Job::Unmark(mark) => census::unmark(world, mark).await,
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
