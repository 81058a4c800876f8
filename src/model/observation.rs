//! What the diagnosis goes by: a pod's traffic, connections and threads at one moment. Recordings
//! store these types: add fields, with defaults, and never rename one.

use serde::{Deserialize, Serialize};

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
    /// Why nothing could be read, worded to follow "unknown, as".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    pub traffic: Traffic,
    /// Absent if the table of sockets was not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<Vec<Connection>>,
    /// Read only while the pod is hot.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<ThreadReading>,
}

/// The counters of a pod's network namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Traffic {
    pub sent_bytes: u64,
    pub received_bytes: u64,
    /// Absent where the source has only bytes, as Prometheus does.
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

/// A TCP socket that listens or is connected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Connection {
    /// Stands for its two addresses, which are not kept.
    pub id: u64,
    pub state: ConnectionState,
    /// Bytes that have arrived and that the program has not read.
    pub unread: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ConnectionState {
    /// A client has connected, and the program has not accepted the connection.
    Queued,
    /// The program has accepted it, and the client is still there.
    Open,
    /// The program has accepted it, and has not closed it although the client has (`CLOSE_WAIT`).
    Abandoned,
    /// It listens, or the pod is the client, or the pod has closed it.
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
    pub id_in_container: Option<u32>,
    /// How often it has waited for something: its voluntary context switches.
    pub waits: Option<u64>,
}
