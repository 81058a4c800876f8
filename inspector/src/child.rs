//! Has a child process make one look.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;

use crate::confine::MAX_SECONDS;
use crate::look::Task;
use crate::slots::Slot;

const MAX_REPLY_BYTES: u64 = 1 << 20;

/// Gives the result, and the CPU time that it took even if it failed.
pub fn run<T: DeserializeOwned>(task: &Task, slot: Slot) -> (Result<T>, Duration) {
    let mut cpu_time = Duration::ZERO;
    let result = start().and_then(|(stream, mut child)| {
        let reply = exchange(&stream, task);
        // A child that hangs on a pod's file system may not die for a long time. It then holds up only that pod.
        drop(slot);
        if reply.is_err() {
            child.kill()?;
        }
        let status;
        (status, cpu_time) = wait(&child)?;
        match (status.signal(), reply) {
            (None, Ok(reply)) if status.success() => {
                serde_json::from_slice::<Result<T, String>>(&reply)?.map_err(|cause| anyhow!(cause))
            }
            (Some(libc::SIGALRM | libc::SIGXCPU), _) | (Some(libc::SIGKILL), Err(_)) => bail!("a look took too long"),
            _ => bail!("a look crashed, was killed, or needed too much memory ({status})"),
        }
    });
    (result, cpu_time)
}

fn start() -> Result<(UnixStream, Child)> {
    let (ours, theirs) = UnixStream::pair()?;
    let (input, output) = (OwnedFd::from(theirs.try_clone()?), OwnedFd::from(theirs));
    Ok((ours, Command::new("/proc/self/exe").arg("look").stdin(input).stdout(output).stderr(Stdio::null()).spawn()?))
}

/// The standard library does not give a child's CPU time.
fn wait(child: &Child) -> Result<(ExitStatus, Duration)> {
    // SAFETY: `rusage` holds only numbers, and the call writes only to the two variables that it is given.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    ensure!(unsafe { libc::wait4(child.id().try_into()?, &mut status, 0, &mut usage) } > 0, "a look got lost");
    let micros = [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec * 1_000_000 + time.tv_usec);
    Ok((ExitStatus::from_raw(status), Duration::from_micros((micros[0] + micros[1]).try_into()?)))
}

fn exchange(mut stream: &UnixStream, task: &Task) -> Result<Vec<u8>> {
    let patience = Some(Duration::from_secs(u64::from(MAX_SECONDS) + 1));
    stream.set_write_timeout(patience)?;
    stream.set_read_timeout(patience)?;
    stream.write_all(&serde_json::to_vec(task)?)?;
    stream.shutdown(Shutdown::Write)?;
    let mut reply = Vec::new();
    stream.take(MAX_REPLY_BYTES).read_to_end(&mut reply)?;
    Ok(reply)
}
