//! Has a child process make one look.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde::de::DeserializeOwned;

use crate::confine::{MAX_MEMORY_MIB, MAX_SECONDS};
use crate::look::{Outcome, Task};
use crate::slots::Slot;

const MAX_OUTCOME_BYTES: u64 = 1 << 20;

/// Gives the result, and the CPU time that it took.
pub fn run<T: DeserializeOwned>(task: &Task, slot: Slot) -> Result<(T, Duration)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut child = Command::new("/proc/self/exe")
        .arg("look")
        .stdin(OwnedFd::from(theirs.try_clone()?))
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        .spawn()?;
    let reply = exchange(&ours, task);
    // A child that hangs on a pod's file system may not die for a long time. It then holds up only that pod.
    drop(slot);
    if reply.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    match (status.signal(), reply) {
        (None, Ok(reply)) if status.success() => {
            let outcome: Outcome<T> = serde_json::from_slice(&reply)?;
            Ok((outcome.result.map_err(|cause| anyhow!(cause))?, outcome.cpu_time))
        }
        (Some(libc::SIGALRM), _) | (Some(libc::SIGKILL), Err(_)) => bail!("a look took more than {MAX_SECONDS} s"),
        _ => bail!("a look crashed, was killed, or needed more than {MAX_MEMORY_MIB} MiB ({status})"),
    }
}

fn exchange(mut stream: &UnixStream, task: &Task) -> Result<Vec<u8>> {
    let patience = Some(Duration::from_secs(u64::from(MAX_SECONDS) + 1));
    stream.set_write_timeout(patience)?;
    stream.set_read_timeout(patience)?;
    stream.write_all(&serde_json::to_vec(task)?)?;
    stream.shutdown(Shutdown::Write)?;
    let mut reply = Vec::new();
    stream.take(MAX_OUTCOME_BYTES).read_to_end(&mut reply)?;
    Ok(reply)
}
