//! The tables of a pod's TCP and unix sockets.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Read;

use ::procfs::net::{TcpNetEntries, TcpNetEntry, TcpState, UnixNetEntries, UnixState};
use ::procfs::process::Process;
use ::procfs::{FromRead, FromReadSI, ProcError, ProcResult, current_system_info};

use super::counters::SocketCounts;
use crate::model::observation::{ConnectionState, Listener, SocketConnection};

/// The tables of a pod with more open sockets are not read. Those in `TIME_WAIT` are closed, and do not count.
const MAX_SOCKETS: usize = 8000;
/// A table is given up after this many rows of any kind. A server that closes 4,000 connections a second has as many.
const MAX_ROWS: usize = 250_000;
/// The longest row of `net/tcp6` or `net/unix`.
const ROW_BYTES: usize = 200;
/// The kernel hands a table over a page at a time, and no page is smaller.
const PAGE_BYTES: usize = 4096;
/// The code of `TIME_WAIT` in a row.
const TIME_WAIT: &str = "06";
/// A connected unix socket has this many references, and one fewer once its peer has closed.
const REFERENCES_WITH_PEER: u32 = 3;

#[derive(Clone, Debug, Default)]
pub(super) struct Sockets {
    /// In the order of their ids.
    pub connections: Vec<SocketConnection>,
    pub listeners: Vec<Listener>,
}

impl Sockets {
    /// None if there are too many. A TCP table costs a walk over all of the node's sockets, so an empty one is left
    /// out.
    pub fn read_tcp(process: &Process, counts: &SocketCounts) -> ProcResult<Option<Sockets>> {
        if (counts.tcp.sockets as usize).saturating_add(counts.tcp.other_sockets as usize) > MAX_SOCKETS {
            return Ok(None);
        }
        let (mut rows, mut closed_ports) = (Vec::new(), BTreeSet::new());
        for (path, count) in [("net/tcp", counts.ipv4), ("net/tcp6", counts.ipv6)] {
            if count > 0 {
                let is_open = |row: &str| time_wait_ports(row).map(|ports| closed_ports.extend(ports)).is_none();
                let Some(table) = read_table(process, path, is_open)? else { return Ok(None) };
                rows.extend(TcpNetEntries::from_read(table.as_bytes(), current_system_info())?.0);
            }
        }
        let mut sockets = Sockets::default();
        sockets.add_tcp(&rows, &closed_ports);
        Ok(Some(sockets))
    }

    /// None if there are too many.
    pub fn with_unix(mut self, process: &Process) -> ProcResult<Option<Sockets>> {
        let Some(unix) = read_table(process, "net/unix", |_| true)? else { return Ok(None) };
        self.add_unix(UnixNetEntries::from_read(unix.as_bytes())?);
        // A row can come twice when a table changes between two reads.
        self.connections.sort_by_key(|connection| connection.id);
        self.connections.dedup_by_key(|connection| connection.id);
        Ok(Some(self))
    }

    /// Whether a program could accept or read something, which changes the tables and no counter.
    pub fn have_input(&self) -> bool {
        self.listeners.iter().any(|it| it.queue > 0) || self.connections.iter().any(|it| it.unread > 0)
    }

    /// Several sockets can listen on one port. They count as one.
    fn add_tcp(&mut self, rows: &[TcpNetEntry], closed_ports: &BTreeSet<u16>) {
        let mut by_port = BTreeMap::new();
        for row in rows.iter().filter(|row| row.state == TcpState::Listen) {
            let port = row.local_address.port();
            let (id, has_accepted) = (row.inode, closed_ports.contains(&port));
            let listener =
                by_port.entry(port).or_insert(Listener { id, port: Some(port), has_accepted, ..Listener::default() });
            (listener.id, listener.queue) = (listener.id.min(id), listener.queue.saturating_add(row.rx_queue));
        }
        for row in rows {
            let listener = by_port.get_mut(&row.local_address.port());
            // A socket gets its inode when the program accepts it, and loses it when the program closes it.
            let state = match (&row.state, &listener, row.inode) {
                (TcpState::Established | TcpState::CloseWait, Some(_), 0) => ConnectionState::Queued,
                (TcpState::Established | TcpState::CloseWait, None, 1..) => ConnectionState::Outbound,
                (TcpState::Established, Some(_), _) => ConnectionState::Open,
                (TcpState::CloseWait, Some(_), _) => ConnectionState::Abandoned,
                _ => continue,
            };
            // The peer's FIN counts as one byte.
            let unread = row.rx_queue.saturating_sub(u32::from(row.state == TcpState::CloseWait));
            let id = BuildHasherDefault::<DefaultHasher>::new().hash_one((row.local_address, row.remote_address)) >> 24;
            let listener = listener.map_or(0, |listener| {
                listener.has_accepted |= state != ConnectionState::Queued;
                listener.id
            });
            self.connections.push(SocketConnection { id, state, unread, listener });
        }
        self.listeners.extend(by_port.into_values());
    }

    /// The server's end of a connection has the path of its listener.
    fn add_unix(&mut self, UnixNetEntries(rows): UnixNetEntries) {
        let named = || rows.iter().filter_map(|row| Some((row.path.as_deref()?, row)));
        let listening = named().filter(|(_, row)| row.state == UnixState::UNCONNECTED);
        let mut by_path =
            BTreeMap::from_iter(listening.map(|(path, row)| (path, Listener { id: row.inode, ..Listener::default() })));
        for (path, row) in named() {
            match (&row.state, by_path.get_mut(path)) {
                (UnixState::CONNECTING, Some(listener)) => listener.queue += 1,
                (UnixState::CONNECTED, Some(listener)) => {
                    listener.has_accepted = true;
                    let has_peer = row.ref_count >= REFERENCES_WITH_PEER;
                    let state = if has_peer { ConnectionState::Open } else { ConnectionState::Abandoned };
                    let (id, listener) = (row.inode, listener.id);
                    self.connections.push(SocketConnection { id, state, unread: 0, listener });
                }
                _ => {}
            }
        }
        self.listeners.extend(by_path.into_values());
    }
}

