//! The beat. One thread owns the judge and the counter files; between beats it takes messages.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{oneshot, watch};

use crate::cgroup::{Finder, Hierarchy, Probe};
use crate::clock;
use crate::detect::detector::{Change, Judge, Seat, max_gap};
use crate::detect::report::{PodReport, Report};
use crate::detect::tracker::Suspect;
use crate::model::reading::Sample;
use crate::model::units::nanos;
use crate::replay::Tap;
use crate::telemetry::{LoopStats, Sampling, Snapshot};

/// Recordings that one agent serves at once.
const MAX_TAPS: usize = 4;

enum Message {
    Change(Change),
    Snapshot(oneshot::Sender<Snapshot>),
    Tap(Tap, oneshot::Sender<()>),
}

#[derive(Debug, Default)]
pub struct Verdicts {
    /// When the sample behind them began.
    pub at: Duration,
    pub suspects: Vec<Suspect>,
}

/// The thread ends when the last of these is dropped.
#[derive(Clone)]
pub struct Sampler {
    mailbox: mpsc::Sender<Message>,
    last_beat: Arc<AtomicU64>,
    pub(super) verdicts: watch::Receiver<Verdicts>,
    alive: watch::Receiver<()>,
}

impl Sampler {
    pub(super) fn spawn(tree: Hierarchy, interval: Duration, node: String) -> Result<Sampler> {
        let (mailbox, inbox) = mpsc::channel();
        let (publish, verdicts) = watch::channel(Verdicts::default());
        let (living, alive) = watch::channel(());
        let last_beat = Arc::new(AtomicU64::new(nanos(clock::mono())));
        let mut beat = Beat {
            tree,
            interval,
            node,
            judge: Judge::default(),
            finder: Finder::default(),
            scratch: Sample::default(),
            stats: LoopStats::default(),
            taps: Vec::new(),
            publish,
            last_beat: last_beat.clone(),
        };
        let thread = std::thread::Builder::new().name("sampler".into());
        let body = move || {
            let _living = living;
            beat.run(&inbox);
        };
        thread.spawn(body).context("cannot start the sampler's thread")?;
        Ok(Sampler { mailbox, last_beat, verdicts, alive })
    }

    pub(super) fn apply(&self, change: Change) {
        // If the thread is gone, `died` ends the agent.
        let _ = self.mailbox.send(Message::Change(change));
    }

    pub(super) async fn died(&self) {
        let _ = self.alive.clone().changed().await;
    }
}

impl Sampling for Sampler {
    fn last_beat(&self) -> Duration {
        Duration::from_nanos(self.last_beat.load(Ordering::Relaxed))
    }

    async fn snapshot(&self) -> Option<Snapshot> {
        let (reply, snapshot) = oneshot::channel();
        self.mailbox.send(Message::Snapshot(reply)).ok()?;
        snapshot.await.ok()
    }

    async fn tap(&self, tap: Tap) -> bool {
        let (reply, accepted) = oneshot::channel();
        self.mailbox.send(Message::Tap(tap, reply)).is_ok() && accepted.await.is_ok()
    }
}

struct Beat {
    tree: Hierarchy,
    interval: Duration,
    node: String,
    judge: Judge<Probe>,
    finder: Finder,
    scratch: Sample,
    stats: LoopStats,
    taps: Vec<Tap>,
    publish: watch::Sender<Verdicts>,
    last_beat: Arc<AtomicU64>,
}

impl Beat {
    fn run(&mut self, inbox: &mpsc::Receiver<Message>) {
        let mut due = clock::mono() + self.interval.min(Duration::from_millis(100));
        // A message taken this close to a beat could delay it, so it waits until after.
        let hush = (self.interval / 10).min(Duration::from_millis(50));
        loop {
            let mut taken = None;
            while let Some(left) = due.checked_sub(clock::mono()) {
                match inbox.recv_timeout(left) {
                    Ok(message) if clock::mono() + hush < due => self.take(message),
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
            // After a delay, skip beats rather than take a sample that is too short to mean anything.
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
                self.taps.iter_mut().for_each(|tap| tap.change(&change, now));
                let arrived = if let Change::Pod(pod) = &change { Some(pod.clone()) } else { None };
                self.judge.apply(change, now);
                if let Some((seat, pod)) = arrived.and_then(|pod| Some((self.judge.seat(&pod.uid)?, pod))) {
                    seat.source.aim(&pod);
                }
            }
            Message::Snapshot(reply) => {
                if !reply.is_closed() {
                    let _ = reply.send(self.snapshot());
                }
            }
            Message::Tap(mut tap, accepted) => {
                let pods = self.judge.seats.iter().map(|seat| &seat.tracked.pod);
                if self.taps.len() < MAX_TAPS
                    && tap.begin(&self.node, self.interval, self.judge.node.clone(), pods, clock::now())
                {
                    self.taps.push(tap);
                    let _ = accepted.send(());
                }
            }
        }
    }

    fn sample(&mut self, due: Duration) {
        let began = clock::mono();
        let gap = nanos(max_gap(self.interval));
        let (mut suspects, mut searching) = (Vec::new(), Vec::new());
        let mut read = |Seat { tracked, source }: &mut Seat<Probe>| {
            // Each pod has its own time, so that being preempted mid-loop skews no rate.
            self.scratch.at = nanos(clock::mono()) / 1000 * 1000;
            source.sample(&self.tree, tracked.is_warm(), &mut self.scratch.slots, &mut self.stats.read_errors);
            tracked.observe(&self.scratch, gap);
            suspects.extend(tracked.suspects());
        };
        // The search comes second, so that it delays no pod that does not need it.
        for seat in &mut self.judge.seats {
            if seat.source.is_searching() { searching.push(seat) } else { read(seat) }
        }
        if !searching.is_empty() {
            self.finder.search(&self.tree, searching.iter_mut().map(|seat| &mut seat.source).collect());
            searching.into_iter().for_each(read);
        }
        // With no suspect now or before, the other thread is not even woken.
        if !suspects.is_empty() || !self.publish.borrow().suspects.is_empty() {
            self.publish.send_replace(Verdicts { at: began, suspects });
        }
        self.taps.retain_mut(|tap| tap.samples(self.judge.seats.iter().map(|seat| &seat.tracked), clock::now()));
        let ended = clock::mono();
        self.stats.duration.observe(ended - began);
        self.stats.lateness.observe(began.saturating_sub(due));
        self.stats.full_walks = self.finder.full_walks;
        self.last_beat.store(nanos(ended), Ordering::Relaxed);
    }

    fn snapshot(&mut self) -> Snapshot {
        let Judge { seats, policies, node, .. } = &mut self.judge;
        let sampled = seats.iter_mut().filter(|seat| seat.tracked.sample.at > 0);
        let pods = sampled
            .map(|Seat { tracked, source }| PodReport::new(tracked, source.totals(&self.tree, &tracked.sample.slots)));
        let policies = policies.iter().map(|(id, policy)| (id.clone(), policy.clone())).collect();
        Snapshot { report: Report { node: node.clone(), pods: pods.collect(), policies }, stats: self.stats.clone() }
    }
}
