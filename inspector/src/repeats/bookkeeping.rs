//! Words of memory that change whatever the program does, and so are no progress.

use crate::process::PodProcess;
use crate::sampler::Sample;

pub const NEAR_A_DESCRIPTOR: u64 = 4096;

/// glibc's is aligned to 64 bytes, and its first and third words point to itself.
pub fn is_thread_descriptor(address: u64, bytes: &[u8]) -> bool {
    [0, 16].iter().all(|at| bytes.get(*at..at + 8) == Some(&address.to_le_bytes()))
}

/// Whether the word at `address`, which is new, is one of them.
pub fn is_bookkeeping(process: &PodProcess, samples: &[Sample], address: u64) -> bool {
    is_cpu_number(process, samples, address) == Some(true)
        || is_bashs_count_of_lookups(process, address) == Some(true)
        || is_luas_count_until_its_hook(process, address) == Some(true)
}

/// The kernel tells each thread where it runs, in 32 aligned bytes (`struct rseq`). They begin with the CPU's number,
/// twice, and lie near the thread's descriptor.
fn is_cpu_number(process: &PodProcess, samples: &[Sample], address: u64) -> Option<bool> {
    let start = address & !31;
    let (cpu, again) = (process.number(start, 4)?, process.number(start + 4, 4)?);
    let around = (start & !63).checked_sub(NEAR_A_DESCRIPTOR)?..start.saturating_add(NEAR_A_DESCRIPTOR);
    let is_near = || around.step_by(64).any(|at| is_thread_descriptor(at, &process.bytes(at, 64)));
    Some(cpu == again && samples.iter().any(|sample| u64::from(sample.cpu) == cpu) && is_near())
}

/// bash counts how often it has looked up each name. The count ends a bucket of its hash tables, which has the next
/// bucket, the name, the value, and the name's FNV-1 hash before that.
fn is_bashs_count_of_lookups(process: &PodProcess, address: u64) -> Option<bool> {
    process.find_mapped(|file| file == "bash")?;
    let name = process.string(process.word(address.checked_sub(20)?)?)?;
    let hash = name.bytes().fold(0x811c_9dc5u32, |hash, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte));
    Some(process.number(address - 4, 4)? == u64::from(hash))
}

/// Lua counts the instructions down in the word after their number.
fn is_luas_count_until_its_hook(process: &PodProcess, address: u64) -> Option<bool> {
    let instructions = instructions_until_luas_hook(process)?;
    Some(process.number(address.checked_sub(4)?, 4)? == instructions && process.number(address, 4)? <= instructions)
}

/// Redis has a script interrupted after so many instructions, to answer other clients with an error.
pub fn instructions_until_luas_hook(process: &PodProcess) -> Option<u64> {
    process.find_mapped(|file| file.starts_with("redis") || file.starts_with("valkey")).map(|_| 100_000)
}
