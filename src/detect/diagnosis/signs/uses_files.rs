//! The hottest thread's container fills the page cache, as compaction and archiving do. It needs no past and no traffic.

use super::sign::ProgressSign;
use crate::detect::diagnosis::step::Step;

/// For each second of CPU time. Compaction and most compression write more than this, and an access log less.
const BYTES_OF_WORK: f64 = 128.0 * 1024.0;
/// The kernel updates these counters in batches of this size, and a running program maps in about as much new code.
const NOISE_BYTES: f64 = 256.0 * 1024.0;

pub(super) fn find(step: &Step) -> Option<ProgressSign> {
    let (then, now) = step.before.page_cache.zip(step.after.page_cache)?;
    // At its memory limit a container's cache stays the same size, and only the dirty part of it changes.
    let bytes = now.bytes.saturating_sub(then.bytes).max(now.dirty_bytes.saturating_sub(then.dirty_bytes)) as f64;
    let is_work = then.container == now.container && bytes > NOISE_BYTES.max(BYTES_OF_WORK * step.cpu_seconds());
    is_work.then(|| ProgressSign::UsesFiles { bytes_per_second: (bytes / step.seconds()) as u64 })
}
