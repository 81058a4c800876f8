//! Which system calls are counted, and what each says about the thread that made it.

use std::collections::HashMap;
use std::ffi::c_long;
use std::path::{Path, PathBuf};

use libc::*;

use crate::process::PodProcess;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// Input or output, other than a log line.
    Work,
    LogLine,
    /// It woke another thread or goroutine, which may do its input and output for it.
    HandOver,
    /// It slept, yielded, or checked on something that another process can change.
    Poll,
    Connect,
    /// What it reads and writes through io_uring cannot be seen.
    IoUring,
}

/// These move data if their result is positive. The first argument of the first two kinds is the descriptor.
const WRITES: &[c_long] = &[SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_sendto];
const READS: &[c_long] = &[SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_recvfrom, SYS_getdents64];
#[rustfmt::skip]
const TRANSFERS: &[c_long] = &[
    SYS_sendmsg, SYS_sendmmsg, SYS_recvmsg, SYS_recvmmsg, arch::SENDFILE, SYS_splice, SYS_tee, SYS_vmsplice,
    SYS_copy_file_range, SYS_io_submit, SYS_mq_timedreceive, SYS_msgrcv, SYS_accept, SYS_accept4, SYS_clone, SYS_clone3,
];
/// These have an effect if their result is 0.
#[rustfmt::skip]
const CHANGES: &[c_long] = &[
    SYS_unlinkat, SYS_renameat2, SYS_mkdirat, SYS_linkat, SYS_symlinkat, SYS_fsync, SYS_fdatasync, SYS_msync,
    SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_mq_timedsend, SYS_msgsnd,
];
/// These poll, whatever their result.
#[rustfmt::skip]
const CHECKS: &[c_long] = &[
    SYS_sched_yield, SYS_nanosleep, SYS_clock_nanosleep, SYS_wait4, SYS_waitid, SYS_kill, SYS_flock, SYS_openat,
    SYS_faccessat, SYS_faccessat2, SYS_newfstatat, SYS_statx, SYS_ioctl,
];
/// These poll if their result is 0, which says that nothing is ready.
const WAITS: &[c_long] = &[SYS_ppoll, SYS_pselect6, SYS_epoll_pwait, SYS_epoll_pwait2];
/// These may have woken another thread or process if their result is 0.
const SIGNALS: &[c_long] =
    &[SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_semop, SYS_semtimedop];

/// The older forms of those calls, which arm64 lacks.
#[cfg(target_arch = "x86_64")]
mod arch {
    use libc::*;
    pub const SENDFILE: c_long = SYS_sendfile;
    pub const TRANSFERS: &[c_long] = &[SYS_fork, SYS_vfork, SYS_getdents];
    #[rustfmt::skip]
    pub const CHANGES: &[c_long] = &[
        SYS_unlink, SYS_rename, SYS_renameat, SYS_mkdir, SYS_rmdir, SYS_link, SYS_symlink, SYS_chmod, SYS_chown, SYS_lchown,
    ];
    pub const CHECKS: &[c_long] = &[SYS_open, SYS_access, SYS_stat, SYS_lstat];
    pub const WAITS: &[c_long] = &[SYS_poll, SYS_select, SYS_epoll_wait];
}

/// The crate `libc` has no names for `sendfile` and `renameat` here.
#[cfg(target_arch = "aarch64")]
mod arch {
    use libc::c_long;
    pub const SENDFILE: c_long = 71;
    pub const TRANSFERS: &[c_long] = &[];
    pub const CHANGES: &[c_long] = &[38];
    pub const CHECKS: &[c_long] = &[];
    pub const WAITS: &[c_long] = &[];
}

/// The kernel's filter for the calls of which every one is recorded.
pub fn filter_for_effects() -> String {
    let (moves, changes) = (any_of(&[WRITES, READS, TRANSFERS, arch::TRANSFERS]), any_of(&[CHANGES, arch::CHANGES]));
    format!("(ret>0 && {moves}) || (ret==0 && {changes}) || id=={SYS_io_uring_enter}")
}

/// The filter for the calls that are only sampled, as a thread can make millions a second. A lock's `futex` gives `EAGAIN`,
/// and an interpreter's lock times out, whatever the program does.
pub fn filter_for_polling() -> String {
    let (checks, waits) = (any_of(&[CHECKS, arch::CHECKS, &[SYS_connect]]), any_of(&[WAITS, arch::WAITS]));
    format!("(ret==-{EAGAIN} && id!={SYS_futex}) || (ret==0 && {waits}) || {checks}")
}

