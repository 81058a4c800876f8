//! Words of memory that change whatever the program does, and so are no progress.

use crate::process::PodProcess;
use crate::sampler::Sample;

pub const NEAR_A_DESCRIPTOR: u64 = 4096;

/// glibc's is aligned to 64 bytes, and its first and third words point to itself.
pub fn is_thread_descriptor(address: u64, bytes: &[u8]) -> bool {
    [0, 16].iter().all(|at| bytes.get(*at..at + 8) == Some(&address.to_le_bytes()))
}

/// The kernel tells each thread where it runs, in 32 aligned bytes (`struct rseq`). They begin with the CPU's number,
/// twice, and lie near the thread's descriptor.
pub fn is_cpu_number(process: &PodProcess, samples: &[Sample], address: u64) -> Option<bool> {
    let start = address & !31;
    let (cpu, again) = (process.number(start, 4)?, process.number(start + 4, 4)?);
    let around = (start & !63).checked_sub(NEAR_A_DESCRIPTOR)?..start.saturating_add(NEAR_A_DESCRIPTOR);
    let is_near = || around.step_by(64).any(|at| is_thread_descriptor(at, &process.bytes(at, 64)));
    Some(cpu == again && samples.iter().any(|sample| u64::from(sample.cpu) == cpu) && is_near())
}
