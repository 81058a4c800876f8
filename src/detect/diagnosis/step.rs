//! What a hot pod did between two observations. This is all that a sign looks at.

use super::connections::{FirstConnections, UsedListeners};
use super::past::{Past, Rates};
use super::threads::{ThreadUse, standing_out};
use crate::model::observation::{Connection, ConnectionState, Observation, SocketTotals};
use crate::model::pod::Pod;
use crate::model::units::{MonoNanos, seconds};

/// The kubelet makes a few more probes than their periods say, as when a container starts.
const EARLY_PROBES: f64 = 1.2;
/// A peer's heartbeats and TCP's options add this much to the payload that arrives in a step. A message is larger.
const STRAY_BYTES: i64 = 48;
/// More than the kubelet's request has.
pub(super) const PROBE_BYTES: i64 = 200;

pub(super) struct Step<'a> {
    pub pod: &'a Pod,
    /// Both have their tables of sockets, and neither has its threads.
    pub before: &'a Observation,
    pub after: &'a Observation,
    pub rates: Rates,
    /// Hottest first.
    pub threads: &'a [ThreadUse],
    pub thread_count: usize,
    pub past: &'a Past,
    pub used_listeners: &'a UsedListeners,
    pub at_heat_start: &'a FirstConnections,
    /// The time of the heat's first observation.
    pub hot_since: MonoNanos,
    /// Whether it began many requests, and answered none, in an earlier step of this heat.
    pub was_swamped: bool,
}

impl Step<'_> {
    pub fn seconds(&self) -> f64 {
        seconds(self.after.at.saturating_sub(self.before.at))
    }

    pub fn cpu_seconds(&self) -> f64 {
        seconds(self.after.used_nanos.saturating_sub(self.before.used_nanos))
    }

    pub fn written_segments(&self) -> u64 {
        self.after.written_segments().saturating_sub(self.before.written_segments())
    }

    /// How much the counters grew. Recordings of earlier releases do not have them.
    pub fn growth(&self) -> Option<SocketTotals> {
        Some(self.after.totals?.since(&self.before.totals?))
    }

    /// Whether no program in the pod wrote to the network.
    pub fn is_silent(&self) -> bool {
        self.written_segments() == 0 && self.growth().is_none_or(|growth| growth.sent_datagrams == 0)
    }

    /// How many of the connections that came in can be the kubelet's probes.
    pub fn probes(&self) -> i64 {
        let most = (self.pod.probes_per_second() * self.seconds()).ceil() as i64;
        self.growth().map_or(0, |growth| growth.arrivals.clamp(0, most))
    }

    /// Whether a thread that is silent and never waits may be doing just what it should: polling a device, or loading
    /// in a container that has not been Ready since it started.
    pub fn may_poll_or_load(&self) -> bool {
        let details = self.threads.first().and_then(|thread| thread.details.as_ref());
        let started = details.and_then(|details| self.pod.containers.get(details.container)?.started);
        self.pod.has_device || self.pod.unready_since.is_some_and(|since| started.is_none_or(|at| at >= since))
    }

    /// Whether it has had clients other than the kubelet.
    pub fn is_server(&self) -> bool {
        let age = self.after.age_millis.unwrap_or(0) as f64 / 1000.0;
        let probes = self.pod.probes_per_second() * age * EARLY_PROBES;
        let has_more_arrivals = self.after.totals.is_none_or(|totals| totals.arrivals as f64 > probes.ceil());
        let has_unix_clients =
            self.after.listeners.iter().any(|it| it.port.is_none() && self.used_listeners.contains(it.id));
        let has_lasting_clients = self.lasting().any(|(then, _)| then.state == ConnectionState::Open);
        !self.used_listeners.is_empty() && (has_more_arrivals || has_unix_clients || has_lasting_clients)
    }

    pub fn has_more_traffic(&self) -> bool {
        self.past.calm.is_some_and(|calm| self.rates.sends_more_than(&calm) || self.rates.receives_more_than(&calm))
    }

    pub fn standing_out(&self) -> &[ThreadUse] {
        standing_out(self.threads)
    }

    /// The connections that were there at both ends, each as it was and as it is.
    pub fn lasting(&self) -> impl Iterator<Item = (&Connection, &Connection)> {
        self.after.connections.iter().flatten().filter_map(|now| Some((self.before.connection(now.id)?, now)))
    }

    /// The connections that the program held for the whole step, although their clients had left.
    pub fn abandoned(&self) -> impl Iterator<Item = &Connection> {
        self.after.inbound().filter(|connection| self.is_abandoned(connection))
    }

    pub fn is_abandoned(&self, connection: &Connection) -> bool {
        self.before.connection(connection.id).is_some_and(|then| then.state == ConnectionState::Abandoned)
    }

    /// Whether a program read from a backlog, or more arrived than is left unread and than `allowed_bytes`.
    pub fn has_read(&self, allowed_bytes: i64) -> bool {
        let unread = |seen: &Observation| seen.connections.iter().flatten().map(|it| i64::from(it.unread)).sum::<i64>();
        let explained = (unread(self.after) - unread(self.before)).max(0).saturating_add(allowed_bytes);
        self.read_from_backlog()
            || self.growth().is_some_and(|it| it.received_payload > explained.saturating_add(STRAY_BYTES))
    }

    /// Whether a program read a part of what had piled up in a connection.
    pub fn read_from_backlog(&self) -> bool {
        self.lasting().any(|(then, now)| now.unread > 0 && now.unread < then.unread)
    }

    /// The requests that no program has begun to read, on listeners that have been in use.
    pub fn unread_requests(&self, seen: &Observation) -> usize {
        let is_used = |listener| self.used_listeners.contains(listener);
        let in_queues = seen.listeners.iter().filter(|listener| is_used(listener.id));
        let rows = || seen.inbound().filter(|connection| connection.unread > 0 && is_used(connection.listener));
        let queued = rows().filter(|connection| !connection.is_accepted()).count();
        queued.max(in_queues.map(|listener| listener.queue as usize).sum())
            + rows().filter(|it| it.is_accepted()).count()
    }
}
