//! Whether any thread of a process writes to a file or a pipe, from the kernel's totals.

use std::time::Instant;

use crate::process::PodProcess;

/// A runtime wakes its own event loop with a write of at most this size.
const BYTES_OF_A_WAKE_UP: u64 = 8;

#[derive(Default)]
pub struct ProcessWrites {
    /// The bytes and the calls so far.
    totals: Option<(u64, u64)>,
    latest: Option<Instant>,
}

impl ProcessWrites {
    pub fn latest(&mut self, process: &PodProcess) -> Option<Instant> {
        let totals = process.io().map(|io| (io.wchar, io.syscw));
        if let Some((then, now)) = std::mem::replace(&mut self.totals, totals).zip(totals)
            && now.0.saturating_sub(then.0) > BYTES_OF_A_WAKE_UP * now.1.saturating_sub(then.1)
        {
            self.latest = Some(Instant::now());
        }
        self.latest
    }
}
