//! The pod tries to connect again and again, and every attempt fails.

use super::sign::{SignFinding, StuckSign};
use crate::detect::diagnosis::step::ObservedStep;

/// A client that pauses between its attempts makes fewer a second.
const ATTEMPTS_A_SECOND: f64 = 20.0;
/// With fewer attempts to connect for each second of CPU time, the CPU is being spent on something else.
const ATTEMPTS_A_CPU_SECOND: f64 = 250.0;
/// This share of the attempts must fail. It is below 1 because some attempts are under way at each observation.
const FAILED_SHARE: f64 = 0.95;

pub(super) fn find(step: &ObservedStep) -> Option<SignFinding> {
    let growth = step.growth()?;
    let (failed, connects) = (growth.failed_connects as f64, growth.connects as f64);
    let retries = failed >= ATTEMPTS_A_SECOND * step.seconds()
        && failed >= ATTEMPTS_A_CPU_SECOND * step.cpu_seconds()
        && failed.min(connects) >= FAILED_SHARE * failed.max(connects);
    retries.then(|| SignFinding::new(StuckSign::RetriesWithoutPause { per_second: (failed / step.seconds()) as u64 }))
}