/// If the row is in `TIME_WAIT`: its own port, and its peer's if that is in the pod too. Both ends have closed such a
/// connection, so it had been accepted. A row begins `7: 0100007F:1F90 0100007F:D2A4 06`.
fn time_wait_ports(row: &str) -> Option<impl Iterator<Item = u16> + use<>> {
    let mut words = row.split_whitespace().skip(1);
    let (own, peer) = (words.next()?.split_once(':')?, words.next()?.split_once(':')?);
    let ports = [Some(own.1), (own.0 == peer.0).then_some(peer.1)].map(|port| u16::from_str_radix(port?, 16).ok());
    (words.next()? == TIME_WAIT).then_some(ports.into_iter().flatten())
}

/// The heading and the rows that are wanted, or none if there are too many.
fn read_table(process: &Process, path: &str, is_wanted: impl FnMut(&str) -> bool) -> ProcResult<Option<String>> {
    match read_rows(process.open_relative(path)?, is_wanted)? {
        Some(table) if !table.ends_with('\n') => Err(ProcError::Other(format!("{path} is cut short"))),
        table => Ok(table),
    }
}

/// This stops at the first page with room for another row, as a read past the end has the kernel walk over all of the
/// node's sockets a second time.
fn read_rows(mut file: File, mut is_wanted: impl FnMut(&str) -> bool) -> std::io::Result<Option<String>> {
    let (mut table, mut rest, mut page) = (String::new(), String::new(), [0; PAGE_BYTES]);
    for _ in 0..MAX_ROWS * ROW_BYTES / PAGE_BYTES {
        let length = file.read(&mut page)?;
        rest.push_str(&String::from_utf8_lossy(&page[..length]));
        let whole = rest.rfind('\n').map_or(0, |end| end + 1);
        table.extend(rest.drain(..whole).as_str().split_inclusive('\n').filter(|row| is_wanted(row)));
        if table.len() + rest.len() > MAX_SOCKETS * ROW_BYTES {
            break;
        } else if length + ROW_BYTES < PAGE_BYTES {
            return Ok(Some(table + &rest));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    /// Other tests open and close sockets, which can move a row from one page to another, so this tries again.
    #[track_caller]
    fn kernel_shows(is_right: impl Fn(&Sockets) -> bool) {
        let process = Process::myself().unwrap();
        let tcp = || Sockets::read_tcp(&process, &SocketCounts::read(&process).unwrap()).unwrap().unwrap();
        let read = || tcp().with_unix(&process).unwrap().unwrap();
        assert!((0..10).any(|_| is_right(&read())));
    }

    fn states(sockets: &Sockets, listener: &Listener) -> Vec<String> {
        let own = sockets.connections.iter().filter(|connection| connection.listener == listener.id);
        let mut states = Vec::from_iter(own.map(|connection| format!("{:?} {}", connection.state, connection.unread)));
        states.sort();
        states
    }

    #[test]
    fn the_kernels_table_is_read_whole_wherever_its_last_page_ends() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, mut clients) = (listener.local_addr().unwrap(), Vec::new());
        for count in 1..=60 {
            clients.push(TcpStream::connect(address).unwrap());
            kernel_shows(|sockets| {
                let found = sockets.listeners.iter().find(|found| found.port == Some(address.port()));
                found.is_some_and(|it| {
                    (it.queue, it.has_accepted, states(sockets, it).len()) == (count, false, count as _)
                })
            });
        }
    }

    #[test]
    fn the_kernel_shows_which_connections_are_accepted_and_which_clients_have_left() {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut clients = Vec::from_iter((0..3).map(|_| TcpStream::connect(tcp.local_addr().unwrap()).unwrap()));
        let _accepted = [tcp.accept().unwrap(), tcp.accept().unwrap()];
        clients[2].write_all(b"hello").unwrap();
        clients.remove(0);
        kernel_shows(|sockets| {
            let found = sockets.listeners.iter().find(|found| found.port == Some(tcp.local_addr().unwrap().port()));
            found.is_some_and(|it| it.has_accepted && states(sockets, it) == ["Abandoned 0", "Open 0", "Queued 5"])
        });

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let unix = UnixListener::bind(&path).unwrap();
        let mut clients = Vec::from_iter((0..9).map(|_| UnixStream::connect(&path).unwrap()));
        let _accepted = [unix.accept().unwrap(), unix.accept().unwrap()];
        clients.remove(0);
        let id = rustix::fs::fstat(&unix).unwrap().st_ino;
        kernel_shows(|sockets| {
            let found = sockets.listeners.iter().find(|found| found.id == id);
            found.is_some_and(|it| it.queue == 7 && states(sockets, it) == ["Abandoned 0", "Open 0"])
        });
    }

    #[test]
    fn closed_sockets_do_not_count_towards_the_cap() {
        let row = |state: &str| format!("0: 0200000A:1F90 0100000A:0001 {state} {:<110}\n", "0:0 0:0 0 0 0 7");
        let rows_read = |closed: usize, open: usize| {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            write!(file, "sl\n{}{}", row(TIME_WAIT).repeat(closed), row("01").repeat(open)).unwrap();
            let table = read_rows(file.reopen().unwrap(), |row| time_wait_ports(row).is_none()).unwrap();
            table.map(|table| table.lines().count() - 1)
        };
        assert_eq!([rows_read(30_000, 5), rows_read(0, 30_000)], [Some(5), None]);
    }
}
