//! A pod's process. Nothing here can change it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use procfs::process::{Io, MMPermissions, MMapPath, MemoryMap, Process, Stat};
use procfs::{FromRead, ProcResult, ticks_per_second};
use serde::{Deserialize, Serialize};

use crate::inspection::{MAX_THREADS, Target};

const ENDED: &str = "the process has ended";
const CONTAINER_ID_LENGTH: usize = 64;

/// Tells a process from a later one with the same id, and from itself once it runs another program.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    id: i32,
    started: u64,
    code: u64,
    stack: u64,
}

pub struct PodProcess {
    pub id: i32,
    /// The one that the agent found hottest.
    pub hottest_thread: i32,
    pub identity: Identity,
    /// In the order of their addresses.
    pub maps: Vec<MemoryMap>,
    /// Reads through it fail once the process has ended, even if its id is used again.
    folder: Process,
    /// `/proc/ID/mem`, for a kernel that has no `process_vm_readv`.
    memory: OnceCell<Option<File>>,
}

impl PodProcess {
    pub fn open(target: &Target) -> Result<PodProcess> {
        let (id, hottest_thread) = (target.process.try_into()?, target.thread.try_into()?);
        let folder = Process::new(id).ok().context(ENDED)?;
        let state = stat(&folder, "stat").ok().context(ENDED)?;
        ensure!(state.state != 'Z', if state.num_threads > 1 { "its main thread has ended" } else { ENDED });
        let cgroups = std::io::read_to_string(folder.open_relative("cgroup").ok().context(ENDED)?)?;
        ensure!(is_in_container(&cgroups, &target.container_id), "the process is not in that container of a pod");
        let identity = identity(&folder).ok().context(ENDED)?;
        let maps = folder.maps().ok().with_context(why_unreadable)?.0;
        Ok(PodProcess { id, hottest_thread, identity, maps, folder, memory: OnceCell::new() })
    }

    /// The same process, with its present mappings.
    pub fn reopen(&self) -> Result<PodProcess> {
        let folder = Process::new(self.id).ok().context(ENDED)?;
        let maps = folder.maps().ok().context(ENDED)?.0;
        self.check_unchanged().map(|()| PodProcess { folder, maps, memory: OnceCell::new(), ..*self })
    }

    /// Other calls name the process by its id. If this passes after them, they all reached the same process.
    pub fn check_unchanged(&self) -> Result<()> {
        ensure!(
            identity(&self.folder).ok() == Some(self.identity),
            "the process ended or was replaced while it was inspected"
        );
        Ok(())
    }

