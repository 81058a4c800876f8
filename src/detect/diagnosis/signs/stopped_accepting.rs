//! One listener has a queue, accepts nothing and serves nobody, while a proxy or a sidecar keeps the pod from being
//! silent. It needs a listener that has been in use.

use super::sign::{Finding, StuckSign};
use crate::detect::diagnosis::step::Step;
use crate::model::observation::{ConnectionState, Listener, Observation, SocketTotals};

/// Connections a second that scrapes of metrics can account for.
const SCRAPES: f64 = 0.2;
/// Each listener with a queue costs a pass over all connections.
const MAX_LISTENERS: usize = 16;

pub(super) fn find(step: &Step) -> Vec<Finding> {
    let sends_more = step.past.calm.is_some_and(|calm| step.rates.sends_more_than(&calm));
    let used = step.after.listeners.iter().filter(|listener| !sends_more && step.used_listeners.contains(listener.id));
    used.filter(|listener| listener.queue > 0).take(MAX_LISTENERS).filter_map(|listener| at(step, listener)).collect()
}

fn at(step: &Step, now: &Listener) -> Option<Finding> {
    let then = step.before.listeners.iter().find(|then| then.id == now.id && then.queue > 0)?;
    let (growth, newly_queued) = (step.growth()?, now.queue.checked_sub(then.queue)?);
    // A server at its connection limit accepts nothing either, but it has clients.
    let mut accepted = step.after.inbound().filter(|it| it.listener == now.id && it.is_accepted());
    let serves_nobody = accepted.all(|connection| step.is_abandoned(connection));
    let has_proxy = now.port.is_none() || growth.connects > 0 || step.pod.running().count() > 1;
    if !serves_nobody || !has_proxy || has_accepted_any(step, now) {
        return None;
    }
    // A port that only probes and scrapes ask says little about the program's real work.
    let background = (step.pod.probes_per_second() + SCRAPES) * step.seconds() + 1.0;
    let is_confirmed = now.port.is_none() || now.connecting > 0 || f64::from(newly_queued) > background;
    Some(Finding::new(StuckSign::StoppedAccepting { port: now.port, queue: now.queue }, now.id, is_confirmed))
}

fn has_accepted_any(step: &Step, listener: &Listener) -> bool {
    // The connections in a unix socket's queue cannot be told apart. A program that still holds an earlier one, and no
    // new one, has not moved on.
    if listener.port.is_none() {
        return !step.abandoned().any(|connection| connection.listener == listener.id);
    }
    let queued = |seen: &'_ Observation| {
        let rows = seen.inbound().filter(|it| it.listener == listener.id && it.state == ConnectionState::Queued);
        Vec::from_iter(rows.map(|connection| connection.id))
    };
    let (then, now) = (queued(step.before), queued(step.after));
    if now.len() >= listener.queue as usize {
        return then.iter().any(|id| now.binary_search(id).is_err());
    }
    // Connections that were reset are not in the table. None was accepted if the pod still holds every one of them.
    step.growth().is_none_or(|growth| growth.dead_sockets < reset_by_clients(&growth))
}

/// A connection within the pod is reset at both of its ends. A check of HAProxy's is reset before its handshake ends,
/// and counts as one reset and one failure.
fn reset_by_clients(growth: &SocketTotals) -> i64 {
    let resets = growth.resets.saturating_sub(growth.failed_connects).max(0);
    resets.saturating_sub(growth.connects).max(resets / 2)
}
