//! The kernel's tracepoint `raw_syscalls:sys_exit`. Only its description is read from tracefs.

use std::path::Path;

use anyhow::{Context, Result};
use perf_event::events::Tracepoint;
use perf_event::{Builder, SampleFlag};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SystemCallExit {
    id: u64,
    /// Where a record has the call's number and its result. That differs between kernels.
    number_at: usize,
    result_at: usize,
}

impl SystemCallExit {
    /// `kernel` is where the node's `/sys/kernel` is mounted. It fails unless the kernel lets this process use it.
    pub fn find(kernel: &Path) -> Result<SystemCallExit> {
        let read = |tracefs| std::fs::read_to_string(kernel.join(tracefs).join("events/raw_syscalls/sys_exit/format"));
        let format = read("tracing").or_else(|_| read("debug/tracing")).ok();
        let format = format.context("the node has no readable tracefs at /sys/kernel/tracing; mount it there")?;
        let found = SystemCallExit::parse(&format).context("the kernel's tracepoint sys_exit has an unknown format")?;
        let tried = Builder::new(found.event()).include_kernel().sample(SampleFlag::RAW).build();
        tried.map(|_| found).context("the kernel refuses its tracepoint sys_exit")
    }

    fn parse(format: &str) -> Option<SystemCallExit> {
        let after = |words: &str| format.split_once(words)?.1.split(['\n', ';']).next()?.trim().parse::<usize>().ok();
        Some(SystemCallExit {
            id: after("\nID:")? as u64,
            number_at: after("long id;\toffset:")?,
            result_at: after("long ret;\toffset:")?,
        })
    }

    pub fn event(&self) -> Tracepoint {
        Tracepoint::with_id(self.id)
    }

    pub fn number_and_result(&self, record: &[u8]) -> Option<(i64, i64)> {
        let field = |at: usize| Some(i64::from_ne_bytes(*record.get(at..)?.first_chunk()?));
        field(self.number_at).zip(field(self.result_at))
    }
}
