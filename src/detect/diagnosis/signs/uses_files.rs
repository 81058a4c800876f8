//! The hottest thread's container fills the page cache, as compaction and archiving do. This sign needs neither an
//! earlier calm time nor any traffic.

use super::sign::ProgressSign;
use crate::detect::diagnosis::step::ObservedStep;

/// For each second of CPU time. Compaction and most compression write more than this, and an access log less.
const BYTES_OF_WORK: f64 = 128.0 * 1024.0;
/// A running program can map in this much new code. That is enough for doubt, but is no sign of progress.
const NOISE_BYTES: f64 = 256.0 * 1024.0;

pub(super) fn find(step: &ObservedStep) -> Option<ProgressSign> {
    let bytes = bytes_of_work(step).filter(|bytes| *bytes > NOISE_BYTES)?;
    Some(ProgressSign::UsesFiles { bytes_per_second: (bytes / step.seconds()) as u64 })
}

/// How much it read or wrote, if that could be work.
pub(super) fn bytes_of_work(step: &ObservedStep) -> Option<f64> {
    cache_growth(step).filter(|bytes| *bytes > BYTES_OF_WORK * step.cpu_seconds())
}

fn cache_growth(step: &ObservedStep) -> Option<f64> {
    let (then, now) = step.before.page_cache.zip(step.after.page_cache)?;
    // At its memory limit a container's cache stays the same size, and only the dirty part of it changes.
    let bytes = now.bytes.saturating_sub(then.bytes).max(now.dirty_bytes.saturating_sub(then.dirty_bytes)) as f64;
    (then.container == now.container).then_some(bytes)
}
