//! The pod moves more data than while it was calm. It needs a calm past.

use super::sign::ProgressSign;
use super::still_answers::may_be_errors;
use crate::detect::diagnosis::step::Step;

pub(super) fn find(step: &Step) -> Option<ProgressSign> {
    let calm = step.past.calm?;
    if step.rates.segments > 0.0 && may_be_errors(step) {
        return None;
    }
    if step.rates.segments > 0.0 && step.rates.sends_more_than(&calm) {
        return Some(ProgressSign::TrafficRose { direction: "sends" });
    }
    // Requests that pile up unread are traffic too.
    let reads = step.unread_requests(step.before) == 0 && step.before.outbound().all(|it| it.unread == 0);
    let rose = step.rates.receives_more_than(&calm) && (reads || step.read_from_backlog());
    rose.then_some(ProgressSign::TrafficRose { direction: "receives" })
}
