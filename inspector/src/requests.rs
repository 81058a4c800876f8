//! When the requests arrived that a process never answered. Only a socket itself can tell, so this look borrows it.

use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::inspection::MAX_ABANDONED_SOCKETS;
use crate::process::PodProcess;

/// The agent diagnoses no pod that has more than 8,000 sockets.
const MAX_DESCRIPTORS: usize = 10_000;
/// A client that closed sooner after its last data wanted no answer. That data may have been a goodbye, as in TLS.
const LEAST_WAIT_MILLIS: u32 = 500;

/// By a socket's inode: the age of its request, if the client waited for an answer and got none.
pub type RequestAges = Vec<(u64, Option<Duration>)>;

/// Leaves out the sockets that the process does not hold.
pub fn ages(process: &PodProcess, inodes: &[u64]) -> Result<RequestAges> {
    let handle = pidfd_open(Pid::from_raw(process.id).context("no process has that id")?, PidfdFlags::empty())?;
    process.check_unchanged()?;
    let mut wanted = Vec::from_iter(inodes.iter().take(MAX_ABANDONED_SOCKETS).map(|inode| format!("socket:[{inode}]")));
    let mut ages = Vec::new();
    for (number, link) in process.descriptors()?.take(MAX_DESCRIPTORS) {
        let Some(index) = wanted.iter().position(|name| link.as_os_str() == name.as_str()) else { continue };
        wanted.swap_remove(index);
        let socket = pidfd_getfd(&handle, number, PidfdGetfdFlags::empty()).context("a socket cannot be read")?;
        // The process may have closed it meanwhile, and used its number again.
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        if inodes.contains(&inode) {
            ages.push((inode, tcp_info(&socket).as_ref().and_then(age_of_unanswered)));
        }
        if wanted.is_empty() {
            break;
        }
    }
    Ok(ages)
}

/// The kernel gives ages in steps of up to 10 ms. A request that is as old as the last data sent is taken as answered.
fn age_of_unanswered(info: &libc::tcp_info) -> Option<Duration> {
    let age = info.tcpi_last_data_recv;
    let client_sent_last =
        info.tcpi_data_segs_in > 0 && (info.tcpi_data_segs_out == 0 || age < info.tcpi_last_data_sent);
    // The last acknowledgement came with the client's FIN.
    let client_waited = age.saturating_sub(info.tcpi_last_ack_recv) >= LEAST_WAIT_MILLIS;
    (client_sent_last && client_waited).then(|| Duration::from_millis(age.into()))
}

fn tcp_info(socket: &OwnedFd) -> Option<libc::tcp_info> {
    // SAFETY: `tcp_info` holds only numbers, and the kernel writes no more than `length` bytes of it.
    let (mut info, mut length) = (unsafe { std::mem::zeroed() }, size_of::<libc::tcp_info>() as libc::socklen_t);
    let place: *mut libc::tcp_info = &mut info;
    let status =
        unsafe { libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, place.cast(), &mut length) };
    (status == 0).then_some(info)
}
