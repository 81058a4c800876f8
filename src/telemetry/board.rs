//! Everything that the HTTP server can show.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use super::exposition::Histogram;
use super::logs;
use super::state::PastReap;
use crate::api::spec::Action;
use crate::clock;
use crate::detect::detector::max_gap;
use crate::detect::report::Report;
use crate::feed::Feed;
use crate::model::decision::Decision;
use crate::model::policy::PolicyId;
use crate::remediate::queue::RemediationQueue;
use crate::replay::Recorder;

/// Reaps that `explain` can still ask an agent about.
const REMEMBERED: usize = 100;
/// A policy leaves a node with the last pod of its namespace, often the very one that it reaped.
/// Its counters stay this much longer, so that they are scraped.
const COUNTS_KEPT_FOR: Duration = Duration::from_secs(3600);
/// Longer than this, and a scrape goes without the sampler's figures.
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default)]
pub struct LoopStats {
    pub duration: Histogram,
    pub lateness: Histogram,
    pub skipped: u64,
    pub read_errors: u64,
    pub full_walks: u64,
}

#[derive(Debug)]
pub struct Snapshot {
    pub report: Report,
    pub stats: LoopStats,
}

pub trait Sampling: 'static {
    /// When the last sample ended, on the monotonic clock.
    fn last_sample(&self) -> Duration;

    async fn snapshot(&self) -> Option<Snapshot>;

    /// Starts a recording, unless too many are running.
    async fn recorder(&self, recorder: Recorder) -> bool;
}

#[derive(Debug, Default)]
pub struct ReapCounts {
    /// In the order of [`Fate::ALL`].
    pub results: [u64; 4],
    pub replacements: u64,
    pub touched: Duration,
}

pub struct AgentState<S> {
    pub sampler: S,
    pub feed: Rc<Feed>,
    pub queue: RefCell<RemediationQueue>,
    /// The desk was handed work from outside its loop.
    pub adopted: Notify,
    pub node: String,
    pub cgroup_version: &'static str,
    pub interval: Duration,
    pub dry_run: bool,
    pub(super) reap_counts: RefCell<BTreeMap<(PolicyId, Action), ReapCounts>>,
    pub(super) holds_begun: RefCell<BTreeMap<&'static str, u64>>,
    pub(super) reaps: RefCell<VecDeque<PastReap>>,
    /// Grows with every notice.
    pub(super) revision: Cell<u64>,
}

impl<S: Sampling> AgentState<S> {
    pub fn new(
        sampler: S,
        feed: Rc<Feed>,
        node: String,
        cgroup_version: &'static str,
        interval: Duration,
        dry_run: bool,
    ) -> AgentState<S> {
        AgentState {
            sampler,
            feed,
            queue: RefCell::new(RemediationQueue::new(dry_run, interval)),
            adopted: Notify::new(),
            node,
            cgroup_version,
            interval,
            dry_run,
            reap_counts: RefCell::default(),
            holds_begun: RefCell::default(),
            reaps: RefCell::default(),
            revision: Cell::new(0),
        }
    }

    /// Logs and counts a notice.
    pub fn note(&self, decision: &Decision) {
        logs::decision(decision);
        self.revision.set(self.revision.get() + 1);
        let (now, policy) = (clock::now(), &decision.candidate.policy);
        if let Some(hold) = decision.hold() {
            *self.holds_begun.borrow_mut().entry(hold.reason.name()).or_default() += 1;
        }
        let Some(result) = decision.result() else { return };
        let mut reap_counts = self.reap_counts.borrow_mut();
        let tally = reap_counts.entry((policy.id.clone(), policy.spec.action)).or_default();
        tally.results[result as usize] += 1;
        tally.replacements += u64::from(decision.replacements_reaped().is_some());
        tally.touched = now.mono;
        if let Some(reap) = decision.status_entry(&self.node, now.wall) {
            let mut reaps = self.reaps.borrow_mut();
            reaps.truncate(REMEMBERED - 1);
            reaps.push_front(PastReap { namespace: policy.id.namespace.clone(), policy: policy.id.name.clone(), reap });
        }
    }

    /// Gives every policy its counters from zero, so that its first reap shows as an increase, and
    /// drops those of policies that have left.
    pub(super) fn tend_tallies(&self, report: &Report) {
        let (now, mut reap_counts) = (clock::mono(), self.reap_counts.borrow_mut());
        for policy in report.policies.iter().filter_map(|(_, policy)| policy.as_ref().ok()) {
            reap_counts.entry((policy.id.clone(), policy.spec.action)).or_default().touched = now;
        }
        reap_counts.retain(|_, tally| {
            tally.touched == now || tally.results != [0; 4] && now - tally.touched < COUNTS_KEPT_FOR
        });
    }

    pub async fn snapshot(&self) -> Option<Snapshot> {
        tokio::time::timeout(SNAPSHOT_TIMEOUT, self.sampler.snapshot()).await.ok().flatten()
    }

    pub(super) fn since_last_sample(&self) -> Duration {
        clock::mono().saturating_sub(self.sampler.last_sample())
    }

    pub(super) fn is_ticking(&self) -> bool {
        self.since_last_sample() < max_gap(self.interval) + Duration::from_secs(2)
    }
}
