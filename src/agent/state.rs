//! The state that the agent's parts share. The HTTP server gets copies of it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Notify, mpsc};

use super::sampler::Sampler;
use super::warnings::log_and_forward;
use crate::clock;
use crate::detect::detector::max_gap;
use crate::feed::Feed;
use crate::model::decision::{Decision, Outcome};
use crate::remediate::HotMarker;
use crate::remediate::RemediationQueue;
use crate::replay::{MAX_DURATION, Recorder};
use crate::telemetry::{AgentInfo, AgentView, CurrentState, DecisionHistory, Health, Held, logs};

/// Longer than this, and a scrape goes without the sampler's figures.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct AgentState {
    pub info: AgentInfo,
    pub feed: Rc<Feed>,
    pub(super) sampler: Sampler,
    pub(super) queue: Rc<RefCell<RemediationQueue>>,
    /// Notified when the queue gets work from outside its own loop.
    pub(super) queue_changed: Rc<Notify>,
    history: RefCell<Rc<DecisionHistory>>,
}

impl AgentState {
    /// Changes from the feed's `sources` go to the sampler. Changes to pods in a swap also go to the queue.
    pub(super) fn new(info: AgentInfo, sampler: Sampler, sources: &[&'static str]) -> AgentState {
        let queue = Rc::new(RefCell::new(RemediationQueue::new(info.dry_run, info.interval)));
        let queue_changed = Rc::new(Notify::new());
        let (to_sampler, to_queue, changed) = (log_and_forward(sampler.clone()), queue.clone(), queue_changed.clone());
        let deliver = move |change| {
            let swapped = &mut to_queue.borrow_mut().swapped;
            swapped.apply(&change);
            if !swapped.is_empty() {
                changed.notify_one();
            }
            to_sampler(change);
        };
        AgentState {
            info,
            feed: Rc::new(Feed::new(sources, deliver)),
            sampler,
            queue,
            queue_changed,
            history: RefCell::default(),
        }
    }

    pub(super) fn log_and_count(&self, decision: &Decision) {
        if matches!(decision.outcome, Outcome::StillHeld(_)) {
            return;
        }
        logs::decision(decision);
        Rc::make_mut(&mut self.history.borrow_mut()).add(decision, &self.info.node, clock::now());
    }

    pub(super) fn adopt(&self, marker: HotMarker) {
        self.queue.borrow_mut().adopt(marker, clock::now());
        self.queue_changed.notify_one();
    }

    fn since_last_sample(&self) -> Duration {
        clock::mono().saturating_sub(self.sampler.last_sample())
    }

    fn stalled_for(&self) -> Option<Duration> {
        Some(self.since_last_sample()).filter(|age| *age >= max_gap(self.info.interval) + Duration::from_secs(2))
    }
}

impl AgentView for AgentState {
    const LONGEST_RECORDING: Duration = MAX_DURATION;

    fn health(&self) -> Health {
        Health {
            stalled_for: self.stalled_for(),
            waiting_for: self.feed.sources.waiting_for(),
            revision: (self.sampler.last_sample(), self.history.borrow().decisions),
        }
    }

    async fn current(&self) -> CurrentState {
        let snapshot = match self.stalled_for() {
            None => tokio::time::timeout(SNAPSHOT_TIMEOUT, self.sampler.snapshot()).await.ok().flatten(),
            Some(_) => None,
        };
        let mut shared = self.history.borrow_mut();
        let history = Rc::make_mut(&mut shared);
        history.recent.expire(clock::now());
        history.recent_restarts.expire(clock::now());
        if let Some(snapshot) = &snapshot {
            history.set_policies(&snapshot.report, clock::now());
        }
        let queue = self.queue.borrow();
        CurrentState {
            info: self.info.clone(),
            snapshot,
            paused: self.feed.paused.get(),
            since_last_sample: self.since_last_sample(),
            held: queue.holds().map(|(candidate, hold)| (candidate.key(), Held::new(candidate, hold))).collect(),
            history: shared.clone(),
            sources: self.feed.sources.all(),
        }
    }

    async fn record(&self, duration: Duration, namespace: Option<String>) -> Option<mpsc::Receiver<Bytes>> {
        let (recorder, chunks) = Recorder::new(duration, namespace);
        self.sampler.add_recorder(recorder).await.then_some(chunks)
    }
}
