//! The time between two reaps in one workload.

use super::log::logged;
use crate::remediate::budget::claim::Turn;
use crate::remediate::budget::lease::{Mode, Versioned, workload_budget_name};
use crate::remediate::budget::workload::{ReapRecord, WorkloadBudget};
use crate::remediate::cluster::store::BudgetStore;
use crate::remediate::ending::Ending;

/// Gives the record of the reap that is about to be claimed.
pub async fn cooldown_allows(store: &dyn BudgetStore, turn: &Turn) -> Result<ReapRecord, Ending> {
    let (candidate, hot_since) = (&turn.candidate, turn.hot_since());
    // Only a dry run's pod outlives its reap. For a real one, `last` may be a claim that came to nothing.
    let is_this_episode = |last: &ReapRecord| *last.uid == *candidate.pod.uid && last.at >= hot_since;
    if turn.dry_run && turn.budget.state.last.as_ref().is_some_and(is_this_episode) {
        return Err(Ending::AlreadyReported);
    }
    let record = logged("cooldown", turn.budget.state.next(candidate, hot_since, turn.budget.now()))?;
    if turn.dry_run {
        // If this dry run were enforced, it would also have to wait for the cooldown after the real policies' reaps.
        let real =
            Versioned::<WorkloadBudget>::open(store, workload_budget_name(&turn.workload, Mode::Enforced)).await?;
        logged("cooldown", real.state.next(candidate, hot_since, real.now()))?;
    }
    Ok(record)
}
