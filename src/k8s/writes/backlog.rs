//! Decisions that are waiting to be written. Each namespace has a queue of its own, so that writes which are slow or
//! refused in one delay no other.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::feed::Sources;
use crate::k8s::requests::retry::Backoff;
use crate::model::decision::Decision;
use crate::remediate::ApiError;

/// What can wait, in one namespace and in all. Past that the newest holds are dropped; the log has them all.
const MAX_IN_NAMESPACE: usize = 256;
const MAX_IN_ALL: usize = 1024;
/// With this many waiting in a namespace, a pod that several policies hold for one reason is written only once.
const CROWDED: usize = 32;
const NAMESPACES_AT_ONCE: usize = 8;
/// Between two holds of one namespace.
const PACE: Duration = Duration::from_millis(100);
/// An Event would have expired by then.
const GIVE_UP_AFTER: Duration = Duration::from_secs(3600);

pub struct Pending {
    pub decision: Decision,
    pub at: Timestamp,
    /// Whether it has been put off once already.
    pub was_put_off: bool,
    not_before: Instant,
    has_failed: bool,
}

pub enum Written {
    Done,
    /// It should be written after this long.
    PutOff(Duration),
}

struct Queue {
    waiting: VecDeque<Pending>,
    is_busy: bool,
    last_write: Instant,
    /// Writes that have failed wait for this. New ones do not.
    next_retry: Instant,
    backoff: Backoff,
}

pub struct Backlog {
    /// Its name in the log and in `cpu_reaper_source_up`.
    pub source: &'static str,
    queues: RefCell<BTreeMap<String, Queue>>,
    changed: Notify,
    is_flushing: Cell<bool>,
}

impl Queue {
    /// The write to send next, and when. Reaps go before holds, and new writes before retries.
    fn next(&self, is_flushing: bool) -> Option<(usize, Instant)> {
        let now = Instant::now();
        let due = |pending: &Pending| match pending {
            Pending { has_failed: true, .. } => self.next_retry,
            _ if is_flushing || pending.decision.is_reap() => now,
            _ => pending.not_before.max(self.last_write + PACE),
        };
        let waiting = self.waiting.iter().enumerate().filter(|_| !self.is_busy);
        let first =
            waiting.min_by_key(|(_, pending)| (due(pending).max(now), pending.has_failed, !pending.decision.is_reap()));
        first.map(|(index, pending)| (index, due(pending)))
    }
}

impl Backlog {
    pub fn new(source: &'static str) -> Backlog {
        Backlog { source, queues: RefCell::default(), changed: Notify::new(), is_flushing: Cell::new(false) }
    }

    pub fn push(&self, decision: &Decision, at: Timestamp, sources: &Sources) {
        let (queues, now) = (&mut *self.queues.borrow_mut(), Instant::now());
        let queue = queues.entry(decision.candidate.pod.namespace.clone()).or_insert_with(|| Queue {
            waiting: VecDeque::new(),
            is_busy: false,
            last_write: now.checked_sub(PACE).unwrap_or(now),
            next_retry: now,
            backoff: Backoff::default(),
        });
        if queue.waiting.len() >= CROWDED && queue.waiting.iter().any(|other| other.decision.is_same_hold(decision)) {
            return;
        }
        let decision = decision.clone();
        queue.waiting.push_back(Pending { decision, at, was_put_off: false, not_before: now, has_failed: false });
        let in_all: usize = queues.values().map(|queue| queue.waiting.len()).sum();
        let longest = queues.values_mut().map(|queue| &mut queue.waiting).max_by_key(|waiting| waiting.len());
        if let Some(waiting) = longest.filter(|waiting| waiting.len() > MAX_IN_NAMESPACE || in_all > MAX_IN_ALL) {
            let newest_hold = waiting.iter().rposition(|pending| !pending.decision.is_reap());
            waiting.remove(newest_hold.unwrap_or(waiting.len() - 1));
            sources.failed(self.source, "too many writes are waiting; some are dropped".into());
        }
        self.changed.notify_one();
    }

    /// Takes a write that is due, from the namespace that has waited longest. Otherwise gives the time of the next.
    fn take(&self) -> Result<Pending, Option<Instant>> {
        let (queues, now) = (&mut *self.queues.borrow_mut(), Instant::now());
        queues.retain(|_, queue| queue.is_busy || !queue.waiting.is_empty());
        let next = queues.values_mut().filter_map(|queue| Some((queue.next(self.is_flushing.get())?, queue)));
        let ((index, due), queue) =
            next.min_by_key(|((_, due), queue)| ((*due).max(now), queue.last_write)).ok_or(None)?;
        if due > Instant::now() {
            return Err(Some(due));
        }
        queue.is_busy = true;
        queue.waiting.remove(index).ok_or(None)
    }

    fn finish(&self, mut pending: Pending, result: Result<Written, ApiError>, sources: &Sources) {
        let (queues, now) = (&mut *self.queues.borrow_mut(), Instant::now());
        let Some(queue) = queues.get_mut(&pending.decision.candidate.pod.namespace) else { return };
        (queue.is_busy, queue.last_write) = (false, now);
        match result {
            Ok(Written::Done) => {
                if pending.has_failed {
                    (queue.backoff, queue.next_retry) = (Backoff::default(), now);
                }
                sources.healthy(self.source);
            }
            Ok(Written::PutOff(wait)) => {
                (pending.was_put_off, pending.has_failed, pending.not_before) = (true, false, now + wait);
                queue.waiting.push_back(pending);
            }
            Err(failure) => {
                sources.failed(self.source, failure.to_string());
                queue.next_retry = now + queue.backoff.next_wait(&failure);
                let can_succeed = !matches!(failure.code, Some(400 | 404 | 413 | 422));
                if can_succeed && now < pending.not_before + GIVE_UP_AFTER {
                    pending.has_failed = true;
                    queue.waiting.push_back(pending);
                }
            }
        }
    }

    /// Never returns. `write` must be safe to repeat.
    pub async fn drain(&self, sources: &Sources, write: impl AsyncFn(&mut Pending) -> Result<Written, ApiError>) {
        let (mut writes, write) = (FuturesUnordered::new(), &write);
        loop {
            let next = if writes.len() < NAMESPACES_AT_ONCE { self.take() } else { Err(None) };
            match next {
                Ok(mut pending) => writes.push(async move {
                    let result = write(&mut pending).await;
                    (pending, result)
                }),
                Err(due) => tokio::select! {
                    Some((pending, result)) = writes.next() => self.finish(pending, result, sources),
                    () = self.changed.notified() => {}
                    () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                },
            }
        }
    }

    /// From now on nothing is put off.
    pub fn flush(&self) {
        self.is_flushing.set(true);
        self.changed.notify_one();
    }

    /// Whether every write has been sent, apart from those that have failed if `ignoring_failed`.
    pub fn is_empty(&self, ignoring_failed: bool) -> bool {
        let is_done = |queue: &Queue| queue.waiting.iter().all(|pending| ignoring_failed && pending.has_failed);
        self.queues.borrow().values().all(|queue| !queue.is_busy && is_done(queue))
    }
}
