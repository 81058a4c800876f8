//! One process of a pool used to wait for work, and now never does, while the others have time to spare. It needs no
//! calm past.
//!
//! Never waiting is not enough: a worker with a backlog does not wait either, nor does one whose client wants a long
//! answer.

use super::sign::{Finding, StuckSign};
use crate::detect::diagnosis::step::Step;
use crate::detect::diagnosis::threads::ThreadUse;
use crate::model::observation::{Connection, ConnectionState, Pool};

pub(super) fn find(step: &Step) -> Vec<Finding> {
    let listener = proxied_listener(step);
    let is_client = |connection: &Connection| {
        matches!(connection.state, ConnectionState::Open | ConnectionState::Queued)
            && listener.is_none_or(|listener| connection.listener == listener)
    };
    if step.has_more_traffic() || step.may_poll_or_load() || step.lasting().any(|(then, _)| is_client(then)) {
        return Vec::new();
    }
    let has_queue = step.after.listeners.iter().any(|it| it.queue > 0 && listener.is_none_or(|id| it.id == id));
    let has_backlog = has_queue || step.after.outbound().any(|connection| connection.unread > 0);
    let nothing_waits = !has_backlog && !step.after.inbound().any(is_client);
    let never_waiting = || step.threads.iter().filter(|thread| thread.never_waited);
    let worker = |thread: &ThreadUse| {
        let pool = thread.details.as_ref()?.pool.filter(|pool| pool.processes > never_waiting().count())?;
        let hottest = step.standing_out();
        let stands_out = hottest.len() < pool.processes && hottest.iter().any(|it| it.host_id == thread.host_id);
        let sign = StuckSign::WorkerNeverWaits { processes: pool.processes };
        shares_its_work(step, thread, pool)
            .then(|| Finding::new(sign, thread.host_id.into(), nothing_waits && stands_out))
    };
    never_waiting().filter(|thread| thread.past.waited_for_work).filter_map(worker).collect()
}

/// A worker with a queue of its own can have a backlog while the others are idle. So its parent must hand out the work,
/// or the pool must be a server's, and hold a request whose client has left or reset.
fn shares_its_work(step: &Step, thread: &ThreadUse, pool: Pool) -> bool {
    let holds_a_request =
        step.abandoned().next().is_some() || step.before.dead_sockets().min(step.after.dead_sockets()) > 0;
    pool.is_only_thread && thread.past.is_fed_by_parent || step.is_server() && holds_a_request
}

/// A proxy in the pod always has clients. A connection that it has abandoned shows which listener is the pool's.
fn proxied_listener(step: &Step) -> Option<u64> {
    step.abandoned().find(|connection| connection.is_within_pod).map(|connection| connection.listener)
}
