//! The pod tries to connect again and again, every attempt fails, and no payload moves. It needs no past.

use super::sign::{Finding, StuckSign};
use crate::detect::diagnosis::past::SEGMENTS_OF_A_PROBE;
use crate::detect::diagnosis::step::{PROBE_BYTES, Step};

/// A client that pauses between its attempts makes fewer a second.
const ATTEMPTS_A_SECOND: f64 = 20.0;
/// With fewer for each second of CPU time, the CPU goes to something else.
const ATTEMPTS_A_CPU_SECOND: f64 = 250.0;
/// The others were under way at one of the two observations.
const FAILED_SHARE: f64 = 0.95;
/// Connecting is the kernel's work. A hottest thread with less system time computes, while another retries.
const SYSTEM_SHARE: f64 = 0.1;
/// What an attempt within the pod adds to the payload that arrives.
const SYN_OPTION_BYTES: i64 = 8;

pub(super) fn find(step: &Step) -> Option<Finding> {
    let growth = step.growth()?;
    let failed = growth.failed_connects as f64;
    let connects = growth.connects as f64;
    let retries = failed >= ATTEMPTS_A_SECOND * step.seconds()
        && failed >= ATTEMPTS_A_CPU_SECOND * step.cpu_seconds()
        && failed.min(connects) >= FAILED_SHARE * failed.max(connects);
    // Another thread may go on answering probes.
    let sends_nothing = step.written_segments() as f64 <= step.probes() as f64 * SEGMENTS_OF_A_PROBE;
    let serves_nobody = match growth.sent_datagrams {
        0 => {
            !step.has_read(growth.connects.saturating_mul(SYN_OPTION_BYTES).saturating_add(step.probes() * PROBE_BYTES))
        }
        // It may look the name up for each attempt. It then gets more than it sends, unlike a server of UDP.
        _ => growth.received_payload >= growth.sent_payload,
    };
    let is_silent = sends_nothing && serves_nobody;
    let is_confirmed = step.threads.first().is_some_and(|thread| thread.system_share >= SYSTEM_SHARE);
    let sign = StuckSign::RetriesWithoutPause { per_second: (failed / step.seconds()) as u64 };
    (retries && is_silent).then(|| Finding::new(sign, 0, is_confirmed))
}
