//! A consumer or a controller that used to talk to its broker has fallen silent. It needs past traffic, from a calm
//! time or from the pod's totals.
//!
//! A consumer that never acknowledges has no such sign. Under a backlog it can work from its buffers for any time.

use super::{Finding, StuckSign};
use crate::detect::diagnosis::step::Step;
use crate::model::observation::{Observation, SocketTotals};

/// The largest heartbeat of AMQP, MQTT or NATS. An acknowledgement is larger, or is followed by the next message.
const HEARTBEAT_BYTES: i64 = 8;
/// Segments a second that heartbeats can account for.
const HEARTBEATS: f64 = 0.3;
/// The fewest segments of the answer to an HTTP probe: its text, and the closing of the connection. Allowing for any
/// more would hide the acknowledgements of a slow consumer.
const LEAST_SEGMENTS_OF_A_PROBE: i64 = 2;
/// More than the kubelet's request has.
const PROBE_BYTES: i64 = 200;
/// Payload is worked out from the sizes of packets, which options such as those of a handshake put off by this much.
const ROUNDING_BYTES: i64 = 200;

pub(super) fn find(step: &Step) -> Option<Finding> {
    let growth = step.growth()?;
    let probes = if step.pod.has_tcp_probe { 0 } else { growth.arrivals.min(step.most_probes()) };
    let segments = i64::try_from(step.written_segments()).ok()?;
    let is_heartbeats = (segments..=segments.saturating_mul(HEARTBEAT_BYTES)).contains(&growth.sent_payload);
    let is_silent = growth.sent_datagrams == 0 && (segments <= probes * LEAST_SEGMENTS_OF_A_PROBE || is_heartbeats);
    if !is_silent || has_read(step, &growth, probes) || may_be_an_idle_server(step) || step.pod.may_poll_or_load() {
        return None;
    }
    // A broker closes the connection once heartbeats stop, so it need not be there in every step. A thread that never
    // waited for work is a background job or a poll loop, and its pod's queue may only have run dry.
    let is_connected = step.before.outbound().next().is_some();
    let is_confirmed = is_connected && step.standing_out().iter().any(|thread| thread.past.waited_for_work);
    let usual_segments = step.past.calm_work.unwrap_or(step.past.lifetime_work) - HEARTBEATS;
    Finding::new(StuckSign::StoppedConsuming, 0, is_confirmed).with_usual_rate(usual_segments)
}

/// Whether more arrived than is left unread.
fn has_read(step: &Step, growth: &SocketTotals, probes: i64) -> bool {
    let unread = |seen: &Observation| seen.connections.iter().flatten().map(|it| i64::from(it.unread)).sum::<i64>();
    let explained = unread(step.after) - unread(step.before) + probes * PROBE_BYTES + ROUNDING_BYTES;
    step.read_from_backlog() || growth.received_payload > explained
}

/// A server is silent when nobody asks it, and one that has never accepted may be loading.
fn may_be_an_idle_server(step: &Step) -> bool {
    let never_accepted = step.used_listeners.is_empty() && step.after.listeners.iter().any(|it| it.port.is_some());
    never_accepted || step.is_server() && step.unread_requests(step.after) == 0
}
