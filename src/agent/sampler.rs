//! The sample loop. One thread owns the detector and the counter files, and takes messages between samples.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{oneshot, watch};

use super::observer::Observer;
use crate::cgroup::{Attention, Finder, Hierarchy, PodCgroups};
use crate::clock;
use crate::detect::detector::{Detector, PodEntry, max_gap};
use crate::detect::report::{NodeReport, PodReport};
use crate::model::candidate::Candidate;
use crate::model::change::Change;
use crate::model::policy::PolicyId;
use crate::model::reading::Sample;
use crate::model::units::{MonoNanos, nanos};
use crate::replay::Recorder;
use crate::telemetry::{LoopStats, Snapshot};

/// Recordings that one agent serves at once.
const MAX_RECORDERS: usize = 4;

enum Message {
    Change(Change),
    Snapshot(oneshot::Sender<Snapshot>),
    Record(Recorder, oneshot::Sender<()>),
}

#[derive(Debug, Default)]
pub struct Candidates {
    /// When the sample behind them began.
    pub at: Duration,
    pub candidates: Vec<Candidate>,
}

/// The thread ends when the last of these is dropped.
#[derive(Clone)]
pub struct Sampler {
    mailbox: mpsc::Sender<Message>,
    last_sample: Arc<AtomicU64>,
    pub(super) candidates: watch::Receiver<Candidates>,
    /// The policies that would pass a limit on this node, with the cause.
    pub(super) refused: watch::Receiver<BTreeMap<PolicyId, String>>,
    alive: watch::Receiver<()>,
}

impl Sampler {
    pub(super) fn spawn(tree: Hierarchy, observer: Observer, interval: Duration, node: String) -> Result<Sampler> {
        let (mailbox, inbox) = mpsc::channel();
        let (publish, candidates) = watch::channel(Candidates::default());
        let (publish_refused, refused) = watch::channel(BTreeMap::new());
        let (living, alive) = watch::channel(());
        let last_sample = Arc::new(AtomicU64::new(nanos(clock::mono())));
        let mut sample_loop = SampleLoop {
            tree,
            interval,
            node,
            detector: Detector::default(),
            finder: Finder::default(),
            observer,
            scratch: Sample::default(),
            stats: LoopStats::default(),
            recorders: Vec::new(),
            publish,
            publish_refused,
            last_sample: last_sample.clone(),
        };
        let thread = std::thread::Builder::new().name("sampler".into());
        let body = move || {
            let _living = living;
            sample_loop.run(&inbox);
        };
        thread.spawn(body).context("cannot start the sampler's thread")?;
        Ok(Sampler { mailbox, last_sample, candidates, refused, alive })
    }

    pub(super) fn apply(&self, change: Change) {
        // If the thread is gone, `died` ends the agent.
        let _ = self.mailbox.send(Message::Change(change));
    }

    pub(super) async fn died(&self) {
        let _ = self.alive.clone().changed().await;
    }

    /// When the last sample ended, on the monotonic clock.
    pub(super) fn last_sample(&self) -> Duration {
        Duration::from_nanos(self.last_sample.load(Ordering::Relaxed))
    }

    pub(super) async fn snapshot(&self) -> Option<Snapshot> {
        let (reply, snapshot) = oneshot::channel();
        self.mailbox.send(Message::Snapshot(reply)).ok()?;
        snapshot.await.ok()
    }

    /// False if too many recordings are running.
    pub(super) async fn add_recorder(&self, recorder: Recorder) -> bool {
        let (reply, accepted) = oneshot::channel();
        self.mailbox.send(Message::Record(recorder, reply)).is_ok() && accepted.await.is_ok()
    }
}

struct SampleLoop {
    tree: Hierarchy,
    interval: Duration,
    node: String,
    detector: Detector<PodCgroups>,
    finder: Finder,
    observer: Observer,
    scratch: Sample,
    stats: LoopStats,
    recorders: Vec<Recorder>,
    publish: watch::Sender<Candidates>,
    publish_refused: watch::Sender<BTreeMap<PolicyId, String>>,
    last_sample: Arc<AtomicU64>,
}

