//! A listener that has been in use has a queue, accepts nothing and serves nobody. A proxy in the pod, or another thread,
//! keeps the pod from being silent.

use super::sign::{SignFinding, StuckSign};
use crate::detect::diagnosis::step::ObservedStep;
use crate::model::observation::{ConnectionState, Listener, SocketConnection};

/// Each listener with a queue costs a pass over all connections.
const MAX_LISTENERS: usize = 16;

pub(super) fn find(step: &ObservedStep) -> Vec<SignFinding> {
    let used = step.after.listeners.iter().filter(|it| it.queue > 0 && step.used_listeners.contains(it.id));
    let stopped = used.take(MAX_LISTENERS).filter(|listener| has_stopped(step, listener));
    stopped
        .map(|it| SignFinding::new(StuckSign::StoppedAccepting { port: it.port, queue: it.queue }).shown_by(it.id))
        .collect()
}

fn has_stopped(step: &ObservedStep, listener: &Listener) -> bool {
    let has_queued =
        step.before.listeners.iter().any(|then| then.id == listener.id && (1..=listener.queue).contains(&then.queue));
    let is_queued = |connection: &SocketConnection| connection.state == ConnectionState::Queued;
    let mut queued_before = step.before.inbound().filter(|it| it.listener == listener.id && is_queued(it));
    // A server at its connection limit accepts nothing either, but it has clients.
    let mut accepted = step.after.inbound().filter(|it| it.listener == listener.id && it.is_accepted());
    has_queued
        && queued_before.all(|then| step.after.connection(then.id).is_none_or(is_queued))
        && accepted.all(|connection| step.is_abandoned(connection))
}
