//! A consumer or a controller that used to talk to its broker has fallen silent. It needs past traffic, from a calm
//! time or from the pod's totals.
//!
//! A consumer that never acknowledges has no such sign. Under a backlog it can work from its buffers for any time.

use super::sign::{Finding, StuckSign};
use crate::detect::diagnosis::step::{PROBE_BYTES, Step};

/// The heartbeats of MQTT, NATS and AMQP. No acknowledgement has one of these sizes.
const HEARTBEAT_BYTES: [i64; 3] = [2, 6, 8];
/// Segments a second that heartbeats can account for.
const HEARTBEATS: f64 = 0.3;
/// The fewest segments of the answer to an HTTP probe: its text, and the closing of the connection. Allowing for any
/// more would hide the acknowledgements of a slow consumer.
const LEAST_SEGMENTS_OF_A_PROBE: i64 = 2;

pub(super) fn find(step: &Step) -> Option<Finding> {
    let growth = step.growth()?;
    let probes = if step.pod.has_tcp_probe { 0 } else { step.probes() };
    let segments = i64::try_from(step.written_segments()).ok()?;
    let is_heartbeats = segments as f64 <= HEARTBEATS * step.seconds() + 1.0
        && HEARTBEAT_BYTES.iter().any(|bytes| segments * bytes == growth.sent_payload);
    let is_silent = growth.sent_datagrams == 0 && (segments <= probes * LEAST_SEGMENTS_OF_A_PROBE || is_heartbeats);
    if !is_silent || step.has_read(probes * PROBE_BYTES) || may_be_an_idle_server(step) || step.may_poll_or_load() {
        return None;
    }
    // A broker closes the connection once heartbeats stop, so it need not be there in every step. A thread that never
    // waited for work is a background job or a poll loop, and its pod's queue may only have run dry.
    let is_connected = step.before.outbound().next().is_some();
    let is_confirmed = is_connected && step.standing_out().iter().any(|thread| thread.past.waited_for_work);
    let usual_segments = step.past.calm_work.unwrap_or(step.past.lifetime_work) - HEARTBEATS;
    Finding::new(StuckSign::StoppedConsuming, 0, is_confirmed).with_usual_rate(usual_segments)
}

/// A server is silent when nobody asks it, and one that has never accepted may be loading.
fn may_be_an_idle_server(step: &Step) -> bool {
    let never_accepted = step.used_listeners.is_empty() && step.after.listeners.iter().any(|it| it.port.is_some());
    never_accepted || step.is_server() && step.unread_requests(step.after) == 0
}
