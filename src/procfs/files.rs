//! Reads the small files of a process.

use std::io::Read;

use procfs::ProcResult;
use procfs::process::Process;

/// More than any of them holds.
const MAX_FILE_BYTES: u64 = 64 << 10;

/// A thread's name may hold any bytes, so those that are not UTF-8 are replaced.
pub fn read_text(process: &Process, path: &str) -> ProcResult<String> {
    let mut bytes = Vec::with_capacity(4096);
    process.open_relative(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
