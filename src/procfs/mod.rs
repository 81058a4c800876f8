//! The threads and the traffic of a pod's processes, from the host's `/proc`.
//!
//! Only `cgroup`, `stat`, `status` and files under `net/` are opened. Reading can take long, so
//! the sampler leaves it to another thread.

mod network;
mod pod;
mod processes;
mod threads;

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use ::procfs::ProcResult;
use ::procfs::process::Process;

use self::network::TableAllowance;
pub use self::pod::PodReader;
use self::processes::ProcessList;

/// More than any of the small files holds.
const MAX_FILE_BYTES: u64 = 64 << 10;

/// What the readers of all pods share.
pub struct HostProc {
    processes: ProcessList,
    tables: TableAllowance,
}

impl HostProc {
    pub fn new(root: PathBuf) -> HostProc {
        HostProc { processes: ProcessList::new(root), tables: TableAllowance::new() }
    }

    /// The pods that are read from now on share one listing of the processes. `now` is monotonic.
    pub fn begin_round(&mut self, now: Duration) {
        self.processes.expire();
        self.tables.refill(now);
    }
}

/// A thread's name may hold any bytes, so those that are not UTF-8 are replaced.
fn read_text(process: &Process, path: &str) -> ProcResult<String> {
    let mut bytes = Vec::with_capacity(4096);
    process.open_relative(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
