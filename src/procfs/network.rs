//! The counters and the sockets of a process's network namespace, which is its pod's.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read};
use std::time::Duration;

use ::procfs::net::{InterfaceDeviceStatus, TcpNetEntries, TcpNetEntry, TcpState};
use ::procfs::process::Process;
use ::procfs::{FromRead, FromReadSI, ProcError, ProcResult, current_system_info};

use super::files::read_text;
use crate::model::observation::{Connection, ConnectionState, TcpCounters};

/// A longer table, sockets in `TIME_WAIT` included, is not read.
pub(super) const MAX_SOCKETS: u32 = 8000;
/// The longest row of `net/tcp6`.
const ROW_BYTES: usize = 200;
/// The kernel hands a table over a page at a time, and no page is smaller.
const PAGE_BYTES: usize = 4096;

/// Bytes sent and received, loopback included: a pod's containers may serve each other.
pub(super) fn bytes(process: &Process) -> ProcResult<(u64, u64)> {
    let devices = InterfaceDeviceStatus::from_read(read_text(process, "net/dev")?.as_bytes())?.0;
    Ok(devices.values().fold((0, 0), |(sent, received), device| {
        (device.sent_bytes.saturating_add(sent), device.recv_bytes.saturating_add(received))
    }))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sockets {
    pub counters: TcpCounters,
    ipv4: u32,
    ipv6: u32,
    time_wait: u32,
}

impl Sockets {
    /// The procfs crate reads neither `netstat` nor `sockstat`.
    pub fn read(process: &Process) -> ProcResult<Sockets> {
        let lacks = |file: &str| ProcError::Other(format!("{file} lacks a counter"));
        let written = netstat_value(&read_text(process, "net/netstat")?, "TCPOrigDataSent");
        let sockstat = read_text(process, "net/sockstat")?;
        let count = |line, name| sockstat_value(&sockstat, line, name).ok_or_else(|| lacks("net/sockstat"));
        let (all, ipv4, time_wait) = (count("sockets:", "used")?, count("TCP:", "inuse")?, count("TCP:", "tw")?);
        // A kernel without IPv6 has no such file.
        let ipv6 = read_text(process, "net/sockstat6").ok().and_then(|text| sockstat_value(&text, "TCP6:", "inuse"));
        let ipv6 = ipv6.unwrap_or(0);
        let sockets = ipv4.saturating_add(ipv6);
        let written_segments = written.ok_or_else(|| lacks("net/netstat"))?;
        let counters = TcpCounters { written_segments, sockets, other_sockets: all.saturating_sub(sockets) };
        Ok(Sockets { counters, ipv4, ipv6, time_wait })
    }

    /// None if there are too many. Each table costs a walk over all of the node's sockets, so an empty one is left out.
    pub fn connections(&self, process: &Process) -> ProcResult<Option<Vec<Connection>>> {
        if self.counters.sockets.saturating_add(self.time_wait) > MAX_SOCKETS {
            return Ok(None);
        }
        let mut rows = Vec::new();
        for (path, _) in [("net/tcp", self.ipv4), ("net/tcp6", self.ipv6)].into_iter().filter(|(_, count)| *count > 0) {
            let Some(table) = read_table(process.open_relative(path)?)? else { return Ok(None) };
            rows.extend(TcpNetEntries::from_read(&table[..], current_system_info())?.0);
        }
        let listeners = rows.iter().filter(|row| row.state == TcpState::Listen);
        let ports: HashSet<u16> = listeners.map(|row| row.local_address.port()).collect();
        let mut connections: Vec<_> = rows.iter().filter_map(|row| connection(row, &ports)).collect();
        // A row can come twice when the table changes between two reads.
        connections.sort_by_key(|connection| connection.id);
        connections.dedup_by_key(|connection| connection.id);
        Ok(Some(connections))
    }
}

/// None if it is too long. This stops at the first page with room for another row, as a read past the end has the
/// kernel walk over all of the node's sockets a second time.
fn read_table(mut file: File) -> io::Result<Option<Vec<u8>>> {
    let (mut table, mut page) = (Vec::new(), [0; PAGE_BYTES]);
    while table.len() < MAX_SOCKETS as usize * ROW_BYTES {
        let length = file.read(&mut page)?;
        table.extend(&page[..length]);
        if length + ROW_BYTES < PAGE_BYTES {
            return Ok(Some(table));
        }
    }
    Ok(None)
}

fn connection(row: &TcpNetEntry, listening_ports: &HashSet<u16>) -> Option<Connection> {
    let inbound = listening_ports.contains(&row.local_address.port());
    // A socket gets its inode when the program accepts it, and loses it when the program closes it.
    let state = match (&row.state, row.inode) {
        (TcpState::Established | TcpState::CloseWait, 0) if inbound => ConnectionState::Queued,
        (_, 0) => return None,
        (TcpState::Established, _) if inbound => ConnectionState::Open,
        (TcpState::CloseWait, _) if inbound => ConnectionState::Abandoned,
        _ => ConnectionState::Other,
    };
    // The client's FIN counts as one byte.
    let unread = row.rx_queue.saturating_sub(u32::from(row.state == TcpState::CloseWait));
    let id = BuildHasherDefault::<DefaultHasher>::new().hash_one((row.local_address, row.remote_address)) >> 24;
    Some(Connection { id, state, unread })
}

/// The file has a line of names and then a line of values.
fn netstat_value(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().filter(|line| line.starts_with("TcpExt:"));
    let column = lines.next()?.split(' ').position(|found| found == name)?;
    lines.next()?.split(' ').nth(column)?.parse().ok()
}

/// A line reads `TCP: inuse 4 orphan 0 tw 12`.
fn sockstat_value(text: &str, line: &str, name: &str) -> Option<u32> {
    let words = text.lines().find(|found| found.starts_with(line))?.split(' ');
    words.skip_while(|word| *word != name).nth(1)?.parse().ok()
}

/// Limits how many calm pods' tables the node reads. It counts the first reads and the repeats that are still allowed,
/// and allows one more of each every four minutes.
#[derive(Debug)]
pub(super) struct TableAllowance {
    first_reads: u64,
    repeats: u64,
    last_refilled_period: u64,
}

impl TableAllowance {
    /// Enough for a full node when the agent starts.
    const FIRST_READS: u64 = 256;
    const REPEATS: u64 = 64;
    const PERIOD_SECONDS: u64 = 240;

    pub fn new() -> TableAllowance {
        TableAllowance { first_reads: Self::FIRST_READS, repeats: Self::REPEATS, last_refilled_period: 0 }
    }

    pub fn refill(&mut self, now: Duration) {
        let period = now.as_secs() / Self::PERIOD_SECONDS;
        let passed = period.saturating_sub(std::mem::replace(&mut self.last_refilled_period, period));
        self.first_reads = Self::FIRST_READS.min(self.first_reads + passed);
        self.repeats = Self::REPEATS.min(self.repeats + passed);
    }

    pub fn take(&mut self, first_time: bool) -> bool {
        let left = if first_time { &mut self.first_reads } else { &mut self.repeats };
        let allowed = *left > 0;
        *left -= u64::from(allowed);
        allowed
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_full_nodes_first_reads_leave_room_for_repeats_and_both_refill_slowly() {
        let mut allowance = TableAllowance::new();
        let mut allowed_at = |minute: u64| {
            allowance.refill(Duration::from_secs(minute * 60));
            [true, false].map(|first_time| (0..1000).filter(|_| allowance.take(first_time)).count())
        };
        assert_eq!([8, 9, 20, 10_000].map(&mut allowed_at), [[256, 64], [0, 0], [3, 3], [256, 64]]);
    }

    #[test]
    fn the_kernels_table_is_read_whole_wherever_its_last_page_ends() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut clients = Vec::new();
        for _ in 0..60 {
            clients.push(TcpStream::connect(address).unwrap());
            // Other tests open and close sockets, which can move a row from one page to another.
            let is_whole = |_| {
                let table = read_table(File::open("/proc/self/net/tcp").unwrap()).unwrap().unwrap();
                let rows = TcpNetEntries::from_read(&table[..], current_system_info()).unwrap().0;
                rows.iter().filter(|row| row.remote_address == address).count() == clients.len()
            };
            assert!((0..10).any(is_whole), "{} clients", clients.len());
        }
    }
}
