//! What the readers of all pods share.

use std::path::PathBuf;
use std::time::Duration;

use super::network::TableAllowance;
use super::processes::ProcessList;

pub struct HostProc {
    pub(super) processes: ProcessList,
    pub(super) tables: TableAllowance,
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
