//! Keeps a look to the regular files of the container that it looks at, and to that process's folder in `/proc`.
//!
//! Libraries open paths that a tenant chose, such as a binary's debug link, and follow its links as root. `chroot` needs
//! another capability, and Landlock would also deny reading the process. So a seccomp filter turns each `open` and
//! `stat` of a path into a signal, and the handler makes the call within those bounds. So no library can read another file.
//!
//! The handler can interrupt `malloc`, so nothing that it calls may allocate.

use std::ffi::{CStr, c_int, c_long, c_void};
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

use crate::confine::apply_filter;

/// The handler's own `openat2` has this as a fifth argument, which the kernel ignores and the filter lets pass.
const OWN_CALL: u64 = 0x6370_755f_7265_6170;
/// Today's C libraries no longer make these calls, so they only fail.
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[c_long] = &[libc::SYS_open, libc::SYS_creat, libc::SYS_stat, libc::SYS_lstat];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[c_long] = &[];

static BOUNDS: OnceLock<Bounds> = OnceLock::new();

struct Bounds {
    process_id: String,
    /// `/proc/ID`, and the root of that process.
    folder: OwnedFd,
    root: OwnedFd,
}

/// The restriction covers the calling thread, and any thread that it starts later.
pub fn restrict_to(process_id: i32) -> Result<()> {
    // Before Linux 6.4, rustix reads `/proc/self/auxv` when it first needs a constant or a clock, and panics if it cannot.
    // So make it read the file before the restriction applies.
    procfs::page_size();
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let folder = rustix::fs::open(format!("/proc/{process_id}"), flags, Mode::empty())?;
    let root = rustix::fs::openat(&folder, "root", flags, Mode::empty()).context("its files cannot be read")?;
    ensure!(BOUNDS.set(Bounds { process_id: process_id.to_string(), folder, root }).is_ok(), "a look has one process");

    // SAFETY: `sigaction` holds only numbers, and the handler has the signature that SA_SIGINFO asks for.
    let is_set = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (on_trapped_call as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGSYS, &action, std::ptr::null_mut()) == 0
    };
    ensure!(is_set, "the inspection cannot confine itself: {}", std::io::Error::last_os_error());

    let when = |argument, test, value| -> Result<Vec<SeccompRule>> {
        Ok(vec![SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Qword, test, value)?])?])
    };
    let has_a_path = |flags_at| when(flags_at, SeccompCmpOp::MaskedEq(libc::AT_EMPTY_PATH as u64), 0);
    let rules = [
        (libc::SYS_openat, Vec::new()),
        (libc::SYS_open_by_handle_at, Vec::new()),
        (libc::SYS_openat2, when(4, SeccompCmpOp::Ne, OWN_CALL)?),
        (libc::SYS_statx, has_a_path(2)?),
        (libc::SYS_newfstatat, has_a_path(3)?),
    ];
    apply_filter(rules.into_iter().chain(OLD_CALLS.iter().map(|call| (*call, Vec::new()))), SeccompAction::Trap)
}

extern "C" fn on_trapped_call(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel gives the registers of the interrupted thread, and resumes it with what they then hold.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    let (call, arguments, result) = {
        use libc::{REG_R8, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RSI};
        let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8].map(|at| registers.gregs[at as usize]);
        (registers.gregs[REG_RAX as usize], arguments, &mut registers.gregs[REG_RAX as usize])
    };
    #[cfg(target_arch = "aarch64")]
    let (call, arguments, result) =
        (registers.regs[8] as c_long, [0, 1, 2, 3, 4].map(|at| registers.regs[at] as c_long), &mut registers.regs[0]);
    // SAFETY: the arguments are those that the thread gave to the kernel.
    *result = unsafe { make_call(call, arguments) }.unwrap_or_else(|error| (-error.raw_os_error()).into()) as _;
}

/// # Safety
/// The arguments must be valid for that system call.
unsafe fn make_call(call: c_long, [folder, path, rest @ ..]: [c_long; 5]) -> Result<c_long, Errno> {
    let file = || match (BOUNDS.get(), path) {
        (None, _) | (_, 0) => Err(Errno::FAULT),
        (Some(bounds), _) => bounds.find(folder as RawFd, unsafe { CStr::from_ptr(path as _) }),
    };
    let (no_path, of_descriptor) = (c"".as_ptr(), libc::AT_EMPTY_PATH);
    match call {
        libc::SYS_openat if rest[0] as c_int & libc::O_ACCMODE != libc::O_RDONLY => Err(Errno::ROFS),
        libc::SYS_openat => {
            let flags = OFlags::from_bits_truncate(rest[0] as u32) & (OFlags::DIRECTORY | OFlags::PATH);
            Ok(reopen(file()?.as_raw_fd(), flags)?.into_raw_fd().into())
        }
        libc::SYS_statx => {
            checked(unsafe { libc::syscall(call, file()?.as_raw_fd(), no_path, of_descriptor, rest[1], rest[2]) })
        }
        libc::SYS_newfstatat => {
            checked(unsafe { libc::syscall(call, file()?.as_raw_fd(), no_path, rest[0], of_descriptor) })
        }
        _ => Err(Errno::NOSYS),
    }
}

