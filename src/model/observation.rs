//! What the diagnosis goes by: a pod's traffic, connections and threads at one moment. Recordings
//! store these types: add fields, with defaults, and never rename one.

use serde::{Deserialize, Serialize};

use crate::model::inspection::{Activity, Inspection};
use crate::model::units::{MonoNanos, Nanos};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Observation {
    /// Monotonic nanoseconds, on the clock of the pod's samples.
    pub at: MonoNanos,
    /// The CPU time of all its containers. Only differences are used.
    pub used_nanos: Nanos,
    /// Whether the pod was hot.
    pub hot: bool,
    /// Whether the pod has just turned hot. There may have been no calm observation since its last hot period.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub begins_heat: bool,
    /// Why nothing could be read, worded to follow "unknown, as".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    pub traffic: Traffic,
    /// In the order of their ids. Absent if the tables of sockets were not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<Vec<SocketConnection>>,
    /// Read along with `connections`, as `totals` is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub listeners: Vec<Listener>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub totals: Option<SocketTotals>,
    /// Read only while the pod is hot, as the next two are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<ThreadReading>,
    /// The age of its oldest thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age_millis: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_cache: Option<PageCache>,
    /// What the inspector had found by then, if there is one and the pod is hot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inspection: Option<Box<Inspection>>,
}

impl Observation {
    /// Drops whatever was read.
    pub fn fail(&mut self, cause: String) {
        *self = Observation { at: self.at, failure: Some(cause), ..Observation::default() };
    }

    /// A copy with no sockets, threads or inspection.
    pub fn counters(&self) -> Observation {
        Observation { at: self.at, used_nanos: self.used_nanos, traffic: self.traffic, ..Observation::default() }
    }

    pub fn millis_before(&self, millis: u64) -> MonoNanos {
        self.at.saturating_sub(millis.saturating_mul(1_000_000))
    }

    pub fn activity(&self) -> Option<&Activity> {
        self.inspection.as_ref()?.activity.as_ref()
    }

    pub fn connection(&self, id: u64) -> Option<&SocketConnection> {
        let connections = self.connections.as_deref()?;
        connections.get(connections.binary_search_by_key(&id, |connection| connection.id).ok()?)
    }

    pub fn inbound(&self) -> impl Iterator<Item = &SocketConnection> {
        self.connections.iter().flatten().filter(|connection| connection.is_inbound())
    }

    pub fn outbound(&self) -> impl Iterator<Item = &SocketConnection> {
        self.connections.iter().flatten().filter(|connection| connection.state == ConnectionState::Outbound)
    }

    pub fn dead_sockets(&self) -> i64 {
        self.totals.map_or(0, |totals| totals.dead_sockets)
    }

    pub fn written_segments(&self) -> u64 {
        self.traffic.tcp.map_or(0, |tcp| tcp.written_segments)
    }
}

/// The counters of a pod's network namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Traffic {
    pub sent_bytes: u64,
    pub received_bytes: u64,
    /// Absent for a pod on the host's network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tcp: Option<TcpCounters>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TcpCounters {
    /// Segments that a program caused by writing or closing. The kernel sends handshakes and
    /// acknowledgements even for a program that hangs, so those are left out.
    pub written_segments: u64,
    /// Sockets that listen or are connected.
    pub sockets: u32,
    /// All other sockets, which include TCP sockets that were reset and are still open.
    pub other_sockets: u32,
}

/// More counters of a pod's network namespace. Only differences are used, but for `arrivals`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SocketTotals {
    /// TCP connections that came in, whether or not a program has accepted them.
    pub arrivals: i64,
    /// The connections that the pod tried to make, and how many of them failed.
    pub connects: i64,
    pub failed_connects: i64,
    /// Sockets that were reset, and so left the table, and that no program has closed.
    pub dead_sockets: i64,
    pub sent_datagrams: i64,
    /// Bytes without the usual headers of IP and TCP.
    pub received_payload: i64,
}

impl SocketTotals {
    pub fn since(&self, then: &SocketTotals) -> SocketTotals {
        let growth = |field: fn(&SocketTotals) -> i64| field(self).saturating_sub(field(then));
        SocketTotals {
            arrivals: growth(|totals| totals.arrivals),
            connects: growth(|totals| totals.connects),
            failed_connects: growth(|totals| totals.failed_connects),
            dead_sockets: growth(|totals| totals.dead_sockets),
            sent_datagrams: growth(|totals| totals.sent_datagrams),
            received_payload: growth(|totals| totals.received_payload),
        }
    }
}

/// A TCP port or a unix socket on which the pod listens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Listener {
    /// Its inode, which is another one once the program has restarted.
    pub id: u64,
    /// Absent for a unix socket.
    pub port: Option<u16>,
    /// Connections that wait to be accepted, including those that their clients have reset.
    pub queue: u32,
    /// Whether the tables show that a connection to it was accepted at some time.
    pub has_accepted: bool,
}

/// The files of one container that are in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PageCache {
    pub container: usize,
    pub bytes: u64,
    /// Written, and not yet on disk.
    pub dirty_bytes: u64,
}

/// A connected TCP socket, or a unix socket that the pod has accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SocketConnection {
    /// Stands for its two addresses, which are not kept.
    pub id: u64,
    pub state: ConnectionState,
    /// Bytes that have arrived and that the program has not read. The kernel gives none for a unix socket.
    pub unread: u32,
    /// The id of the listener through which it came in, or 0.
    pub listener: u64,
}

impl SocketConnection {
    pub fn is_inbound(&self) -> bool {
        self.state == ConnectionState::Queued || self.is_accepted()
    }

    pub fn is_accepted(&self) -> bool {
        matches!(self.state, ConnectionState::Open | ConnectionState::Abandoned)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ConnectionState {
    /// A client has connected, and the program has not accepted the connection.
    Queued,
    /// The program has accepted it, and the client is still there.
    Open,
    /// `CLOSE_WAIT`: the program has accepted the connection, and has not closed it although the client has.
    Abandoned,
    /// The pod is the client, and has not closed it.
    Outbound,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ThreadReading {
    pub host_id: u32,
    /// In clock ticks since boot. It tells a thread from an earlier one with the same id.
    pub started: u64,
    pub user_millis: u64,
    pub system_millis: u64,
    /// Read only for the hottest few.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<ThreadDetails>,
}

impl ThreadReading {
    pub fn key(&self) -> (u32, u64) {
        (self.host_id, self.started)
    }

    pub fn millis(&self) -> u64 {
        self.user_millis.saturating_add(self.system_millis)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ThreadDetails {
    pub name: String,
    /// Its container's index in the pod.
    pub container: usize,
    /// Its process's id on the host.
    pub process: u32,
    pub id_in_container: Option<u32>,
    /// How often it has waited for something: its voluntary context switches.
    pub waits: Option<u64>,
    /// For how long it has, in all, neither run nor waited for a CPU.
    pub asleep_millis: Option<u64>,
    /// Whether it runs or waits for a CPU right now.
    pub is_running: bool,
    /// Whether its process used a tenth of the pod's CPU time since the last reading. It is not recorded.
    #[serde(skip)]
    pub is_in_hot_process: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<Pool>,
}

/// Says that a thread's process is one of several that have the same name, parent and container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pool {
    pub processes: usize,
}
