//! A consumer or a controller that used to talk to its broker has fallen silent. It needs past traffic, from a calm
//! time or from the pod's totals.
//!
//! A consumer that never acknowledges has no such sign. Under a backlog it can work from its buffers for any time.

use super::{Finding, StuckSign};
use crate::detect::diagnosis::step::Step;
use crate::model::observation::{Observation, SocketTotals};

/// The largest heartbeat of AMQP, MQTT or NATS. An acknowledgement or a message is larger.
const HEARTBEAT_BYTES: i64 = 8;
/// Payload is worked out from the sizes of packets, which options such as those of a handshake put off by this much.
const ROUNDING_BYTES: i64 = 200;

pub(super) fn find(step: &Step) -> Option<Finding> {
    let growth = step.growth()?;
    let is_silent = step.is_silent() || has_only_heartbeats(step, &growth);
    if !is_silent || has_read(step, &growth) || !is_a_client_only(step) || step.pod.may_poll_or_load() {
        return None;
    }
    // A broker closes the connection once heartbeats stop, so it need not be there in every step. A thread that never
    // waited for work is a background job or a poll loop, and its pod's queue may only have run dry.
    let connections = step.before.outbound().count();
    let is_confirmed = connections > 0 && step.standing_out().iter().any(|thread| thread.past.waited_for_work);
    let usual_segments = step.past.calm_work.unwrap_or(step.past.lifetime_work);
    Finding::new(StuckSign::StoppedConsuming { connections }, 0, is_confirmed).after_silence_of(usual_segments)
}

fn has_only_heartbeats(step: &Step, growth: &SocketTotals) -> bool {
    let segments = i64::try_from(step.written_segments()).unwrap_or(i64::MAX);
    growth.sent_datagrams == 0 && (segments..=segments.saturating_mul(HEARTBEAT_BYTES)).contains(&growth.sent_payload)
}

/// Whether more arrived than is left unread.
fn has_read(step: &Step, growth: &SocketTotals) -> bool {
    let unread = |seen: &Observation| seen.connections.iter().flatten().map(|it| i64::from(it.unread)).sum::<i64>();
    let has_accepted = step.after.inbound().any(|it| it.is_accepted() && step.before.connection(it.id).is_none());
    has_accepted
        || step.read_from_backlog()
        || growth.received_payload > unread(step.after) - unread(step.before) + ROUNDING_BYTES
}

/// A server is silent when nobody asks it, and one that has never accepted may be loading. A port that it has stopped
/// serving, as for probes, is no such doubt.
fn is_a_client_only(step: &Step) -> bool {
    let is_server = !step.used_listeners.is_empty() || step.after.listeners.iter().any(|it| it.port.is_some());
    !is_server || step.unread_requests(step.after) > 0
}
