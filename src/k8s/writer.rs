//! Writes Events and status in the background, so that no reap waits for them. The queues are bounded, and failures are retried.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;

use super::cluster::KubeCluster;
use super::events;
use super::failure::Failure;
use super::retry::Backoff;
use super::status::Statuses;
use crate::feed::Feed;
use crate::model::decision::Decision;
use crate::model::policy::PolicyId;

/// What can wait for the API server. Past that the newest are dropped; the log has them all.
const CAPACITY: usize = 512;

struct Queue {
    source: &'static str,
    waiting: RefCell<VecDeque<(Decision, Timestamp)>>,
    filled: Notify,
}

impl Queue {
    fn new(source: &'static str) -> Queue {
        Queue { source, waiting: RefCell::default(), filled: Notify::new() }
    }

    fn push(&self, decision: &Decision, at: Timestamp, feed: &Feed) {
        let mut waiting = self.waiting.borrow_mut();
        if waiting.len() < CAPACITY {
            waiting.push_back((decision.clone(), at));
            self.filled.notify_one();
        } else {
            feed.failed(self.source, "too many writes are waiting; some are dropped".into());
        }
    }

    /// Never returns. `write` must be safe to repeat.
    async fn drain(&self, feed: &Feed, write: impl AsyncFn(&Decision, Timestamp) -> Result<(), Failure>) {
        let mut backoff = Backoff::default();
        loop {
            let next = self.waiting.borrow().front().cloned();
            let Some((decision, at)) = next else {
                self.filled.notified().await;
                continue;
            };
            match write(&decision, at).await {
                Ok(()) => {
                    backoff.reset();
                    feed.healthy(self.source);
                }
                Err(failure) => {
                    feed.failed(self.source, failure.to_string());
                    // Unless it can never succeed, it goes to the back: one namespace must not block the rest.
                    if !matches!(failure.code, Some(400 | 404 | 413 | 422)) {
                        backoff.wait(&failure).await;
                        self.waiting.borrow_mut().push_back((decision, at));
                    }
                }
            }
            self.waiting.borrow_mut().pop_front();
        }
    }
}

pub struct DecisionWriter<'a> {
    cluster: &'a KubeCluster,
    feed: &'a Feed,
    events: Queue,
    reaps: Queue,
    pub(super) statuses: Statuses<'a>,
}

impl<'a> DecisionWriter<'a> {
    pub fn new(cluster: &'a KubeCluster, feed: &'a Feed, dry_run: bool) -> DecisionWriter<'a> {
        let (events, reaps) = (Queue::new("events"), Queue::new(Statuses::SOURCE));
        feed.healthy(events.source);
        feed.healthy(reaps.source);
        DecisionWriter {
            cluster,
            feed,
            events,
            reaps,
            statuses: Statuses::new(&cluster.connection, &cluster.node, dry_run),
        }
    }

    pub fn announce(&self, decision: &Decision) {
        let shared = self.cluster.connection.server_time().ok().and_then(|now| Timestamp::from_second(now.0).ok());
        let at = shared.unwrap_or_else(Timestamp::now);
        if decision.event().is_some() {
            self.events.push(decision, at, self.feed);
        }
        if decision.is_reap() {
            self.reaps.push(decision, at, self.feed);
        }
    }

    /// Takes the policies that the detector refuses, and why.
    pub fn set_crowded_out(&self, policies: HashMap<PolicyId, String>) {
        self.statuses.update_timers(|timers| timers.set_crowded_out(policies));
    }

    /// Never returns.
    pub async fn run(&self) {
        let count = async |decision: &Decision, at| {
            self.statuses
                .write(&decision.candidate.policy.id, decision.status_entry(&self.cluster.node, at).as_ref())
                .await
        };
        tokio::join!(
            self.events.drain(self.feed, async |decision, at| events::write(self.cluster, decision, at).await),
            self.reaps.drain(self.feed, count),
            self.statuses.catch_up(self.feed),
        );
    }

    pub async fn flushed(&self) {
        while [&self.events, &self.reaps].iter().any(|queue| !queue.waiting.borrow().is_empty()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}
