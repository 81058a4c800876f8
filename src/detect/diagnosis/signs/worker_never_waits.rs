//! One process of a pool used to wait for work, and now never does, while the others have time to spare.

use super::sign::{SignFinding, StuckSign};
use crate::detect::diagnosis::step::ObservedStep;
use crate::detect::diagnosis::threads::ThreadUse;

pub(super) fn find(step: &ObservedStep) -> Vec<SignFinding> {
    let never_waiting = || step.standing_out().iter().filter(|thread| thread.never_waited);
    let worker = |thread: &ThreadUse| {
        let pool = thread.details.as_ref()?.pool.filter(|pool| pool.processes > step.standing_out().len())?;
        Some(
            SignFinding::new(StuckSign::WorkerNeverWaits { processes: pool.processes }).shown_by(thread.host_id.into()),
        )
    };
    never_waiting().filter(|thread| thread.past.waited_for_work).filter_map(worker).collect()
}
