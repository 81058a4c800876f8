//! Finds a container's processes. `cgroup.procs` reads as empty from another PID namespace, so this
//! goes by each process's own `cgroup` file.

use std::collections::BTreeMap;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use ::procfs::process::Process;
use ::procfs::{FromRead, ProcessCGroup, ProcessCGroups};

use super::read_text;
use crate::model::pod_cgroup::container_ids;

struct Listed {
    /// Of its folder. It changes when the PID is used again.
    inode: u64,
    cgroup: Option<Box<str>>,
    /// A runtime starts a process and only then moves it to its container, so each is read twice.
    read_twice: bool,
}

pub(super) struct ProcessList {
    root: PathBuf,
    by_pid: BTreeMap<u32, Listed>,
    is_current: bool,
}

impl ProcessList {
    pub fn new(root: PathBuf) -> ProcessList {
        ProcessList { root, by_pid: BTreeMap::new(), is_current: false }
    }

    pub fn folder(&self, pid: u32) -> PathBuf {
        self.root.join(pid.to_string())
    }

    pub fn expire(&mut self) {
        self.is_current = false;
    }

    /// The PIDs of these containers, each with its container's index. There is at least one.
    pub fn find(&mut self, containers: &[(usize, String)]) -> Result<Vec<(u32, usize)>, String> {
        if !self.is_current {
            self.list().map_err(|error| format!("{} cannot be read: {error}", self.root.display()))?;
            self.is_current = true;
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

    /// Opens a process if it is in that container. Reads through it fail once it has ended, even if its PID is used again.
    pub fn open(&self, pid: u32, container_id: &str) -> Option<Process> {
        let process = Process::new_with_root(self.folder(pid)).ok()?;
        is_in_container(&cpu_cgroup(&process)?, container_id).then_some(process)
    }

    fn list(&mut self) -> std::io::Result<()> {
        let mut before = std::mem::take(&mut self.by_pid);
        for (pid, inode) in numbered_entries(&self.root)? {
            let listed = match before.remove(&pid).filter(|known| known.inode == inode) {
                Some(known) if known.read_twice => known,
                known => {
                    let cgroup = Process::new_with_root(self.folder(pid)).ok().as_ref().and_then(cpu_cgroup);
                    Listed { inode, cgroup: cgroup.map(Box::from), read_twice: known.is_some() }
                }
            };
            self.by_pid.insert(pid, listed);
        }
        Ok(())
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
