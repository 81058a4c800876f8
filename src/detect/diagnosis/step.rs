//! A step is what a hot pod did between two observations in a row. Each sign is found from one step alone.

use super::listeners::UsedListeners;
use super::past::{PastTraffic, Rates};
use super::threads::{ThreadUse, standing_out};
use crate::model::inspection::{Activity, SHARE_OF_A_HOT_THREAD};
use crate::model::observation::{ConnectionState, Observation, SocketConnection, SocketTotals};
use crate::model::pod::Pod;
use crate::model::units::{MonoNanos, seconds};

pub(super) struct ObservedStep<'a> {
    pub pod: &'a Pod,
    /// The first observation of the hot period.
    pub first: &'a Observation,
    /// Neither has its threads.
    pub before: &'a Observation,
    pub after: &'a Observation,
    pub rates: Rates,
    /// Hottest first.
    pub threads: &'a [ThreadUse],
    pub thread_count: usize,
    pub past: &'a PastTraffic,
    pub used_listeners: &'a UsedListeners,
    /// Whether the pod began many requests, and answered none, in an earlier step of this hot period.
    pub was_swamped: bool,
}

impl ObservedStep<'_> {
    pub fn seconds(&self) -> f64 {
        seconds(self.after.at.since(self.before.at))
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

    /// Whether the tables of its sockets were read at both ends.
    pub fn has_sockets(&self) -> bool {
        self.before.connections.is_some() && self.after.connections.is_some()
    }

    /// Of the pod's CPU time.
    pub fn share_of_process(&self, process: u32) -> f64 {
        let is_its = |thread: &&ThreadUse| thread.details.as_ref().is_some_and(|it| it.process == process);
        self.threads.iter().filter(is_its).map(|thread| thread.share).sum()
    }

    /// The system calls that the inspector has counted. It counts only the hottest process, so the count describes the
    /// pod only if that process is itself hot.
    pub fn activity(&self) -> Option<&Activity> {
        let hottest = self.threads.first()?.details.as_ref()?.process;
        self.after.activity().filter(|_| self.share_of_process(hottest) >= SHARE_OF_A_HOT_THREAD)
    }

    /// When the inspector last saw the hot thread read, write or log, or 0.
    pub fn last_own_io(&self) -> MonoNanos {
        let ago = self.activity().and_then(|it| it.work_millis_ago.into_iter().chain(it.log_millis_ago).min());
        ago.map_or(MonoNanos::ORIGIN, |ago| self.after.millis_before(ago))
    }

    pub fn standing_out(&self) -> &[ThreadUse] {
        standing_out(self.threads)
    }

    /// The connections that both observations show, each in its earlier and its later state.
    pub fn lasting(&self) -> impl Iterator<Item = (&SocketConnection, &SocketConnection)> {
        self.after.connections.iter().flatten().filter_map(|now| Some((self.before.connection(now.id)?, now)))
    }

    /// The connections that the program held for the whole step, although their clients had left.
    pub fn abandoned(&self) -> impl Iterator<Item = &SocketConnection> {
        self.after.inbound().filter(|connection| self.is_abandoned(connection))
    }

    pub fn is_abandoned(&self, connection: &SocketConnection) -> bool {
        self.before.connection(connection.id).is_some_and(|then| then.state == ConnectionState::Abandoned)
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
