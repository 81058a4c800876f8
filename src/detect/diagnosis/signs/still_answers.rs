//! The threads that take the CPU are those that answer, and the answers look as they did. It needs some past traffic.

use super::sign::ProgressSign;
use crate::detect::diagnosis::step::Step;

/// With fewer of its usual segments, what is left may be a heartbeat.
const SHARE_OF_USUAL_SEGMENTS: f64 = 0.1;
/// The factor by which the size of its answers may change.
const SIZE_TOLERANCE: f64 = 2.0;
/// The same where the hottest thread never waits. Redis in an endless script is such a thread, and answers with errors.
const STRICT_SIZE_TOLERANCE: f64 = 1.2;
/// An event loop that polls a dead socket without end goes on answering, and spends this much of its time in the
/// kernel.
const SYSTEM_SHARE_OF_A_SPIN: f64 = 0.5;

pub(super) fn find(step: &Step) -> Option<ProgressSign> {
    let usual = step.past.usual().filter(|_| step.is_server())?;
    let answers = step.rates.work(step.pod) > usual.work(step.pod) * SHARE_OF_USUAL_SEGMENTS;
    let has_unfinished = step.at_heat_start.reset > 0 || step.abandoned().next().is_some();
    let is_in_background = matches!(step.standing_out(), [only] if !only.past.woke_the_most);
    let may_spin = step.standing_out().iter().any(|it| it.never_waited && it.system_share >= SYSTEM_SHARE_OF_A_SPIN);
    let is_clear = answers && !has_unfinished && !is_in_background && !may_spin && !may_be_errors(step);
    is_clear.then_some(ProgressSign::StillAnswers)
}

/// An error is seldom the size of a real answer.
pub(in crate::detect::diagnosis) fn may_be_errors(step: &Step) -> bool {
    let Some(usual) = step.past.usual().filter(|usual| usual.segments > 0.0) else { return false };
    let never_waits = step.standing_out().iter().any(|thread| thread.never_waited);
    let tolerance = if never_waits { STRICT_SIZE_TOLERANCE } else { SIZE_TOLERANCE };
    !(1.0 / tolerance..=tolerance).contains(&(step.rates.bytes_per_segment() / usual.bytes_per_segment()))
}
