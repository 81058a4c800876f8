//! When the requests arrived that a process never answered. Only a socket itself can tell, so this look borrows it.

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::net::sockopt::{socket_keepalive, tcp_keepidle};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::clients;
use crate::inspection::{MAX_ABANDONED_SOCKETS, Sockets};
use crate::process::{PodProcess, socket_inode};

/// The agent diagnoses pods with up to 8,000 sockets. The rest is for their files.
const MAX_DESCRIPTORS: usize = 10_000;
/// A client that closed sooner after its last data wanted no answer. That data may have been a goodbye, as in TLS.
const LEAST_WAIT: Duration = Duration::from_millis(500);

/// By a socket's inode: the age of its request, if the client waited for an answer and got none.
pub type RequestAges = Vec<(u64, Option<Duration>)>;

/// Leaves out the sockets that the process does not hold. Gives none while its hottest thread may be serving a client that
/// is still connected: a request can be dropped just as that client's requests turn costly.
pub fn ages(process: &PodProcess, sockets: &Sockets) -> Result<RequestAges> {
    if !clients::are_served_by_other_threads(process, &sockets.with_client)? {
        return Ok(RequestAges::new());
    }
    let handle = pidfd_open(Pid::from_raw(process.id).context("no process has that id")?, PidfdFlags::empty())?;
    process.check_unchanged()?;
    let mut wanted = BTreeSet::from_iter(sockets.abandoned.iter().take(MAX_ABANDONED_SOCKETS));
    let mut ages = Vec::new();
    for (number, link) in process.descriptors()?.take(MAX_DESCRIPTORS) {
        let Some(inode) = socket_inode(&link).filter(|inode| wanted.remove(inode)) else { continue };
        let socket = pidfd_getfd(&handle, number, PidfdGetfdFlags::empty()).context("a socket cannot be read")?;
        // The process may have closed it meanwhile, and used its number again.
        if rustix::fs::fstat(&socket)?.st_ino == inode {
            ages.push((inode, age_of_unanswered(&socket)));
        }
        if wanted.is_empty() {
            break;
        }
    }
    Ok(ages)
}

fn age_of_unanswered(socket: &OwnedFd) -> Option<Duration> {
    let info = tcp_info(socket)?;
    let age = info.tcpi_last_data_recv;
    // The kernel gives these times in steps of up to 10 ms. If they are equal, the answer may have come last.
    let client_sent_last =
        info.tcpi_data_segs_in > 0 && (info.tcpi_data_segs_out == 0 || age < info.tcpi_last_data_sent);
    // The last acknowledgement came with the client's FIN, unless it is the reply to a keepalive probe.
    let waited = Duration::from_millis(age.saturating_sub(info.tcpi_last_ack_recv).into());
    let may_be_a_probe = socket_keepalive(socket).ok()? && waited + LEAST_WAIT >= tcp_keepidle(socket).ok()?;
    (client_sent_last && waited >= LEAST_WAIT && !may_be_a_probe).then(|| Duration::from_millis(age.into()))
}

fn tcp_info(socket: &OwnedFd) -> Option<libc::tcp_info> {
    // SAFETY: `tcp_info` holds only numbers, and the kernel writes no more than `length` bytes of it.
    let (mut info, mut length) = (unsafe { std::mem::zeroed() }, size_of::<libc::tcp_info>() as libc::socklen_t);
    let place: *mut libc::tcp_info = &mut info;
    let status =
        unsafe { libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, place.cast(), &mut length) };
    (status == 0).then_some(info)
}
