//! A server that used to answer sends nothing and finishes nothing, while requests wait. It needs past traffic, from a
//! calm time or from the pod's totals.

use super::sign::{Finding, StuckSign};
use crate::detect::diagnosis::step::Step;
use crate::model::observation::{ConnectionState, Observation};

/// A program whose workers all hang may still read the first request on each new connection. Few are larger than this.
const REQUEST_BYTES: i64 = 16 << 10;
/// The options of a packet that opens a connection count as payload. A full queue gets many such packets, and takes none.
const PAYLOAD_SHARE_OF_A_SYN: f64 = 0.125;

pub(super) fn find(step: &Step) -> Option<Finding> {
    let (then, now) = (unanswered(step, step.before), unanswered(step, step.after));
    let is_asked = then > 0 && now > 0 && !step.used_listeners.is_empty();
    if !is_asked || !step.is_silent() || has_closed_a_socket(step) || has_read_a_stream(step) || is_swamped(step) {
        return None;
    }
    // Sockets that were only forgotten wait too, but they have been read, and no more come.
    let is_confirmed = now > then || step.unread_requests(step.after) > 0;
    let usual_segments = step.past.lifetime_work.max(step.past.calm_work.unwrap_or(0.0));
    Finding::new(StuckSign::StoppedAnswering { waiting: now }, 0, is_confirmed).with_usual_rate(usual_segments)
}

fn has_read_a_stream(step: &Step) -> bool {
    // One more, for requests that the kernel drops because the listener's queue is full.
    let requests = step.growth().map_or(0, |growth| growth.arrivals.max(0)).saturating_add(1);
    let handshakes = (step.rates.received * step.seconds() * PAYLOAD_SHARE_OF_A_SYN) as i64;
    step.has_read(requests.saturating_mul(REQUEST_BYTES).saturating_add(handshakes))
}

/// The requests that wait unread, and those that were read and whose clients have left or reset.
fn unanswered(step: &Step, seen: &Observation) -> usize {
    let left = seen.inbound().filter(|it| it.state == ConnectionState::Abandoned && it.unread == 0);
    step.unread_requests(seen) + left.count() + reset_after_accepting(step, seen)
}

fn reset_after_accepting(step: &Step, seen: &Observation) -> usize {
    let in_queues: i64 = seen.listeners.iter().filter(|it| it.port.is_some()).map(|it| i64::from(it.queue)).sum();
    let reset_in_queues = in_queues - seen.inbound().filter(|connection| !connection.is_accepted()).count() as i64;
    let reset =
        seen.dead_sockets().saturating_sub(step.at_heat_start.dead_sockets).saturating_sub(reset_in_queues.max(0));
    usize::try_from(reset).unwrap_or(0)
}

/// An overloaded server whose clients reset their connections sends nothing either. But it closes each socket in turn.
fn has_closed_a_socket(step: &Step) -> bool {
    let sockets =
        |seen: &Observation| seen.traffic.tcp.map_or(0, |it| i64::from(it.sockets) + i64::from(it.other_sockets));
    sockets(step.after) - sockets(step.before) < step.growth().map_or(0, |growth| growth.arrivals)
}

/// A server that begins every request at once can have so many that none finishes. That is not so if each has a thread
/// of its own, and one thread takes the CPU: the others are then blocked.
fn is_swamped(step: &Step) -> bool {
    let is_one_thread = step.standing_out().len() == 1;
    let are_blocked = is_one_thread && step.thread_count >= begun(step, step.after);
    let has_begun_more = begun(step, step.after) > begun(step, step.before) && !are_blocked;
    // It can get so far behind that it begins no more.
    let holds_many = unanswered(step, step.after) - step.unread_requests(step.after) > step.thread_count;
    has_begun_more || holds_many && (step.was_swamped || !is_one_thread)
}

/// Whether it began more requests than it has threads, and answered none.
pub(in crate::detect::diagnosis) fn begins_without_answering(step: &Step) -> bool {
    step.is_silent() && begun(step, step.after) > begun(step, step.before).max(step.thread_count)
}

fn begun(step: &Step, seen: &Observation) -> usize {
    seen.inbound().filter(|it| it.is_accepted() && it.unread == 0).count() + reset_after_accepting(step, seen)
}
