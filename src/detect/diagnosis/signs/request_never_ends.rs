//! A request on a connection that came with the heat is unfinished long after its client left, and the pod has no other
//! new load.
//!
//! A socket can also be left open by mistake, so it must have been seen with its client as the pod turned hot. A pod
//! that was hot before the agent started cannot show that. It must instead have a hot worker thread for each such
//! request, go on answering, and at some moment have no client at all.

use std::collections::BTreeSet;

use super::sign::{Finding, StuckSign};
use crate::detect::diagnosis::step::Step;
use crate::model::observation::{Connection, ConnectionState};

/// More unfinished requests than this are a burst that takes long, or a leak.
const MAX_UNFINISHED: usize = 4;
/// A loop slows the other requests down by taking their CPU time. If fewer than this share of the usual answers are
/// left, those requests may themselves be the load.
const SHARE_OF_USUAL_SEGMENTS: f64 = 0.25;

pub(super) fn find(step: &Step) -> Option<Finding> {
    let unfinished = Vec::from_iter(step.abandoned().filter(|connection| connection.unread == 0));
    let was_reset = step.before.dead_sockets() > step.at_heat_start.dead_sockets;
    let requests = unfinished.len().max(usize::from(was_reset) * step.at_heat_start.reset);
    let polls = step.standing_out().iter().any(|thread| thread.past.has_always_run);
    if !(1..=MAX_UNFINISHED).contains(&requests) || step.has_more_traffic() || polls {
        return None;
    }
    let was_abandoned_before = |connection: &&Connection| step.at_heat_start.abandoned.contains(&connection.id);
    let has_no_other_load = match step.past.calm.zip(step.past.calm_sockets) {
        Some((calm, calm_sockets)) => {
            let came_with_heat =
                unfinished.iter().any(|connection| step.at_heat_start.with_client.contains(&connection.id));
            // With no more sockets than while calm, it would be an old connection that leaked as its client left.
            let is_new = step.at_heat_start.sockets > calm_sockets && (came_with_heat || step.at_heat_start.reset > 0);
            if !is_new || unfinished.iter().any(was_abandoned_before) {
                return None;
            }
            let serves_as_before = step.rates.segments >= calm.segments * SHARE_OF_USUAL_SEGMENTS;
            let has_usual_clients = serves_as_before && sockets_in_use(step)? <= calm_sockets as usize;
            (1..=requests).contains(&step.standing_out().len()) && (has_usual_clients || has_no_client(step))
        }
        None if unfinished.iter().any(was_abandoned_before) => {
            let workers = step.standing_out().iter().filter(|thread| thread.past.waited_for_work).count();
            workers == requests && step.rates.work(step.pod) > 0.0 && has_no_client(step)
        }
        None => return None,
    };
    Some(Finding::new(StuckSign::RequestNeverEnds { requests }, 0, has_no_other_load))
}

/// Leaves out the unfinished requests, and new ones that have yet to be read: those take no CPU time.
fn sockets_in_use(step: &Step) -> Option<usize> {
    let unix = BTreeSet::from_iter(step.after.listeners.iter().filter(|it| it.port.is_none()).map(|it| it.id));
    let is_tcp = |connection: &&Connection| !unix.contains(&connection.listener);
    let unread = step.after.inbound().filter(|connection| is_new_and_unread(step, connection));
    Some(
        (step.after.traffic.tcp?.sockets as usize)
            .saturating_sub(step.abandoned().chain(unread).filter(is_tcp).count()),
    )
}

fn has_no_client(step: &Step) -> bool {
    step.after.inbound().all(|connection| step.is_abandoned(connection) || is_new_and_unread(step, connection))
}

fn is_new_and_unread(step: &Step, connection: &Connection) -> bool {
    (connection.unread > 0 || connection.state == ConnectionState::Queued)
        && step.before.connection(connection.id).is_none()
}
