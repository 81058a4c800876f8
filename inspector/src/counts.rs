//! The server's side of `activity`: a child process for each hot process of a pod, and their latest reports.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::activity::{Report, SystemCallExit};
use crate::child::Lasting;
use crate::goroutine::ThreadId;
use crate::inspection::{Activity, Target};
use crate::look::Task;
use crate::slots::lock;

/// A child that has reported nothing for this long hangs. Its longest pause is shorter.
const REPORT_COUNTS_FOR: Duration = Duration::from_secs(20);
/// A child that has failed is started again after this time.
const RETRY: Duration = Duration::from_secs(10);

pub struct Counts {
    /// Or why no system call can be counted on this node.
    tracepoint: Result<SystemCallExit, String>,
    /// By the id of the process.
    counts: BTreeMap<u32, Count>,
}

/// With the time at which it arrived.
type TimedReport = (Result<Report>, Instant);

struct Count {
    /// It ends when this is dropped.
    _child: Option<Lasting>,
    latest: Arc<Mutex<Option<TimedReport>>>,
}

impl Count {
    fn start(target: &Target, tracepoint: SystemCallExit) -> Count {
        let latest = Arc::new(Mutex::new(None));
        let shared = Arc::clone(&latest);
        let store = move |report| *lock(&shared) = Some((report, Instant::now()));
        let started = Lasting::start(&Task::Count(target.clone(), tracepoint), store.clone());
        Count { _child: started.map_err(|error| store(Err(error))).ok(), latest }
    }

    fn has_failed_long_ago(&self) -> bool {
        match &*lock(&self.latest) {
            Some((report, at)) => at.elapsed() >= if report.is_ok() { REPORT_COUNTS_FOR } else { RETRY },
            None => false,
        }
    }

    fn activity(&self) -> Activity {
        let not_known = |cause: String| Activity { not_known: Some(cause), ..Activity::default() };
        match &*lock(&self.latest) {
            None => Activity::default(),
            Some((Err(error), _)) => not_known(format!("{error:#}")),
            Some((_, at)) if at.elapsed() >= REPORT_COUNTS_FOR => {
                not_known("the count of its calls has stalled".into())
            }
            Some((Ok(Report { activity, .. }), at)) => {
                let older = |ago: Option<u64>| Some(ago? + at.elapsed().as_millis() as u64);
                Activity {
                    work_millis_ago: older(activity.work_millis_ago),
                    log_millis_ago: older(activity.log_millis_ago),
                    process_write_millis_ago: older(activity.process_write_millis_ago),
                    ..activity.clone()
                }
            }
        }
    }
}

impl Counts {
    pub fn new(tracepoint: Result<SystemCallExit, String>) -> Counts {
        Counts { tracepoint, counts: BTreeMap::new() }
    }

    /// Ends the counts of all other processes.
    pub fn follow<'a>(&mut self, targets: impl Iterator<Item = &'a Target>) {
        let (Ok(tracepoint), mut before) = (&self.tracepoint, std::mem::take(&mut self.counts)) else { return };
        for target in targets {
            let kept = before.remove(&target.process).filter(|count| !count.has_failed_long_ago());
            self.counts.insert(target.process, kept.unwrap_or_else(|| Count::start(target, *tracepoint)));
        }
    }

    /// Of all the processes together.
    pub fn activity(&self) -> Activity {
        let latest = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).min();
        let both = |a: Activity, b: Activity| Activity {
            not_known: a.not_known.or(b.not_known),
            work_millis_ago: latest(a.work_millis_ago, b.work_millis_ago),
            log_millis_ago: latest(a.log_millis_ago, b.log_millis_ago),
            without_work_millis: a.without_work_millis.min(b.without_work_millis),
            process_write_millis_ago: latest(a.process_write_millis_ago, b.process_write_millis_ago),
            without_hand_over_millis: a.without_hand_over_millis.min(b.without_hand_over_millis),
            silent_millis: a.silent_millis.min(b.silent_millis),
            isolated_millis: a.isolated_millis.min(b.isolated_millis),
            floods_log: a.floods_log || b.floods_log,
            retries_connecting: a.retries_connecting || b.retries_connecting,
            request: None,
        };
        let refused = || Activity { not_known: self.tracepoint.clone().err(), ..Activity::default() };
        self.counts.values().map(Count::activity).reduce(both).unwrap_or_else(refused)
    }

    /// Hottest first, each with its share of that process's CPU time.
    pub fn hot_threads(&self, process: u32) -> Vec<(ThreadId, f64)> {
        match self.counts.get(&process).map(|count| lock(&count.latest)).as_deref() {
            Some(Some((Ok(report), _))) => report.hot.clone(),
            _ => Vec::new(),
        }
    }
}
