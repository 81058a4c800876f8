//! One request or job does not end. The inspector can prove that, and a pod's sockets can only suggest it.

use super::sign::{SignFinding, StuckSign};
use crate::detect::diagnosis::step::ObservedStep;
use crate::text::{printable, truncate};

const MAX_SERVER_BYTES: usize = 40;

/// The hot thread has a known server's frame on its stack, and cannot have left that.
pub(super) fn on_the_stack(step: &ObservedStep) -> Option<SignFinding> {
    let request = step.activity()?.request.as_ref()?;
    let sign = StuckSign::InOneRequest { server: printable(truncate(&request.server, MAX_SERVER_BYTES)) };
    Some(SignFinding::new(sign).not_before(step.after.millis_before(request.millis)))
}

/// A request was read, its client has closed or reset the connection, and the program has not. A socket that has only
/// leaked looks the same.
pub(super) fn in_the_sockets(step: &ObservedStep) -> Option<SignFinding> {
    let abandoned = Vec::from_iter(step.abandoned().filter(|connection| connection.unread == 0));
    let reset = step.before.dead_sockets().min(step.after.dead_sockets());
    let requests = abandoned.len() + usize::try_from(reset).unwrap_or(0);
    let finding =
        SignFinding::new(StuckSign::RequestLeftOpen { requests }).shown_by(abandoned.first().map_or(0, |it| it.id));
    (1..=requests).contains(&step.standing_out().len()).then_some(finding)
}
