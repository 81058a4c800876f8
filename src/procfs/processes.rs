//! Finds a container's processes. `cgroup.procs` reads as empty from another PID namespace, so this
//! goes by each process's own `cgroup` file.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ::procfs::process::Process;
use ::procfs::{FromRead, ProcessCGroup, ProcessCGroups, Uptime};

use super::files::read_text;
use crate::model::pod_cgroup::container_ids;

/// One listing reads the `cgroup` files of at most this many processes. The others wait for the next.
const MAX_READS_PER_LISTING: usize = 20_000;
/// A runtime starts a process and only then moves it to its container, so its `cgroup` is read in two listings.
const READS_PER_PROCESS: u8 = 2;

struct Listed {
    /// Of its folder. It changes when the PID is used again.
    inode: u64,
    cgroup: Option<Arc<str>>,
    reads: u8,
}

pub struct ProcessList {
    root: PathBuf,
    by_pid: BTreeMap<u32, Listed>,
    /// Each cgroup's path is stored once, however many processes it has.
    cgroups: HashSet<Arc<str>>,
    is_current: bool,
}

impl ProcessList {
    pub fn new(root: PathBuf) -> ProcessList {
        ProcessList { root, by_pid: BTreeMap::new(), cgroups: HashSet::new(), is_current: false }
    }

    pub fn folder(&self, pid: u32) -> PathBuf {
        self.root.join(pid.to_string())
    }

    /// The time since the node booted.
    pub(super) fn uptime_millis(&self) -> Result<u64, String> {
        let path = self.root.join("uptime");
        let uptime = Uptime::from_file(&path).map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
        Ok((uptime.uptime * 1000.0) as u64)
    }

    /// The pods that are read from now on share a new listing.
    pub fn expire(&mut self) {
        self.is_current = false;
    }

    /// The PIDs of these containers, each with its container's index. There is at least one.
    pub fn find(&mut self, containers: &[(usize, String)]) -> Result<Vec<(u32, usize)>, String> {
        if !self.is_current {
            let listed = self.list(MAX_READS_PER_LISTING);
            listed.map_err(|error| format!("{} cannot be read: {error}", self.root.display()))?;
            self.is_current = true;
        }
        if self.by_pid.values().any(|listed| listed.reads == 0) {
            return Err("the node has too many new processes to list at once".into());
        }
        let container_of = |(pid, listed): (&u32, &Listed)| {
            let cgroup = listed.cgroup.as_deref()?;
            Some((*pid, containers.iter().find(|(_, id)| is_in_container(cgroup, id))?.0))
        };
        let found: Vec<_> = self.by_pid.iter().filter_map(container_of).collect();
        let root = self.root.display();
        match self.by_pid.get(&1) {
            _ if !found.is_empty() => Ok(found),
            Some(Listed { cgroup: Some(_), .. }) => Err(format!(
                "{root} shows none of its processes: it runs in a sandbox, or that is not the host's /proc"
            )),
            _ => Err(format!("{root} hides its processes: it is mounted with hidepid, or is not the host's /proc")),
        }
    }

    /// Opens a process if it is in that container. Reads through the handle fail once the process has ended, even if
    /// its PID is used again.
    pub fn open(&self, pid: u32, container_id: &str) -> Option<Process> {
        let process = Process::new_with_root(self.folder(pid)).ok()?;
        is_in_container(&cpu_cgroup(&process)?, container_id).then_some(process)
    }

    fn list(&mut self, mut reads_left: usize) -> std::io::Result<()> {
        let mut before = std::mem::take(&mut self.by_pid);
        for (pid, inode) in numbered_entries(&self.root)? {
            let known = before.remove(&pid).filter(|known| known.inode == inode);
            let mut listed = known.unwrap_or(Listed { inode, cgroup: None, reads: 0 });
            if listed.reads < READS_PER_PROCESS && reads_left > 0 {
                (listed.cgroup, listed.reads) = (self.read_cgroup(pid), listed.reads + 1);
                reads_left -= 1;
            }
            self.by_pid.insert(pid, listed);
        }
        // Once the processes that ended are dropped, a path that only this set holds is no longer in use.
        drop(before);
        self.cgroups.retain(|path| Arc::strong_count(path) > 1);
        Ok(())
    }

    fn read_cgroup(&mut self, pid: u32) -> Option<Arc<str>> {
        let path = cpu_cgroup(&Process::new_with_root(self.folder(pid)).ok()?)?;
        let shared = self.cgroups.get(path.as_str()).cloned().unwrap_or_else(|| path.into());
        self.cgroups.insert(shared.clone());
        Some(shared)
    }
}

/// The ids of the processes or threads in a folder, each with its inode number.
pub(super) fn numbered_entries(folder: &Path) -> std::io::Result<impl Iterator<Item = (u32, u64)> + use<>> {
    let entries = std::fs::read_dir(folder)?.map_while(Result::ok);
    Ok(entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino()))))
}

/// Its path in the v1 hierarchy that counts CPU time, or else in the v2 one.
fn cpu_cgroup(process: &Process) -> Option<String> {
    let cgroups = ProcessCGroups::from_read(read_text(process, "cgroup").ok()?.as_bytes()).ok()?.0;
    let counts_cpu = |cgroup: &&ProcessCGroup| cgroup.controllers.iter().any(|name| name == "cpuacct" || name == "cpu");
    let found = cgroups.iter().find(counts_cpu).or_else(|| cgroups.iter().find(|cgroup| cgroup.hierarchy == 0));
    found.map(|cgroup| cgroup.pathname.clone())
}

fn is_in_container(cgroup: &str, id: &str) -> bool {
    cgroup.contains(id) && cgroup.split('/').flat_map(container_ids).any(|found| found == id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::local::fake_proc::FakeProcess;

    #[test]
    fn finding_processes_fails_until_every_cgroup_file_has_been_read() {
        let root = tempfile::tempdir().unwrap();
        for pid in 1..=5 {
            FakeProcess { pid, cgroup: "app".into(), ..FakeProcess::default() }.write(root.path()).unwrap();
        }
        let mut list = ProcessList { is_current: true, ..ProcessList::new(root.path().into()) };
        let mut list_again = || {
            list.list(3).unwrap();
            let found = list.find(&[(0, "app".into())]);
            found.map(|pids| pids.len()).map_err(|cause| cause.contains("too many new processes"))
        };
        assert_eq!([(); 3].map(|()| list_again()), [Err(true), Err(true), Ok(5)]);
        assert_eq!(list.cgroups.len(), 1);

        (1..=5).for_each(|pid| std::fs::remove_dir_all(list.folder(pid)).unwrap());
        list.list(3).unwrap();
        assert!(list.cgroups.is_empty());
    }
}