impl Bounds {
    /// Finds the file without opening it for reading, as opening a FIFO or a device can hang or have an effect.
    fn find(&self, folder: RawFd, path: &CStr) -> Result<OwnedFd, Errno> {
        let within = |folder, path, how| open(folder, path, OFlags::PATH, how | ResolveFlags::NO_MAGICLINKS);
        let in_container = |path| regular(within(self.root.as_raw_fd(), path, ResolveFlags::IN_ROOT)?);
        let in_proc = |path| within(self.folder.as_raw_fd(), path, ResolveFlags::BENEATH);
        // Only the folders below `/proc/ID` can have been opened.
        if folder != libc::AT_FDCWD && !path.to_bytes().starts_with(b"/") {
            return within(folder, path, ResolveFlags::BENEATH);
        }
        if let Some(number) = after(path, "/proc/self/fd/") {
            let number = number.to_str().ok().and_then(|number| number.parse().ok()).ok_or(Errno::NOENT)?;
            return regular(reopen(number, OFlags::PATH)?);
        }
        let Some(entry) = after(path, "/proc/") else { return in_container(path) };
        match after(entry, &self.process_id) {
            Some(rest) if rest.is_empty() => in_proc(c"."),
            Some(rest) if rest == c"/exe" => open(self.folder.as_raw_fd(), c"exe", OFlags::PATH, ResolveFlags::empty()),
            Some(rest) if rest.to_bytes().starts_with(b"/root/") => in_container(&rest["/root/".len()..]),
            Some(rest) if rest.to_bytes().starts_with(b"/") => in_proc(&rest[1..]),
            // Each of its threads has a folder in `/proc` too.
            _ => within(in_proc(c"task")?.as_raw_fd(), entry, ResolveFlags::BENEATH),
        }
    }
}

fn after<'a>(path: &'a CStr, start: &str) -> Option<&'a CStr> {
    CStr::from_bytes_with_nul(path.to_bytes_with_nul().strip_prefix(start.as_bytes())?).ok()
}

fn regular(file: OwnedFd) -> Result<OwnedFd, Errno> {
    FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode).is_file().then_some(file).ok_or(Errno::ACCESS)
}

fn reopen(file: RawFd, flags: OFlags) -> Result<OwnedFd, Errno> {
    let mut path = [0; 32];
    write!(&mut path[..], "/proc/self/fd/{file}").map_err(|_| Errno::NAMETOOLONG)?;
    open(libc::AT_FDCWD, CStr::from_bytes_until_nul(&path).map_err(|_| Errno::INVAL)?, flags, ResolveFlags::empty())
}

fn open(folder: RawFd, path: &CStr, flags: OFlags, resolve: ResolveFlags) -> Result<OwnedFd, Errno> {
    // `struct open_how`: the flags, the mode, and how to resolve the path.
    let how = [(flags | OFlags::CLOEXEC).bits().into(), 0, resolve.bits()];
    // SAFETY: the kernel only reads `path` and `how`, and a descriptor that it gives is new.
    unsafe {
        let opened = libc::syscall(libc::SYS_openat2, folder, path.as_ptr(), &how, size_of_val(&how), OWN_CALL);
        Ok(OwnedFd::from_raw_fd(checked(opened)? as RawFd))
    }
}

fn checked(result: c_long) -> Result<c_long, Errno> {
    if result < 0 {
        Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO))
    } else {
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::symlink;
    use std::process::Command;

    use super::*;

    /// `tests/inspector` has the processes whose root is not the node's, as making one takes root.
    #[test]
    fn only_regular_files_and_the_processs_own_folder_can_be_opened_or_examined() {
        let mut sleeper = Command::new("sleep").arg("60").spawn().unwrap();
        let (id, other) = (sleeper.id(), std::process::id());
        let folder = std::env::temp_dir().join(format!("cpu-reaper-file-access-{other}"));
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("file"), "text").unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, folder.join("fifo"), Mode::RWXU).unwrap();
        symlink(format!("/proc/{other}/root{}/file", folder.display()), folder.join("link")).unwrap();
        let paths = |names: &str| {
            let names = names.replace("HERE", folder.to_str().unwrap()).replace("OTHER", &other.to_string());
            Vec::from_iter(names.replace("ID", &id.to_string()).split_whitespace().map(String::from))
        };
        let allowed = paths("HERE/file /proc/ID/rootHERE/file /proc/ID/maps /proc/ID/exe /proc/ID/task");
        let refused = paths(
            "HERE HERE/fifo HERE/link /proc/ID/rootHERE/fifo /proc/ID/rootHERE/link /dev/null /proc/OTHER/maps \
             /proc/OTHER/rootHERE/file /proc/ID/../OTHER/maps /proc/ID/cwd /proc/self/exe /proc/self/fd/../maps",
        );
        let (all, file) = ([allowed.clone(), refused].concat(), folder.join("file"));
        let confined = std::thread::spawn(move || {
            restrict_to(id as i32).unwrap();
            let by_openat2 =
                rustix::fs::openat2(rustix::fs::CWD, "/", OFlags::PATH, Mode::empty(), ResolveFlags::empty());
            assert!(by_openat2.is_err() && File::create(file).is_err());
            let passing = |test: fn(&&String) -> bool| Vec::from_iter(all.iter().filter(test).cloned());
            [passing(|path| File::open(path).is_ok()), passing(|path| fs::metadata(path).is_ok())]
        });
        let passed = confined.join();
        sleeper.kill().unwrap();
        sleeper.wait().unwrap();
        fs::remove_dir_all(folder).unwrap();
        assert_eq!(passed.unwrap(), [allowed.clone(), allowed]);
    }
}
