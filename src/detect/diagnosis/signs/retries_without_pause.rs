//! The pod tries to connect again and again, every attempt fails, and no payload moves. It needs no past.

use super::{Finding, StuckSign};
use crate::detect::diagnosis::past::SEGMENTS_OF_A_PROBE;
use crate::detect::diagnosis::step::Step;

/// A client that pauses between its attempts makes fewer a second.
const ATTEMPTS_A_SECOND: f64 = 20.0;
/// With fewer for each second of CPU time, the CPU goes to something else.
const ATTEMPTS_A_CPU_SECOND: f64 = 250.0;
/// The others were under way at one of the two observations.
const FAILED_SHARE: f64 = 0.95;
/// Connecting is the kernel's work. A hottest thread with less system time computes, while another retries.
const SYSTEM_SHARE: f64 = 0.1;

pub(super) fn find(step: &Step) -> Option<Finding> {
    let growth = step.growth()?;
    let failed = growth.failed_connects as f64;
    let retries = failed >= ATTEMPTS_A_SECOND * step.seconds()
        && failed >= ATTEMPTS_A_CPU_SECOND * step.cpu_seconds()
        && failed >= FAILED_SHARE * growth.connects as f64;
    // Another thread may go on answering probes.
    let probes = growth.arrivals.min(step.most_probes()) as f64;
    let is_silent = step.written_segments() as f64 <= probes * SEGMENTS_OF_A_PROBE;
    let is_confirmed = step.threads.first().is_some_and(|thread| thread.system_share >= SYSTEM_SHARE);
    let sign = StuckSign::RetriesWithoutPause { per_second: (failed / step.seconds()) as u64 };
    (retries && is_silent).then(|| Finding::new(sign, 0, is_confirmed))
}