/// The filter for the calls that have woken another thread or process.
pub fn filter_for_wake_ups() -> String {
    format!("(id=={SYS_futex} && ret>0) || (ret==0 && {})", any_of(&[SIGNALS]))
}

fn any_of(lists: &[&[c_long]]) -> String {
    format!("({})", Vec::from_iter(lists.concat().iter().map(|id| format!("id=={id}"))).join("||"))
}

/// A system call that has returned.
#[derive(Clone, Copy)]
pub struct Call {
    pub number: c_long,
    pub result: i64,
    /// None on arm64, where the result has overwritten it.
    pub first_argument: Option<u64>,
}

/// What a process's descriptors lead to. They are read after the call, so this is kept for only one batch of calls.
pub struct Descriptors<'a> {
    process: &'a PodProcess,
    links: HashMap<u64, Option<PathBuf>>,
    logs: HashMap<u64, bool>,
}

impl<'a> Descriptors<'a> {
    pub fn new(process: &'a PodProcess) -> Descriptors<'a> {
        Descriptors { process, links: HashMap::new(), logs: HashMap::new() }
    }

    /// For a call that has passed `filter_for_effects`. If its descriptor is not known, or has been closed, it is work.
    pub fn effect(&mut self, call: Call) -> Option<Effect> {
        let is_write = WRITES.contains(&call.number);
        match call.first_argument {
            _ if call.number == SYS_io_uring_enter => Some(Effect::IoUring),
            Some(number) if is_write && self.is_a_log(number) => Some(Effect::LogLine),
            Some(number) if is_write || READS.contains(&call.number) => {
                self.link(number).map_or(Some(Effect::Work), |link| effect_on(link, is_write, call.result))
            }
            _ => Some(Effect::Work),
        }
    }

    /// Standard output and standard error, under any number, and a file `*.log` that was opened to append. Databases
    /// give their data files such names too, and write to them at positions of their own.
    fn is_a_log(&mut self, number: u64) -> bool {
        if let Some(known) = self.logs.get(&number) {
            return *known;
        }
        let is_a_log = self.link(number).map(PathBuf::from).is_some_and(|link| {
            [1, 2].into_iter().any(|standard| self.link(standard) == Some(&link))
                || link.extension().is_some_and(|it| it == "log") && self.appends(number) == Some(true)
        });
        self.logs.insert(number, is_a_log);
        is_a_log
    }

    fn appends(&self, number: u64) -> Option<bool> {
        let info = self.process.text(&format!("fdinfo/{}", number as u32)).ok()?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
        Some(i32::from_str_radix(flags.trim(), 8).ok()? & O_APPEND != 0)
    }

    /// For a call that has passed `filter_for_polling`.
    pub fn poll(&mut self, call: Call) -> Effect {
        let is_device = |link: &Path| link.starts_with("/dev") && !link.starts_with("/dev/pts");
        match call.first_argument.filter(|_| call.number == SYS_ioctl && call.result >= 0) {
            Some(number) if self.link(number).is_some_and(is_device) => Effect::Work,
            _ if call.number == SYS_connect => Effect::Connect,
            _ => Effect::Poll,
        }
    }

    fn link(&mut self, number: u64) -> Option<&Path> {
        let read = || std::fs::read_link(self.process.path(&format!("fd/{}", number as u32))).ok();
        self.links.entry(number).or_insert_with(read).as_deref()
    }
}

fn effect_on(link: &Path, is_write: bool, bytes: i64) -> Option<Effect> {
    let name = link.to_string_lossy();
    let is_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    // A runtime wakes its own event loop through an eventfd, or with one byte through a pipe or a pair of sockets.
    if is_any(&["anon_inode:[eventfd]", "anon_inode:[timerfd]"]) || bytes == 1 && is_any(&["pipe:", "socket:"]) {
        Some(Effect::HandOver)
    } else if !is_write && is_any(&["/proc/", "/sys/", "/dev/urandom", "/dev/random"]) {
        None
    } else {
        Some(Effect::Work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wake_ups_and_reads_of_the_kernels_files_are_no_work() {
        let read = |link: &str, bytes| effect_on(Path::new(link), false, bytes);
        assert_eq!([read("/proc/1/stat", 99), read("/sys/fs/cgroup/cpu.max", 9), read("/dev/urandom", 8)], [None; 3]);
        assert_eq!([read("anon_inode:[eventfd]", 8), read("pipe:[7]", 1)], [Some(Effect::HandOver); 2]);
        assert_eq!([read("pipe:[7]", 2), read("/data/a.log", 1), read("/system/a", 9)], [Some(Effect::Work); 3]);
    }
}
