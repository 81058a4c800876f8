//! Has a child process make one look, or go on counting.

use std::io::{BufRead, BufReader, Read, Write};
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
    let result = UnixStream::pair().map_err(Into::into).and_then(|(stream, theirs)| {
        let mut child = spawn(theirs)?;
        let reply = exchange(&stream, task);
        // A child that hangs on a pod's file system may not die for a long time. It then holds up only that pod.
        drop(slot);
        if reply.is_err() {
            child.kill()?;
        }
        let status;
        (status, cpu_time) = wait(&child)?;
        match (status.signal(), reply) {
            (None, Ok(reply)) if status.success() => parse(&reply),
            (Some(libc::SIGALRM | libc::SIGXCPU), _) | (Some(libc::SIGKILL), Err(_)) => {
                bail!("the inspection took too long")
            }
            _ => bail!("the inspection crashed, was killed, or needed too much memory ({status})"),
        }
    });
    (result, cpu_time)
}

/// A child that replies again and again. It is killed when this is dropped.
pub struct Lasting(UnixStream);

impl Lasting {
    /// `take` gets each reply, on a thread of its own. The last is an error.
    pub fn start<T: DeserializeOwned>(task: &Task, take: impl Fn(Result<T>) + Send + 'static) -> Result<Lasting> {
        let (ours, theirs) = UnixStream::pair()?;
        let (replies, task) = (ours.try_clone()?, serde_json::to_vec(task)?);
        // The kernel kills a child when the thread that started it ends.
        std::thread::Builder::new().spawn(move || {
            let ended = spawn(theirs).and_then(|mut child| {
                let ended = send(&replies, &task).and_then(|()| relay(&replies, &take));
                child.kill().and(child.wait()).map_err(Into::into).and(ended)
            });
            take(ended);
        })?;
        Ok(Lasting(ours))
    }
}

impl Drop for Lasting {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// It ends only with an error.
fn relay<T: DeserializeOwned>(stream: &UnixStream, take: impl Fn(Result<T>)) -> Result<T> {
    let mut replies = BufReader::new(stream);
    loop {
        let mut reply = Vec::new();
        let length = replies.by_ref().take(MAX_REPLY_BYTES).read_until(b'\n', &mut reply)?;
        ensure!(length > 0, "the count of its system calls crashed or was killed");
        take(Ok(parse(&reply)?));
    }
}

fn parse<T: DeserializeOwned>(reply: &[u8]) -> Result<T> {
    serde_json::from_slice::<Result<T, String>>(reply)?.map_err(|cause| anyhow!(cause))
}

fn spawn(stream: UnixStream) -> Result<Child> {
    let (input, output) = (OwnedFd::from(stream.try_clone()?), OwnedFd::from(stream));
    Ok(Command::new("/proc/self/exe").arg("look").stdin(input).stdout(output).stderr(Stdio::null()).spawn()?)
}

/// The standard library does not give a child's CPU time.
fn wait(child: &Child) -> Result<(ExitStatus, Duration)> {
    // SAFETY: `rusage` holds only numbers, and the call writes only to the two variables that it is given.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    ensure!(
        unsafe { libc::wait4(child.id().try_into()?, &mut status, 0, &mut usage) } > 0,
        "the inspection's process was lost"
    );
    let micros = [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec * 1_000_000 + time.tv_usec);
    Ok((ExitStatus::from_raw(status), Duration::from_micros((micros[0] + micros[1]).try_into()?)))
}

fn send(mut stream: &UnixStream, task: &[u8]) -> Result<()> {
    stream.write_all(task)?;
    Ok(stream.shutdown(Shutdown::Write)?)
}

fn exchange(stream: &UnixStream, task: &Task) -> Result<Vec<u8>> {
    let patience = Some(Duration::from_secs(u64::from(MAX_SECONDS) + 1));
    stream.set_write_timeout(patience)?;
    stream.set_read_timeout(patience)?;
    send(stream, &serde_json::to_vec(task)?)?;
    let mut reply = Vec::new();
    stream.take(MAX_REPLY_BYTES).read_to_end(&mut reply)?;
    Ok(reply)
}