    pub fn path(&self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.id).into()
    }

    /// Those that are the likeliest to use CPU time come first.
    pub fn threads(&self) -> Result<Vec<i32>> {
        let rank =
            |it: Stat| (it.pid == self.hottest_thread, it.state == 'R', it.utime.saturating_add(it.stime), it.pid);
        let mut ranked = Vec::from_iter(self.thread_stats()?.map(rank));
        ranked.sort_unstable();
        Ok(ranked.into_iter().rev().map(|(.., id)| id).collect())
    }

    /// The CPU time of each thread, and of all those that have ended.
    pub fn thread_times(&self) -> Result<(BTreeMap<i32, Duration>, Duration)> {
        let time = |it: &Stat| Duration::from_secs(it.utime.saturating_add(it.stime)) / ticks_per_second() as u32;
        let of_all = time(&stat(&self.folder, "stat").ok().context(ENDED)?);
        let times = BTreeMap::from_iter(self.thread_stats()?.map(|stat| (stat.pid, time(&stat))));
        let of_ended = of_all.saturating_sub(times.values().sum());
        Ok((times, of_ended))
    }

    fn thread_stats(&self) -> Result<impl Iterator<Item = Stat>> {
        let entries = std::fs::read_dir(self.path("task")).ok().context(ENDED)?;
        let ids = entries.filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
        let ids: Vec<i32> = ids.take(MAX_THREADS + 1).collect();
        ensure!(ids.len() <= MAX_THREADS, "the process has more than {MAX_THREADS} threads");
        Ok(ids.into_iter().filter_map(|id| stat(&self.folder, &format!("task/{id}/stat")).ok()))
    }

    /// None on a kernel that keeps no such totals.
    pub fn io(&self) -> Option<Io> {
        self.folder.io().ok()
    }

    pub fn thread_count(&self) -> Option<i64> {
        Some(stat(&self.folder, "stat").ok()?.num_threads)
    }

    /// Whether it runs or waits for a CPU.
    pub fn is_running(&self, thread: i32) -> bool {
        stat(&self.folder, &format!("task/{thread}/stat")).is_ok_and(|stat| stat.state == 'R')
    }

    pub fn has_thread(&self, thread: i32) -> bool {
        self.folder.task_from_tid(thread).is_ok()
    }

    pub fn id_in_container(&self, thread: i32) -> Option<i32> {
        let status = self.text(&format!("task/{thread}/status")).ok()?;
        status.lines().find(|line| line.starts_with("NSpid:"))?.split_whitespace().last()?.parse().ok()
    }

    pub fn text(&self, file: &str) -> Result<String> {
        Ok(lossy_text(&self.folder, file)?)
    }

    pub fn map_at(&self, address: u64) -> Option<&MemoryMap> {
        let after = self.maps.partition_point(|map| map.address.0 <= address);
        self.maps.get(after.checked_sub(1)?).filter(|map| address < map.address.1)
    }

    /// The first mapping of the first file that has such a name.
    pub fn find_mapped(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&MemoryMap> {
        self.maps
            .iter()
            .find(|map| mapped_file(map).and_then(|path| path.file_name()?.to_str()).is_some_and(&is_wanted))
    }

    /// The library of that language's interpreter, such as `libpython3.12.so.1.0`, or else its program.
    pub fn find_interpreter(&self, language: &str) -> Option<&MemoryMap> {
        let is_it = |name: &str| {
            name.strip_prefix(language).is_some_and(|rest| !rest.starts_with(|c: char| c.is_alphabetic() || c == '_'))
        };
        self.find_mapped(|name| name.strip_prefix("lib").is_some_and(is_it)).or_else(|| self.find_mapped(is_it))
    }

    /// Gives how many bytes could be read.
    pub fn read_some(&self, address: u64, into: &mut [u8]) -> usize {
        self.read_ranges(std::slice::from_ref(&(address..address.saturating_add(into.len() as u64))), into)
    }

    /// Puts one after the other, and gives how many bytes could be read.
    pub fn read_ranges(&self, ranges: &[Range<u64>], into: &mut [u8]) -> usize {
        let ours = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let part =
            |it: &Range<u64>| libc::iovec { iov_base: it.start as _, iov_len: it.end.saturating_sub(it.start) as _ };
        let theirs = Vec::from_iter(ranges.iter().map(part));
        // SAFETY: the kernel writes only to `into`, and checks the other process's addresses itself.
        let read = unsafe { libc::process_vm_readv(self.id, &ours, 1, theirs.as_ptr(), theirs.len() as _, 0) };
        match read.try_into() {
            Err(_) if std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOSYS) => {
                self.read_file(ranges, into)
            }
            read => read.unwrap_or(0),
        }
    }

    /// Unlike `process_vm_readv`, this needs one system call for each range.
    fn read_file(&self, ranges: &[Range<u64>], into: &mut [u8]) -> usize {
        let Some(memory) = self.memory.get_or_init(|| self.folder.open_relative("mem").ok()) else { return 0 };
        let mut filled = 0;
        for range in ranges {
            let wanted = (range.end.saturating_sub(range.start) as usize).min(into.len() - filled);
            // Unlike `process_vm_readv`, the file would read a device's registers too.
            let is_device = |map| mapped_file(map).is_some_and(is_a_device);
            let is_readable = self.map_at(range.start).is_some_and(|map| !is_device(map));
            let read = if is_readable {
                memory.read_at(&mut into[filled..filled + wanted], range.start).unwrap_or(0)
            } else {
                0
            };
            filled += read;
            if read < wanted {
                break;
            }
        }
        filled
    }

    /// The words in so many bytes. There are fewer if the memory ends.
    pub fn words(&self, address: u64, length: usize) -> Vec<u64> {
        self.bytes(address, length).as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
    }

    /// Gives fewer bytes if the mapping ends.
    pub fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self.read_some(address, &mut bytes);
        bytes.truncate(read);
        bytes
    }

    /// An unsigned number of up to 8 bytes.
    pub fn number(&self, address: u64, length: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read_some(address, &mut bytes[..length]) == length).then(|| u64::from_le_bytes(bytes))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.number(address, 8)
    }

    /// Reads a string that ends with a zero byte.
    pub fn string(&self, address: u64) -> Option<String> {
        let bytes = self.bytes(address, 512);
        Some(String::from_utf8_lossy(&bytes[..bytes.iter().position(|byte| *byte == 0)?]).into_owned())
    }
}

