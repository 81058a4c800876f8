//! One process of a pool used to wait for work, and now never does, while the others have time to spare. It needs no
//! calm past.
//!
//! Never waiting is not enough: a worker with a backlog does not wait either, nor does one whose client wants a long
//! answer.

use super::{Finding, StuckSign};
use crate::detect::diagnosis::step::Step;
use crate::detect::diagnosis::threads::ThreadUse;
use crate::model::observation::{Connection, ConnectionState, Pool};

pub(super) fn find(step: &Step) -> Vec<Finding> {
    if step.has_more_traffic() || step.pod.may_poll_or_load() {
        return Vec::new();
    }
    let never_waiting = || step.threads.iter().filter(|thread| thread.never_waited);
    let worker = |thread: &ThreadUse| {
        let pool = thread.details.as_ref()?.pool.filter(|pool| pool.processes > never_waiting().count())?;
        let is_unwanted = match is_handed_its_work(thread, pool) {
            true => has_no_client(step)? && step.after.outbound().all(|connection| connection.unread == 0),
            false if step.used_listeners.is_empty() => return None,
            false => has_no_client(step)?,
        };
        let hottest = step.standing_out();
        let stands_out = hottest.len() < pool.processes && hottest.iter().any(|it| it.host_id == thread.host_id);
        let sign = StuckSign::WorkerNeverWaits { processes: pool.processes };
        Some(Finding::new(sign, thread.host_id.into(), is_unwanted && stands_out))
    };
    never_waiting().filter(|thread| thread.past.waited_for_work).filter_map(worker).collect()
}

/// The workers must share their work, through their parent or through a listener. One with a queue of its own can have
/// a backlog while the others are idle.
fn is_handed_its_work(thread: &ThreadUse, pool: Pool) -> bool {
    pool.is_only_thread && thread.past.is_fed_by_parent
}

/// None if one client was there for the whole step, and otherwise whether the pool has no client at its end.
fn has_no_client(step: &Step) -> Option<bool> {
    // A proxy in the pod always has clients. An abandoned connection shows which of the listeners is the pool's.
    let listener = step.abandoned().map(|connection| connection.listener).next();
    let is_client = |connection: &Connection| {
        matches!(connection.state, ConnectionState::Open | ConnectionState::Queued)
            && listener.is_none_or(|listener| connection.listener == listener)
    };
    let has_queue = step.after.listeners.iter().any(|it| it.queue > 0 && listener.is_none_or(|id| it.id == id));
    (!step.lasting().any(|(then, _)| is_client(then))).then(|| !has_queue && !step.after.inbound().any(is_client))
}
