//! Whether the hottest thread could be serving one of the clients that are still connected. It cannot if each of them
//! has another thread waiting for its next request.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use crate::process::{PodProcess, socket_inode};

/// A thread does not wait while it answers, so it is looked at several times.
const ROUNDS: u32 = 10;
const BETWEEN_ROUNDS: Duration = Duration::from_millis(100);
const MAX_THREADS: usize = 256;
/// Each has a descriptor as its first argument.
const READING_CALLS: [libc::c_long; 3] = [libc::SYS_read, libc::SYS_recvfrom, libc::SYS_recvmsg];

pub fn are_served_by_other_threads(process: &PodProcess, client_sockets: &[u64]) -> Result<bool> {
    let mut unexplained = BTreeSet::from_iter(client_sockets.iter().copied());
    let mut others = process.threads()?;
    others.retain(|thread| *thread != process.hottest_thread);
    others.truncate(MAX_THREADS);
    for _ in 0..ROUNDS {
        others.retain(|thread| !awaited_socket(process, *thread).is_some_and(|inode| unexplained.remove(&inode)));
        if unexplained.is_empty() || unexplained.len() > others.len() {
            break;
        }
        std::thread::sleep(BETWEEN_ROUNDS);
    }
    Ok(unexplained.is_empty())
}

/// The inode of the socket that a thread is blocked on.
fn awaited_socket(process: &PodProcess, thread: i32) -> Option<u64> {
    // The call's number and then its arguments, or "running".
    let call = process.text(&format!("task/{thread}/syscall")).ok()?;
    let mut words = call.split_whitespace();
    words.next()?.parse().ok().filter(|number| READING_CALLS.contains(number))?;
    let descriptor = u32::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?;
    socket_inode(&std::fs::read_link(process.path(&format!("fd/{descriptor}"))).ok()?)
}
