//! A consumer or a controller that used to talk to other services sends no more than its probes explain. This sign
//! needs earlier traffic to compare with, from a calm time or from the pod's totals.

use super::sign::{SignFinding, StuckSign};
use crate::detect::diagnosis::step::ObservedStep;

pub(super) fn find(step: &ObservedStep) -> Option<SignFinding> {
    let is_silent = step.rates.work(step.pod) == 0.0 && !step.read_from_backlog();
    // A broker closes the connection once heartbeats stop, so the connection may be gone by now.
    let was_connected = step.first.outbound().next().is_some();
    // A server is silent when nobody asks it.
    let is_idle_server = step.lasting().any(|(then, _)| then.is_inbound()) && step.unread_requests(step.after) == 0;
    let usual_segments = step.past.calm_work.unwrap_or(step.past.lifetime_work);
    let finding = SignFinding::new(StuckSign::StoppedConsuming).with_usual_rate(usual_segments);
    finding.filter(|_| is_silent && was_connected && !is_idle_server)
}
