//! What is remembered of a pod's observations: a few minutes of calm, and the present heat.

use serde::{Deserialize, Serialize};

use super::connections::Connections;
use super::threads::{ThreadUse, Threads};
use crate::model::observation::{Observation, Traffic};
use crate::model::units::SECOND;

/// Past this many, points are thinned out, the old ones most.
const MAX_POINTS: usize = 48;
const CALM_KEPT_FOR: u64 = 90 * SECOND;

/// The running totals at one observation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Point {
    pub at: u64,
    pub used_nanos: u64,
    pub hot: bool,
    pub traffic: Traffic,
    /// The sockets in use that were there at the observation before, too. Queued and abandoned ones do not count.
    pub lasting_sockets: Option<u32>,
    /// The hottest threads since the point before.
    pub threads: Vec<ThreadUse>,
}

/// A recording begins with each pod's history, so that a replay knows the past that the agent knew.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub(super) points: Vec<Point>,
    pub(super) connections: Connections,
    pub(super) threads: Threads,
    /// The first hot observation since the last calm or failed one.
    pub(super) hot_since: Option<u64>,
    /// The first observation that showed the present number of written segments.
    pub(super) silent_since: u64,
    /// Why the latest observation failed.
    pub(super) failure: Option<String>,
    /// Whether an earlier past was dropped because a counter fell.
    pub(super) was_reset: bool,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.points.is_empty() && self.failure.is_none()
    }

    /// Whether the latest observation could be made, if one was tried.
    pub fn is_readable(&self) -> Option<bool> {
        (!self.is_empty()).then_some(self.failure.is_none())
    }

    /// The time from the first observation of the present heat to the latest.
    pub(super) fn observed_hot_for(&self) -> u64 {
        self.points.last().zip(self.hot_since).map_or(0, |(last, since)| last.at.saturating_sub(since))
    }

    pub fn push(&mut self, observation: &Observation) {
        self.failure.clone_from(&observation.failure);
        if self.failure.is_some() {
            (self.hot_since, self.threads) = (None, Threads::default());
            return;
        }
        if self.points.last().is_some_and(|last| !follows(observation, last)) {
            *self = History { was_reset: true, ..History::default() };
        }
        let Observation { at, used_nanos, hot, traffic, .. } = *observation;
        if self.points.last().is_none_or(|last| written(&last.traffic) != written(&traffic)) {
            self.silent_since = at;
        }
        self.hot_since = hot.then(|| self.hot_since.unwrap_or(at));
        let lasting_sockets = self.connections.update(observation);
        let threads = self.threads.update(&observation.threads);
        self.points.push(Point { at, used_nanos, hot, traffic, lasting_sockets, threads });
        if !hot {
            self.forget_old_calm();
        }
        if self.points.len() > MAX_POINTS {
            self.thin_out(at);
        }
    }

    fn forget_old_calm(&mut self) {
        let mut calm = 0;
        let enough = self.points.windows(2).rposition(|pair| {
            calm +=
                if pair[0].hot || pair[1].hot { 0 } else { pair[1].at.saturating_sub(pair[0].at).min(CALM_KEPT_FOR) };
            calm >= CALM_KEPT_FOR
        });
        self.points.drain(..enough.unwrap_or(0));
    }

    /// Drops the point that leaves the smallest gap for its age. The edges of a heat stay.
    fn thin_out(&mut self, now: u64) {
        let points = &self.points;
        let inner = (1..points.len() - 1).filter(|index| {
            points[index - 1..=index + 1].iter().all(|point| point.hot) && Some(points[*index].at) != self.hot_since
        });
        let gap = |index: &usize| {
            let (before, after) = (points[index - 1].at, points[index + 1].at);
            after.saturating_sub(before) as f64 / now.saturating_sub(before) as f64
        };
        let index = inner.min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(0);
        let dropped = self.points.remove(index);
        if index > 0 {
            let next = &mut self.points[index];
            next.threads = ThreadUse::hottest(dropped.threads.iter().chain(&next.threads));
        }
    }
}

pub(super) fn written(traffic: &Traffic) -> Option<u64> {
    traffic.tcp.map(|tcp| tcp.written_segments)
}

fn follows(next: &Observation, last: &Point) -> bool {
    next.at > last.at
        && next.used_nanos >= last.used_nanos
        && next.traffic.sent_bytes >= last.traffic.sent_bytes
        && next.traffic.received_bytes >= last.traffic.received_bytes
        && written(&next.traffic) >= written(&last.traffic)
}
