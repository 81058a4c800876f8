//! The pod moves more data than while it was calm. This sign needs the pod to have been seen calm.

use super::retries_without_pause;
use super::sign::ProgressSign;
use crate::detect::diagnosis::step::ObservedStep;

pub(super) fn find(step: &ObservedStep) -> Option<ProgressSign> {
    // Attempts to connect that fail move packets, and are no work.
    let calm = step.past.calm.filter(|_| retries_without_pause::find(step).is_none())?;
    if step.rates.segments > 0.0 && step.rates.sends_more_than(&calm) {
        return Some(ProgressSign::TrafficRose { direction: "sends" });
    }
    // Requests that pile up unread are no work either.
    let reads = step.unread_requests(step.before) == 0 && step.before.outbound().all(|it| it.unread == 0);
    let rose = step.rates.receives_more_than(&calm) && (reads || step.read_from_backlog());
    rose.then_some(ProgressSign::TrafficRose { direction: "receives" })
}