impl SampleLoop {
    fn run(&mut self, inbox: &mpsc::Receiver<Message>) {
        let mut due = clock::mono() + self.interval.min(Duration::from_millis(100));
        // Handling a message this close to a sample could delay the sample, so the message waits until afterwards.
        let quiet_time = (self.interval / 10).min(Duration::from_millis(50));
        loop {
            let mut taken = None;
            while let Some(left) = due.checked_sub(clock::mono()) {
                match inbox.recv_timeout(left) {
                    Ok(message) if clock::mono() + quiet_time < due => self.take(message),
                    Ok(message) => {
                        taken = Some(message);
                        std::thread::sleep(due.saturating_sub(clock::mono()));
                    }
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
            self.sample(due);
            taken.into_iter().for_each(|message| self.take(message));
            // After a delay, skip samples rather than take one that is too short to mean anything.
            due += self.interval;
            while due < clock::mono() + self.interval / 2 {
                due += self.interval;
                self.stats.skipped += 1;
            }
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Change(change) => {
                let now = clock::now();
                self.recorders.iter_mut().for_each(|recorder| recorder.change(&change, now));
                if let Change::PodGone(uid) = &change {
                    self.observer.forget(uid);
                }
                let arrived = if let Change::Pod(pod, _) = &change { Some(pod.clone()) } else { None };
                self.detector.apply(change, now);
                if let Some((cgroups, pod)) = arrived.and_then(|pod| Some((self.detector.cgroups(&pod.uid)?, pod))) {
                    cgroups.follow(&pod);
                }
            }
            Message::Snapshot(reply) => {
                if !reply.is_closed() {
                    let _ = reply.send(self.snapshot());
                }
            }
            Message::Record(mut recorder, accepted) => {
                let pods = self.detector.entries.iter().map(|entry| &entry.tracker);
                if self.recorders.len() < MAX_RECORDERS
                    && recorder.begin(&self.node, self.interval, self.detector.node.clone(), pods, clock::now())
                {
                    self.recorders.push(recorder);
                    let _ = accepted.send(());
                }
            }
        }
    }

    /// Matches selectors once for all the changes since the last call.
    fn select(&mut self) {
        self.detector.select();
        if *self.publish_refused.borrow() == self.detector.refused {
            return;
        }
        let before = self.publish_refused.send_replace(self.detector.refused.clone());
        for (id, cause) in self.detector.refused.iter().filter(|(id, _)| !before.contains_key(id)) {
            tracing::warn!(namespace = id.namespace, policy = id.name, cause, "invalid policy; it does nothing");
        }
    }

    fn sample(&mut self, due: Duration) {
        let began = clock::mono();
        self.select();
        self.take_observations();
        let (gap, interval) = (nanos(max_gap(self.interval)), nanos(self.interval));
        let (mut candidates, mut searching) = (Vec::new(), Vec::new());
        let (recording, is_round) = (!self.recorders.is_empty(), self.observer.take_round_if_due());
        let mut read = |PodEntry { tracker, cgroups }: &mut PodEntry<PodCgroups>| {
            // Each pod has its own time, so that being preempted mid-loop skews no rate.
            self.scratch.at = sample_time();
            let attention = match tracker.spacing.span() {
                _ if tracker.is_hot() => Attention::Hot,
                _ if recording => Attention::Recorded,
                1 => Attention::Usual,
                samples => Attention::Seldom(samples),
            };
            cgroups.sample(&self.tree, attention, &mut self.scratch.readings, &mut self.stats.read_errors);
            if recording || tracker.is_only_if_stuck() {
                cgroups.add_waiting(&self.tree, &mut self.scratch);
            }
            tracker.observe(&self.scratch, gap);
            tracker.plan_next_read(interval);
            candidates.extend(tracker.candidates());
        };
        // The search for missing cgroups comes after the reads, so that it does not delay the pods whose cgroups are
        // known.
        for entry in &mut self.detector.entries {
            match entry {
                _ if !recording && !is_round && entry.tracker.spacing.leave_unread() => {}
                _ if entry.cgroups.is_searching() => searching.push(entry),
                _ => read(entry),
            }
        }
        if !searching.is_empty() {
            self.finder.search(&self.tree, searching.iter_mut().map(|entry| &mut entry.cgroups).collect());
            searching.into_iter().for_each(read);
        }
        // With no candidate now or before, the other thread is not even woken.
        if !candidates.is_empty() || !self.publish.borrow().candidates.is_empty() {
            self.publish.send_replace(Candidates { at: began, candidates });
        }
        self.observer.request(&self.detector.entries, &self.tree, recording, is_round);
        self.recorders.retain_mut(|recorder| {
            recorder.samples(self.detector.entries.iter().map(|entry| &entry.tracker), clock::now())
        });
        let ended = clock::mono();
        self.stats.duration.observe((ended - began).as_secs_f64());
        self.stats.lateness.observe(began.saturating_sub(due).as_secs_f64());
        self.stats.full_walks = self.finder.full_walks;
        self.last_sample.store(nanos(ended), Ordering::Relaxed);
    }

    fn take_observations(&mut self) {
        while let Some((pod, observation)) = self.observer.take_result() {
            // An observation from before the containers restarted says nothing about the new ones.
            let entry = self.detector.entry(&pod.uid).filter(|entry| entry.tracker.pod.containers == pod.containers);
            if let Some(entry) = entry {
                entry.tracker.history.push(&pod, &observation);
                self.recorders.iter_mut().for_each(|recorder| recorder.observation(&pod, &observation, clock::now()));
            }
        }
    }

    fn snapshot(&mut self) -> Snapshot {
        self.select();
        let policies = self.detector.policies().collect();
        let Detector { entries, node, .. } = &mut self.detector;
        let sampled = entries.iter_mut().filter(|entry| entry.tracker.sample.at > MonoNanos::ORIGIN);
        let pods = sampled.map(|PodEntry { tracker, cgroups }| {
            let (mut current, is_unread) = (tracker.sample.clone(), tracker.spacing.is_unread());
            if is_unread {
                current.at = sample_time();
            }
            cgroups.catch_up(&self.tree, is_unread, &mut current.readings);
            PodReport::new(tracker, &current, cgroups.totals(&self.tree, &current.readings))
        });
        let report = NodeReport { node: node.clone(), pods: pods.collect(), policies };
        Snapshot { report, stats: self.stats.clone(), inspector: self.observer.inspector_health() }
    }
}

/// In whole microseconds, as a recording stores it.
fn sample_time() -> MonoNanos {
    MonoNanos(nanos(clock::mono()) / 1000 * 1000)
}
