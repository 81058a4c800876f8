//! What is remembered of a pod's sockets for longer than one step.

use std::collections::BTreeSet;

use crate::model::observation::{Connection, ConnectionState, Observation};
use crate::model::pod::Pod;

/// The listeners that are known to have accepted a connection. One that never has may belong to a program that is
/// still loading.
#[derive(Clone, Debug, Default)]
pub(super) struct UsedListeners(BTreeSet<u64>);

impl UsedListeners {
    pub fn update(&mut self, pod: &Pod, seen: &Observation) {
        let Some(connections) = &seen.connections else { return };
        let present = BTreeSet::from_iter(seen.listeners.iter().map(|listener| listener.id));
        self.0.retain(|id| *id == 0 || present.contains(id));
        self.0.extend(seen.listeners.iter().filter(|listener| listener.has_accepted).map(|listener| listener.id));
        self.0.extend(connections.iter().filter(|it| it.is_accepted()).map(|connection| connection.listener));
        // The count of arrivals is the pod's, so it applies only if there is one port, and it is not that of a
        // restarted program.
        let ports = Vec::from_iter(seen.listeners.iter().filter(|listener| listener.port.is_some()));
        if let ([only], Some(totals), false) = (&ports[..], seen.totals, pod.has_restarted()) {
            self.0.extend((totals.arrivals > i64::from(only.queue)).then_some(only.id));
        }
    }

    pub fn contains(&self, listener: u64) -> bool {
        self.0.contains(&listener)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The pod's inbound connections as they were when it turned hot. If a request made it hot, that came on one of them.
#[derive(Clone, Debug, Default)]
pub(super) struct FirstConnections {
    /// Those whose clients were still there.
    pub with_client: BTreeSet<u64>,
    /// Those whose clients had left, at some unknown time before.
    pub abandoned: BTreeSet<u64>,
    /// How many of `with_client` have since been reset, and not closed.
    pub reset: usize,
    /// The counts of dead sockets and of TCP sockets then.
    pub dead_sockets: i64,
    pub sockets: u32,
}

impl FirstConnections {
    /// `early` is from a moment before `first`, if the pod's sockets were read as its use jumped.
    pub fn new(early: Option<&Observation>, first: &Observation) -> FirstConnections {
        let earliest = early.unwrap_or(first);
        let is_abandoned = |connection: &&Connection| connection.state == ConnectionState::Abandoned;
        let abandoned = BTreeSet::from_iter(earliest.inbound().filter(is_abandoned).map(|connection| connection.id));
        let ids = earliest.inbound().chain(first.inbound()).map(|connection| connection.id);
        let mut connections = FirstConnections {
            with_client: ids.filter(|id| !abandoned.contains(id)).collect(),
            abandoned,
            reset: 0,
            dead_sockets: earliest.dead_sockets(),
            sockets: [earliest, first]
                .iter()
                .filter_map(|seen| seen.traffic.tcp)
                .map(|tcp| tcp.sockets)
                .max()
                .unwrap_or(0),
        };
        connections.update(earliest, first);
        connections
    }

    /// A connection that is reset leaves the table, as one that is closed does. But it then counts as a dead socket.
    pub fn update(&mut self, before: &Observation, after: &Observation) {
        let was_there = before.inbound().filter(|connection| self.with_client.contains(&connection.id));
        let gone = was_there.filter(|connection| after.connection(connection.id).is_none()).count();
        let more_than = |then: i64| usize::try_from(after.dead_sockets().saturating_sub(then)).unwrap_or(0);
        // An idle connection to a database can be reset too.
        let lost_outbound =
            before.outbound().filter(|it| !it.is_within_pod && after.connection(it.id).is_none()).count();
        let newly_dead = more_than(before.dead_sockets()).saturating_sub(lost_outbound);
        self.reset = (self.reset + gone.min(newly_dead)).min(more_than(self.dead_sockets));
    }
}
