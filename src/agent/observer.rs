//! Has pods observed for the diagnosis. A thread of its own reads `/proc`, and the sampler never waits for it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;

use super::inspector::Inspector;
use crate::cgroup::{Hierarchy, PodCgroups, read_page_cache};
use crate::clock;
use crate::detect::detector::PodEntry;
use crate::detect::diagnosis::{Heat, ObservationSchedule, calm_round};
use crate::model::observation::Observation;
use crate::model::pod::{Pod, Uid};
use crate::model::units::{MonoNanos, Nanos, SECOND, nanos};
use crate::procfs::{PodReader, ProcessList};
use crate::telemetry::InspectorHealth;

/// An observation carries the time of its sample. One that is made much later would misdate what it saw.
const MAX_DELAY: Nanos = 3 * SECOND;

/// A request goes to the thread that reads `/proc`, and comes back with its observation filled in.
struct ReadRequest {
    pod: Arc<Pod>,
    reader: Box<PodReader>,
    /// Each container's `memory.stat`, for a hot pod.
    memory_files: Vec<Option<PathBuf>>,
    observation: Observation,
    was_late: bool,
}

#[derive(Default)]
struct ObservedPod {
    schedule: ObservationSchedule,
    reader: Option<Box<PodReader>>,
    /// A pod has at most one request under way, so a slow `/proc` builds up no queue.
    waiting: bool,
}

pub struct Observer {
    requests: mpsc::Sender<Vec<ReadRequest>>,
    results: mpsc::Receiver<ReadRequest>,
    inspector_health: watch::Receiver<InspectorHealth>,
    pods: HashMap<Uid, ObservedPod>,
    round: Nanos,
    next_round: MonoNanos,
}

impl Observer {
    /// With no `proc_root` every observation fails, and says that the diagnosis is off.
    pub fn spawn(
        proc_root: Option<PathBuf>,
        inspector_socket: Option<PathBuf>,
        interval: Duration,
    ) -> Result<Observer> {
        let ((requests, inbox), (outbox, results)) = (mpsc::channel(), mpsc::channel());
        let thread = std::thread::Builder::new().name("observer".into());
        let (health, inspector_health) = watch::channel(InspectorHealth::Off);
        let (host, inspector) =
            (proc_root.map(ProcessList::new), inspector_socket.map(|it| Inspector::new(it, health)));
        thread
            .spawn(move || serve(host, inspector, &inbox, &outbox))
            .context("cannot start the thread that reads /proc")?;
        Ok(Observer {
            requests,
            results,
            inspector_health,
            pods: HashMap::new(),
            round: calm_round(nanos(interval)),
            next_round: MonoNanos::ORIGIN,
        })
    }

    pub fn inspector_health(&self) -> InspectorHealth {
        self.inspector_health.borrow().clone()
    }

    pub fn forget(&mut self, uid: &str) {
        self.pods.remove(uid);
    }

    /// The next observation that is ready, with the pod as it was when that was asked for.
    pub fn take_result(&mut self) -> Option<(Arc<Pod>, Observation)> {
        self.results.try_iter().find_map(|ReadRequest { pod, reader, observation, was_late, .. }| {
            let observed = self.pods.get_mut(&pod.uid)?;
            (observed.reader, observed.waiting) = (Some(reader), false);
            (!was_late).then(|| {
                observed.schedule.observed(&observation);
                (pod, observation)
            })
        })
    }

    /// Whether calm pods are observed after this sample, which must then read all of them.
    pub fn take_round_if_due(&mut self) -> bool {
        let now = MonoNanos::from(clock::mono());
        // Half a sample early, as samples are never exactly on time.
        let is_round = now + self.round / 30 >= self.next_round;
        if is_round {
            self.next_round = now + self.round;
        }
        is_round
    }

    /// Asks for the observations that are due after a sample.
    pub fn request(&mut self, entries: &[PodEntry<PodCgroups>], tree: &Hierarchy, recording: bool, is_round: bool) {
        let mut requests = Vec::new();
        for PodEntry { tracker, cgroups } in entries.iter().filter(|entry| !entry.tracker.spacing.is_unread()) {
            let heat = tracker.heat(recording);
            let is_quiet = heat == Heat::Calm && !is_round && !tracker.history.is_empty();
            if is_quiet || tracker.deltas.iter().all(Option::is_none) {
                continue;
            }
            let observed = self.pods.entry(tracker.pod.uid.clone()).or_default();
            if observed.waiting {
                continue;
            }
            let (at, used_nanos, hot) = (tracker.sample.at, tracker.used_nanos, heat == Heat::Hot);
            let is_due = if hot {
                let (window, deadlines) = tracker.deadlines(recording);
                observed.schedule.due_while_hot(at, window, &deadlines)
            } else {
                observed.schedule.due_while_calm(heat, at, used_nanos, is_round)
            };
            if !is_due {
                continue;
            }
            let begins_heat = hot && observed.schedule.begins_heat();
            observed.waiting = true;
            requests.push(ReadRequest {
                pod: tracker.pod.clone(),
                reader: observed.reader.take().unwrap_or_default(),
                memory_files: if hot { cgroups.memory_files(tree) } else { Vec::new() },
                observation: Observation { at, used_nanos, hot, begins_heat, ..Observation::default() },
                was_late: false,
            });
        }
        if !requests.is_empty() {
            requests.sort_by_key(|request| !request.observation.hot);
            // If the thread is gone, observations go out of date and every diagnosis becomes unknown.
            let _ = self.requests.send(requests);
        }
    }
}

fn serve(
    mut host: Option<ProcessList>,
    mut inspector: Option<Inspector>,
    inbox: &mpsc::Receiver<Vec<ReadRequest>>,
    outbox: &mpsc::Sender<ReadRequest>,
) {
    loop {
        let requests = match inbox.recv_timeout(inspector.as_mut().map_or(Duration::MAX, Inspector::check)) {
            Ok(requests) => requests,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        host.iter_mut().for_each(ProcessList::expire);
        for mut request in requests {
            let ReadRequest { pod, reader, memory_files, observation, was_late } = &mut request;
            let at = observation.at;
            let is_late = || MonoNanos::from(clock::mono()) > at + MAX_DELAY;
            match &mut host {
                Some(_) if is_late() => {}
                Some(host) => reader.observe(host, pod, observation),
                None => observation.failure = Some("the diagnosis is turned off on this node".into()),
            }
            add_page_cache(memory_files, observation);
            *was_late = is_late();
            observation.inspection = inspector.as_mut().and_then(|it| it.inspect(pod, observation)).map(Box::new);
            if outbox.send(request).is_err() {
                return;
            }
        }
    }
}

/// Adds the page cache of the hottest thread's container to the observation.
fn add_page_cache(memory_files: &[Option<PathBuf>], observation: &mut Observation) {
    let Some(container) = observation.threads.first().and_then(|it| Some(it.details.as_ref()?.container)) else {
        return;
    };
    let Some(Some(path)) = memory_files.get(container) else { return };
    match read_page_cache(path, container) {
        Ok(page_cache) => observation.page_cache = page_cache,
        Err(error) => observation.fail(format!("its cgroup cannot be read: {error}")),
    }
}
