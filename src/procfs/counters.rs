//! The counters of a process's network namespace, which is its pod's.
//!
//! The procfs crate reads `net/dev`. It has no reader for `netstat`, `sockstat` or `protocols`, and its reader for
//! `snmp` demands counters that differ between kernels.

use ::procfs::net::InterfaceDeviceStatus;
use ::procfs::process::Process;
use ::procfs::{FromRead, ProcError, ProcResult};

use super::files::read_text;
use crate::model::observation::{SocketTotals, TcpCounters, Traffic};

/// The headers of IP and of TCP with its timestamps, which Linux sends by default.
const IPV4_HEADER_BYTES: i64 = 52;
const IPV6_HEADER_BYTES: i64 = 72;

/// Loopback is included: a pod's containers may serve each other.
pub(super) fn devices(process: &Process) -> ProcResult<Traffic> {
    let devices = InterfaceDeviceStatus::from_read(read_text(process, "net/dev")?.as_bytes())?.0;
    if devices.is_empty() {
        return Err(lacks("net/dev"));
    }
    Ok(devices.values().fold(Traffic::default(), |sum, device| Traffic {
        sent_bytes: sum.sent_bytes.saturating_add(device.sent_bytes),
        received_bytes: sum.received_bytes.saturating_add(device.recv_bytes),
        tcp: None,
    }))
}

pub(super) struct SocketCounts {
    pub tcp: TcpCounters,
    pub ipv4: u32,
    pub ipv6: u32,
    netstat: String,
}

impl SocketCounts {
    pub fn read(process: &Process) -> ProcResult<SocketCounts> {
        let netstat = read_text(process, "net/netstat")?;
        let sockstat = read_text(process, "net/sockstat")?;
        let count = |line, name| after_name(&sockstat, line, name).ok_or_else(|| lacks("net/sockstat"));
        let (all, ipv4): (u32, u32) = (count("sockets:", "used")?, count("TCP:", "inuse")?);
        let ipv6 = match read_text(process, "net/sockstat6") {
            // A kernel without IPv6 has no such file.
            Err(ProcError::NotFound(_)) => 0,
            text => after_name(&text?, "TCP6:", "inuse").ok_or_else(|| lacks("net/sockstat6"))?,
        };
        let sockets = ipv4.saturating_add(ipv6);
        let written_segments =
            under_name(&netstat, "TcpExt:", "TCPOrigDataSent").ok_or_else(|| lacks("net/netstat"))?;
        let tcp = TcpCounters { written_segments, sockets, other_sockets: all.saturating_sub(sockets) };
        Ok(SocketCounts { tcp, ipv4, ipv6, netstat })
    }

    pub fn totals(&self, process: &Process) -> ProcResult<SocketTotals> {
        let snmp = read_text(process, "net/snmp")?;
        let counter = |line, name| under_name::<i64>(&snmp, line, name).ok_or_else(|| lacks("net/snmp"));
        let snmp6 = match read_text(process, "net/snmp6") {
            Err(ProcError::NotFound(_)) => None,
            text => Some(text?),
        };
        let counter6 = |name: &str| match &snmp6 {
            Some(text) => after_name::<i64>(text, name, name).ok_or_else(|| lacks("net/snmp6")),
            None => Ok(0),
        };
        // Multicast is left out: it is the kernel's own, for IPv6's discovery of neighbours.
        let unicast6 = |all, multicast| ProcResult::Ok(counter6(all)?.saturating_sub(counter6(multicast)?));
        let bytes = under_name::<i64>(&self.netstat, "IpExt:", "InOctets").ok_or_else(|| lacks("net/netstat"))?;
        let ipv4 = bytes.saturating_sub(counter("Ip:", "InReceives")?.saturating_mul(IPV4_HEADER_BYTES));
        let headers = unicast6("Ip6InReceives", "Ip6InMcastPkts")?.saturating_mul(IPV6_HEADER_BYTES);
        let ipv6 = unicast6("Ip6InOctets", "Ip6InMcastOctets")?.saturating_sub(headers);
        let all_sockets = i64::from(self.tcp.sockets) + i64::from(self.tcp.other_sockets);
        Ok(SocketTotals {
            arrivals: counter("Tcp:", "PassiveOpens")?,
            connects: counter("Tcp:", "ActiveOpens")?,
            failed_connects: counter("Tcp:", "AttemptFails")?,
            dead_sockets: all_sockets - sockets_in_tables(process)?,
            sent_datagrams: counter("Udp:", "OutDatagrams")?.saturating_add(counter6("Udp6OutDatagrams")?),
            received_payload: ipv4.saturating_add(ipv6),
        })
    }
}

/// Each row has a protocol's name, the size of its sockets, and their number.
fn sockets_in_tables(process: &Process) -> ProcResult<i64> {
    let text = read_text(process, "net/protocols")?;
    let counts = text.lines().skip(1).map(|row| row.split_whitespace().nth(2)?.parse::<i32>().ok().map(i64::from));
    counts.sum::<Option<i64>>().filter(|_| text.contains("\nTCP ")).ok_or_else(|| lacks("net/protocols"))
}

fn lacks(file: &str) -> ProcError {
    ProcError::Other(format!("{file} lacks a counter"))
}

/// The file has a line of names and then a line of values.
fn under_name<T: std::str::FromStr>(text: &str, line: &str, name: &str) -> Option<T> {
    let mut lines = whole_lines(text).filter(|found| found.starts_with(line));
    let column = lines.next()?.split(' ').position(|found| found == name)?;
    lines.next()?.split(' ').nth(column)?.parse().ok()
}

/// A line reads `TCP: inuse 4 orphan 0 tw 12`, or `Ip6InOctets 96`.
fn after_name<T: std::str::FromStr>(text: &str, line: &str, name: &str) -> Option<T> {
    let words = whole_lines(text).find(|found| found.starts_with(line))?.split_whitespace();
    words.skip_while(|word| *word != name).nth(1)?.parse().ok()
}

/// A line that is cut short could end within a number.
fn whole_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'))
}