/// A path by which a library can open what is already open.
pub fn own_path(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub fn is_a_device(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm") && !path.to_string_lossy().starts_with("/dev/zero")
}

fn why_unreadable() -> &'static str {
    match rustix::thread::capabilities(None)
        .is_ok_and(|it| it.effective.contains(rustix::thread::CapabilitySet::SYS_PTRACE))
    {
        true => {
            "AppArmor or SELinux keeps the inspector from reading it, as AppArmor does for a privileged pod; see the chart's \
             inspector.appArmorProfile and seLinuxOptions"
        }
        false => "its memory cannot be read; the inspector needs SYS_PTRACE",
    }
}

pub fn mapped_file(map: &MemoryMap) -> Option<&Path> {
    if let MMapPath::Path(path) = &map.pathname { Some(path) } else { None }
}

/// A program reads and writes such a file with no system call. Shared memory that is no file is shown as a deleted one.
pub fn is_a_shared_data_file(map: &MemoryMap) -> bool {
    let is_shared_data = map.perms.contains(MMPermissions::SHARED) && !map.perms.contains(MMPermissions::EXECUTE);
    is_shared_data && mapped_file(map).is_some_and(|path| !path.to_string_lossy().ends_with("(deleted)"))
}

/// Every kubelet and runtime names a container's cgroup by its id, in or after a name that has the word `pod`.
fn is_in_container(cgroups: &str, id: &str) -> bool {
    let is_id = id.len() == CONTAINER_ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_its_cgroup = |line: &str| line.split_once(id).is_some_and(|(above, _)| above.contains("pod"));
    is_id && cgroups.lines().any(is_its_cgroup) && !cgroups.contains(&format!("conmon-{id}"))
}

fn identity(folder: &Process) -> ProcResult<Identity> {
    let stat = stat(folder, "stat")?;
    Ok(Identity { id: stat.pid, started: stat.starttime, code: stat.startcode, stack: stat.startstack })
}

fn stat(folder: &Process, file: &str) -> ProcResult<Stat> {
    Stat::from_read(lossy_text(folder, file)?.as_bytes())
}

/// A thread's name may hold any bytes.
fn lossy_text(folder: &Process, file: &str) -> ProcResult<String> {
    let mut bytes = Vec::with_capacity(4096);
    std::io::Read::read_to_end(&mut folder.open_relative(file)?, &mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_container_of_a_pod_is_looked_at() {
        let id = "ab".repeat(32);
        let is_in = |path: &str| is_in_container(&format!("0::{}\n", path.replace("ID", &id)), &id);
        assert!(is_in("/kubepods/burstable/pod1/ID") && is_in("/../../kubepods-pod1_2.slice/cri-containerd-ID.scope"));
        assert!(!is_in("/system.slice/docker-ID.scope") && !is_in("/kubepods/pod1/crio-conmon-ID.scope"));
        assert!(!is_in(&format!("/kubepods/pod1/{}", "cd".repeat(32))));
        assert!(!is_in_container("0::/kubepods/pod1/abc\n", "") && !is_in_container("0::/kubepods/pod1/abc\n", "abc"));
    }
}
