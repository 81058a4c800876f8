//! The server has hung: it used to answer, requests wait unread, and the pod reads, sends and closes nothing. This sign
//! needs earlier traffic to compare with, from a calm time or from the pod's totals.

use super::sign::{SignFinding, StuckSign};
use crate::detect::diagnosis::step::ObservedStep;
use crate::model::observation::{ConnectionState, Observation};

/// A program whose workers all hang may still read the first request on each new connection. Few are larger than this.
const REQUEST_BYTES: i64 = 16 << 10;
/// The options of a packet that opens a connection count as payload. A full queue gets many such packets, and takes none.
const PAYLOAD_SHARE_OF_A_SYN: f64 = 0.125;

pub(super) fn find(step: &ObservedStep) -> Option<SignFinding> {
    // A request that was read, and whose client has left, is not enough: its socket may only have leaked.
    let is_asked = step.unread_requests(step.before) > 0 && step.unread_requests(step.after) > 0;
    if !is_asked || !step.is_silent() || has_closed_a_socket(step) || has_read_a_stream(step) || is_swamped(step) {
        return None;
    }
    if may_work_over_a_unix_socket(step) {
        return None;
    }
    let last_write =
        step.activity().and_then(|it| it.process_write_millis_ago).map(|ago| step.after.millis_before(ago));
    let usual_segments = step.past.lifetime_work.max(step.past.calm_work.unwrap_or(0.0));
    let finding = SignFinding::new(StuckSign::StoppedAnswering { waiting: unanswered(step, step.after) });
    finding.not_before(last_write.unwrap_or_default()).with_usual_rate(usual_segments)
}

/// The kernel counts no traffic on a unix socket. Only the inspector can see the hot thread's calls on such a socket.
fn may_work_over_a_unix_socket(step: &ObservedStep) -> bool {
    let is_unix = |id: u64| step.after.listeners.iter().any(|it| it.id == id && it.port.is_none());
    let is_counted = step.activity().is_some_and(|it| it.silent_millis > 0);
    !is_counted && step.lasting().any(|(_, now)| now.state == ConnectionState::Open && is_unix(now.listener))
}

fn has_read_a_stream(step: &ObservedStep) -> bool {
    // One is added for requests that the kernel drops because the accept queue is full.
    let requests = step.growth().map_or(0, |growth| growth.arrivals.max(0)).saturating_add(1);
    let handshakes = (step.rates.received * step.seconds() * PAYLOAD_SHARE_OF_A_SYN) as i64;
    let unread = |seen: &Observation| seen.connections.iter().flatten().map(|it| i64::from(it.unread)).sum::<i64>();
    let left_unread = (unread(step.after) - unread(step.before)).max(0);
    let explained = requests.saturating_mul(REQUEST_BYTES).saturating_add(handshakes).saturating_add(left_unread);
    step.read_from_backlog() || step.growth().is_some_and(|growth| growth.received_payload > explained)
}

/// The number of requests that wait unread, or that were read and whose clients have since left or reset the
/// connection.
fn unanswered(step: &ObservedStep, seen: &Observation) -> usize {
    let left = seen.inbound().filter(|it| it.state == ConnectionState::Abandoned && it.unread == 0);
    step.unread_requests(seen) + left.count() + reset_after_accepting(step, seen)
}

fn reset_after_accepting(step: &ObservedStep, seen: &Observation) -> usize {
    let in_queues: i64 = seen.listeners.iter().filter(|it| it.port.is_some()).map(|it| i64::from(it.queue)).sum();
    let reset_in_queues = in_queues - seen.inbound().filter(|connection| !connection.is_accepted()).count() as i64;
    let reset = seen.dead_sockets().saturating_sub(step.first.dead_sockets()).saturating_sub(reset_in_queues.max(0));
    usize::try_from(reset).unwrap_or(0)
}

/// An overloaded server whose clients reset their connections sends nothing either. But it closes each socket in turn.
fn has_closed_a_socket(step: &ObservedStep) -> bool {
    let sockets =
        |seen: &Observation| seen.traffic.tcp.map_or(0, |it| i64::from(it.sockets) + i64::from(it.other_sockets));
    sockets(step.after) - sockets(step.before) < step.growth().map_or(0, |growth| growth.arrivals)
}

/// A server that begins every request at once can have so many that none finishes, and is then overloaded rather than
/// stuck. The exception is a server with a thread for each request, in which one thread takes all the CPU: its other
/// threads are blocked.
fn is_swamped(step: &ObservedStep) -> bool {
    let is_one_thread = step.standing_out().len() == 1;
    let are_blocked = is_one_thread && step.thread_count >= begun(step, step.after);
    let has_begun_more = begun(step, step.after) > begun(step, step.before) && !are_blocked;
    // A server that has begun many requests may have no time left to read new requests.
    let holds_many = unanswered(step, step.after) - step.unread_requests(step.after) > step.thread_count;
    has_begun_more || holds_many && (step.was_swamped || !is_one_thread)
}

/// Whether the server began more requests than it has threads, and answered none.
pub(in crate::detect::diagnosis) fn begins_without_answering(step: &ObservedStep) -> bool {
    step.is_silent() && begun(step, step.after) > begun(step, step.before).max(step.thread_count)
}

fn begun(step: &ObservedStep, seen: &Observation) -> usize {
    seen.inbound().filter(|it| it.is_accepted() && it.unread == 0).count() + reset_after_accepting(step, seen)
}
