//! Writes Events and status behind the actions' backs: through bounded queues, with retries.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;

use super::{Cluster, Failure, events};
use crate::api::status::Reap;
use crate::feed::Feed;
use crate::k8s::status::Statuses;
use crate::k8s::watch::pause;
use crate::remediate::task::{News, Notice};

/// What can wait for the API server. Past that the newest are dropped; the log has them all.
const CAPACITY: usize = 512;

struct Queue {
    source: &'static str,
    waiting: RefCell<VecDeque<(Notice, Timestamp)>>,
    filled: Notify,
}

impl Queue {
    fn new(source: &'static str) -> Queue {
        Queue { source, waiting: RefCell::default(), filled: Notify::new() }
    }

    fn push(&self, notice: &Notice, at: Timestamp, feed: &Feed) {
        let mut waiting = self.waiting.borrow_mut();
        if waiting.len() < CAPACITY {
            waiting.push_back((notice.clone(), at));
            self.filled.notify_one();
        } else {
            feed.failed(self.source, "too many writes are waiting; some are dropped".into());
        }
    }

    /// Never returns. `write` must be safe to repeat.
    async fn drain(&self, feed: &Feed, write: impl AsyncFn(&Notice, Timestamp) -> Result<(), Failure>) {
        let mut failures = 0;
        loop {
            let next = self.waiting.borrow().front().cloned();
            let Some((notice, at)) = next else {
                self.filled.notified().await;
                continue;
            };
            match write(&notice, at).await {
                Ok(()) => {
                    failures = 0;
                    feed.healthy(self.source);
                }
                Err(failure) => {
                    feed.failed(self.source, failure.to_string());
                    // Unless it can never succeed, it goes to the back: one namespace must not block the rest.
                    if !matches!(failure.code, Some(400 | 404 | 413 | 422)) {
                        pause(failures, &failure).await;
                        failures += 1;
                        self.waiting.borrow_mut().push_back((notice, at));
                    }
                }
            }
            self.waiting.borrow_mut().pop_front();
        }
    }
}

pub struct Herald<'a> {
    cluster: &'a Cluster,
    feed: &'a Feed,
    events: Queue,
    reaps: Queue,
    pub(super) statuses: Statuses<'a>,
}

impl<'a> Herald<'a> {
    pub fn new(cluster: &'a Cluster, feed: &'a Feed) -> Herald<'a> {
        let (events, reaps) = (Queue::new("events"), Queue::new(Statuses::SOURCE));
        feed.healthy(events.source);
        feed.healthy(reaps.source);
        Herald { cluster, feed, events, reaps, statuses: Statuses::new(&cluster.api) }
    }

    pub fn announce(&self, notice: &Notice) {
        let shared = self.cluster.api.server_time().ok().and_then(|second| Timestamp::from_second(second).ok());
        let at = shared.unwrap_or_else(Timestamp::now);
        if !matches!(notice.news, News::Missed(_)) {
            self.events.push(notice, at, self.feed);
        }
        if matches!(notice.news, News::Reaped { .. }) {
            self.reaps.push(notice, at, self.feed);
        }
    }

    /// Never returns.
    pub async fn run(&self) {
        let count = async |notice: &Notice, at| {
            self.statuses.write(&notice.suspect.policy.id, Reap::new(notice, &self.cluster.node, at).as_ref()).await
        };
        tokio::join!(
            self.events.drain(self.feed, async |notice, at| events::write(self.cluster, notice, at).await),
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
