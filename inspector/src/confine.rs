//! The limits that a look puts on itself, before it reads anything that a tenant controls.

use anyhow::Result;
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, SeccompRule};

pub const MAX_SECONDS: u32 = 12;
const MAX_CPU_SECONDS: u64 = 3;

/// Whatever a library tries, a look cannot stop, signal or enter a process, start a program, or open a connection.
const REFUSED_CALLS: [libc::c_long; 14] = [
    libc::SYS_ptrace,
    libc::SYS_process_vm_writev,
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_pidfd_send_signal,
    libc::SYS_pidfd_getfd,
    libc::SYS_setns,
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_socket,
    libc::SYS_io_uring_setup,
];

pub fn confine(memory_mib: u64) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // A core file would hold a tenant's memory.
    for (resource, most) in [(Resource::Data, memory_mib << 20), (Resource::Core, 0)] {
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })?;
    }
    refuse_calls()
}

pub fn limit_time() -> Result<()> {
    // The signal for the lower of the two says what happened.
    setrlimit(Resource::Cpu, Rlimit { current: Some(MAX_CPU_SECONDS), maximum: Some(MAX_CPU_SECONDS + 1) })?;
    // SAFETY: it only sets a timer, whose signal ends this process.
    unsafe { libc::alarm(MAX_SECONDS) };
    Ok(())
}

fn refuse_calls() -> Result<()> {
    apply_filter(REFUSED_CALLS.into_iter().map(|call| (call, Vec::new())), SeccompAction::Errno(libc::EPERM as u32))
}

/// Takes `action` on each call that matches one of its rules, or that is listed with none.
pub fn apply_filter(rules: impl Iterator<Item = (i64, Vec<SeccompRule>)>, action: SeccompAction) -> Result<()> {
    let filter = SeccompFilter::new(rules.collect(), SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use rustix::io::Errno;
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, kill_process, pidfd_getfd, pidfd_open};

    use super::*;

    #[test]
    fn a_look_can_neither_stop_nor_trace_a_process_nor_take_its_descriptors() {
        let mut sleeper = Command::new("sleep").arg("60").spawn().unwrap();
        let pid = Pid::from_child(&sleeper);
        // The filter applies only to the thread that installs it.
        let confined = std::thread::spawn(move || {
            refuse_calls().unwrap();
            // SAFETY: this request reads no memory.
            let traced = unsafe { libc::ptrace(libc::PTRACE_SEIZE, pid.as_raw_nonzero().get(), 0, 0) };
            let taken = pidfd_getfd(pidfd_open(pid, PidfdFlags::empty()).unwrap(), 0, PidfdGetfdFlags::empty());
            (traced, kill_process(pid, Signal::STOP), taken.err())
        });
        let results = confined.join();
        sleeper.kill().unwrap();
        sleeper.wait().unwrap();
        assert_eq!(results.unwrap(), (-1, Err(Errno::PERM), Some(Errno::PERM)));
    }
}
