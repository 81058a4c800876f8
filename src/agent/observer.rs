//! Has pods observed for the diagnosis. A thread of its own reads `/proc`, and the sampler never waits for it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::clock;
use crate::detect::diagnosis::{Heat, Schedule, calm_round};
use crate::detect::tracker::PodTracker;
use crate::model::observation::Observation;
use crate::model::pod::{Pod, Uid};
use crate::model::units::{MonoNanos, Nanos, SECOND, nanos};
use crate::procfs::{HostProc, PodReader};

/// An observation carries the time of its sample. One that is made much later would misdate what it saw.
const MAX_DELAY: Nanos = 3 * SECOND;

/// It goes to the reading thread, and comes back filled in.
struct Request {
    pod: Arc<Pod>,
    reader: Box<PodReader>,
    observation: Observation,
    was_late: bool,
}

#[derive(Default)]
struct ObservedPod {
    schedule: Schedule,
    reader: Option<Box<PodReader>>,
    /// A pod has at most one request under way, so a slow `/proc` builds up no queue.
    waiting: bool,
}

pub struct Observer {
    requests: mpsc::Sender<Vec<Request>>,
    results: mpsc::Receiver<Request>,
    pods: HashMap<Uid, ObservedPod>,
    round: Nanos,
    next_round: MonoNanos,
}

impl Observer {
    /// With no `proc_root` every observation fails, and says that the diagnosis is off.
    pub fn spawn(proc_root: Option<PathBuf>, interval: Duration) -> Result<Observer> {
        let ((requests, inbox), (outbox, results)) = (mpsc::channel(), mpsc::channel());
        let thread = std::thread::Builder::new().name("observer".into());
        let host = proc_root.map(HostProc::new);
        thread.spawn(move || serve(host, &inbox, &outbox)).context("cannot start the thread that reads /proc")?;
        Ok(Observer { requests, results, pods: HashMap::new(), round: calm_round(nanos(interval)), next_round: 0 })
    }

    pub fn forget(&mut self, uid: &str) {
        self.pods.remove(uid);
    }

    /// The next observation that is ready, with the pod as it was when that was asked for.
    pub fn take_result(&mut self) -> Option<(Arc<Pod>, Observation)> {
        self.results.try_iter().find_map(|Request { pod, reader, observation, was_late }| {
            let observed = self.pods.get_mut(&pod.uid)?;
            (observed.reader, observed.waiting) = (Some(reader), false);
            (!was_late).then(|| {
                observed.schedule.observed(&observation);
                (pod, observation)
            })
        })
    }

    /// Asks for the observations that are due after a sample.
    pub fn request<'a>(&mut self, trackers: impl Iterator<Item = &'a PodTracker>, recording: bool) {
        let now = nanos(clock::mono());
        // Half a sample early, as samples are never exactly on time.
        let is_round = now + self.round / 30 >= self.next_round;
        if is_round {
            self.next_round = now + self.round;
        }
        let mut requests = Vec::new();
        for tracker in trackers {
            let heat = tracker.heat(recording);
            let is_quiet = heat == Heat::Calm && !is_round && !tracker.history.is_empty();
            if is_quiet || tracker.deltas.iter().all(Option::is_none) {
                continue;
            }
            let observed = self.pods.entry(tracker.pod.uid.clone()).or_default();
            if observed.waiting {
                continue;
            }
            let (at, gaps) = (tracker.sample.at, tracker.hot_gaps(recording));
            let Some(hot) = observed.schedule.due(heat, gaps, at, tracker.used_nanos, is_round) else { continue };
            observed.waiting = true;
            requests.push(Request {
                pod: tracker.pod.clone(),
                reader: observed.reader.take().unwrap_or_default(),
                observation: Observation { at, used_nanos: tracker.used_nanos, hot, ..Observation::default() },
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

fn serve(mut host: Option<HostProc>, inbox: &mpsc::Receiver<Vec<Request>>, outbox: &mpsc::Sender<Request>) {
    for requests in inbox {
        host.iter_mut().for_each(|host| host.begin_round(clock::mono()));
        for mut request in requests {
            let Request { pod, reader, observation, was_late } = &mut request;
            let at = observation.at;
            let is_late = || nanos(clock::mono()) > at + MAX_DELAY;
            match &mut host {
                Some(_) if is_late() => {}
                Some(host) => reader.observe(host, pod, observation),
                None => observation.failure = Some("the diagnosis is turned off on this node".into()),
            }
            *was_late = is_late();
            if outbox.send(request).is_err() {
                return;
            }
        }
    }
}
