//! Follows each of a pod's connections from one observation to the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::observation::{Connection, ConnectionState, Observation};
use crate::model::units::SECOND;

/// More unfinished requests than this are a burst that takes long, not a request that hangs.
pub(super) const MAX_UNFINISHED: usize = 4;
/// A calm pod's table with more rows is not remembered.
const MAX_CALM_CONNECTIONS: usize = 256;
/// Sockets that were reset and have left the table. Any more count as closed.
const MAX_RESET_SOCKETS: u32 = 256;
/// A table that was read this shortly before a heat may already have the request that began it.
const JUST_BEFORE: u64 = 5 * SECOND;
/// In a table older than this, a socket may have been replaced by one that then leaked.
pub(super) const MAX_TRUSTED_AGE: u64 = 480 * SECOND;

/// Times are those of observations.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FollowedConnection {
    pub latest: Connection,
    pub first_seen: u64,
    /// Since when it has held a request of which the program has read nothing.
    pub waiting_since: Option<u64>,
    pub abandoned_since: Option<u64>,
    /// Whether it was already abandoned while the pod was calm.
    pub leaked: bool,
    /// The least number of the pod's other sockets while this one was in the table.
    other_sockets: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Connections {
    by_id: BTreeMap<u64, FollowedConnection>,
    /// Whether the last calm observation had as many sockets as `calm_table`, so that leaked sockets are known.
    #[serde(rename = "seenCalm")]
    pub calm_table_is_current: bool,
    #[serde(default)]
    calm_table: Option<CalmTable>,
    /// The last observation at which the program had taken up a request that had been waiting.
    pub last_taken_up: Option<u64>,
    /// The last one at which it had closed a connection that had been abandoned for a while.
    pub last_released: Option<u64>,
    last_read: u64,
}

/// The table as it was last read while the pod was calm.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CalmTable {
    at: u64,
    sockets: Option<u32>,
    ids: Vec<u64>,
}

impl Connections {
    pub fn iter(&self) -> impl Iterator<Item = &FollowedConnection> {
        self.by_id.values()
    }

    /// Whether a connection that was already abandoned at `hot_since` may have leaked while the pod was calm. The kernel
    /// does not say when a client left, so only `calm_table` can show that it did not.
    pub fn may_have_leaked_before(&self, hot_since: u64) -> bool {
        let abandoned_at = |followed: &FollowedConnection| followed.abandoned_since.filter(|at| *at <= hot_since);
        let Some(last_abandoned) = self.iter().filter_map(abandoned_at).max() else { return false };
        let Some(table) = self.calm_table.as_ref().filter(|_| self.calm_table_is_current) else { return true };
        let age = last_abandoned.saturating_sub(table.at);
        if age <= JUST_BEFORE {
            return false;
        }
        let still_there = || table.ids.iter().filter_map(|id| self.by_id.get(id));
        let is_trusted = age <= MAX_TRUSTED_AGE || still_there().count() == table.ids.len();
        let was_in_calm_table = still_there().any(|followed| abandoned_at(followed).is_some());
        !is_trusted || was_in_calm_table
    }

    /// Gives the number of sockets in use that were there the last time too, if the table was read.
    pub fn update(&mut self, observation: &Observation) -> Option<u32> {
        let lasting = observation.connections.as_ref().map(|table| self.follow(table, observation));
        if !observation.hot || lasting.is_none() {
            self.by_id.retain(|_, followed| followed.abandoned_since.is_some());
        }
        if !observation.hot {
            self.remember_calm(observation);
            self.by_id.values_mut().for_each(|followed| followed.leaked = true);
        }
        lasting
    }

    fn remember_calm(&mut self, observation: &Observation) {
        let sockets = observation.traffic.tcp.map(|tcp| tcp.sockets);
        if let Some(table) = &observation.connections {
            let remembered =
                || CalmTable { at: observation.at, sockets, ids: table.iter().map(|row| row.id).collect() };
            self.calm_table = (table.len() <= MAX_CALM_CONNECTIONS).then(remembered);
        }
        self.calm_table_is_current = self.calm_table.as_ref().is_some_and(|table| table.sockets == sockets);
    }

    fn follow(&mut self, table: &[Connection], observation: &Observation) -> u32 {
        let (at, other_sockets) = (observation.at, observation.traffic.tcp.map_or(0, |tcp| tcp.other_sockets));
        let (mut before, mut lasting) = (std::mem::take(&mut self.by_id), 0);
        for connection in table {
            let known = before.remove(&connection.id);
            let is_in_use = matches!(connection.state, ConnectionState::Open | ConnectionState::Other);
            lasting += u32::from(known.is_some() && is_in_use);
            let mut followed = known.unwrap_or_else(|| FollowedConnection::new(*connection, at));
            if followed.advance(*connection, at) {
                self.last_taken_up = Some(at);
            }
            followed.other_sockets = followed.other_sockets.min(other_sockets);
            self.by_id.insert(connection.id, followed);
        }
        let mut reset = 0;
        for (id, gone) in before {
            let long_abandoned = gone.abandoned_since.is_some_and(|since| since < self.last_read);
            // A keepalive probe to a client that has left resets the socket. It then leaves the
            // table, and counts among the other sockets for as long as the program holds it.
            if long_abandoned && reset < MAX_RESET_SOCKETS && other_sockets > gone.other_sockets.saturating_add(reset) {
                reset += 1;
                self.by_id.insert(id, gone);
            } else if long_abandoned {
                self.last_released = Some(at);
            } else if gone.waiting_since.is_some() {
                self.last_taken_up = Some(at);
            }
        }
        self.last_read = at;
        lasting
    }
}

impl FollowedConnection {
    fn new(latest: Connection, first_seen: u64) -> FollowedConnection {
        let (waiting_since, abandoned_since) = (None, None);
        FollowedConnection {
            latest,
            first_seen,
            waiting_since,
            abandoned_since,
            leaked: false,
            other_sockets: u32::MAX,
        }
    }

    /// Says whether the program has accepted it, or read from it, after it had been waiting.
    fn advance(&mut self, now: Connection, at: u64) -> bool {
        let then = std::mem::replace(&mut self.latest, now);
        let accepted = then.state == ConnectionState::Queued && now.state != ConnectionState::Queued;
        let taken_up = self.waiting_since.is_some() && (accepted || now.unread < then.unread);
        let waiting = now.state != ConnectionState::Other && now.unread > 0;
        self.waiting_since = waiting.then(|| self.waiting_since.filter(|_| !taken_up).unwrap_or(at));
        self.abandoned_since = (now.state == ConnectionState::Abandoned).then(|| self.abandoned_since.unwrap_or(at));
        taken_up
    }
}
