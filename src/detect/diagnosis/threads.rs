//! Which threads the CPU time goes to.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::api::diagnosis::HotThread;
use crate::model::observation::{ThreadDetails, ThreadReading};
use crate::text::{printable, truncate};

/// Threads kept for each step between two observations. Leaving out the rest only lowers shares.
const KEPT: usize = 8;
/// 30 s, at the 100 ticks a second in which `/proc` counts.
const STARTUP_TICKS: u64 = 3000;
/// A thread is new only if those that began `STARTUP_TICKS` before it have this share of the other threads' CPU time.
const OLDER_THREADS_SHARE: f64 = 0.95;
/// The kernel's names have 15 bytes, and an invalid one is read as three.
const MAX_NAME_BYTES: usize = 45;

/// What one thread used between two observations.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ThreadUse {
    pub key: (u32, u64),
    pub user_millis: u64,
    pub system_millis: u64,
    /// How often it waited, if that is known for all of the time.
    pub waits: Option<u64>,
    pub details: Option<ThreadDetails>,
}

impl ThreadUse {
    pub fn millis(&self) -> u64 {
        self.user_millis.saturating_add(self.system_millis)
    }

    /// Adds up each thread's uses, given oldest first, and keeps the hottest.
    pub fn hottest<'a>(uses: impl Iterator<Item = &'a ThreadUse>) -> Vec<ThreadUse> {
        let mut sums = BTreeMap::new();
        for used in uses {
            let empty = || ThreadUse { key: used.key, waits: Some(0), ..ThreadUse::default() };
            let sum = sums.entry(used.key).or_insert_with(empty);
            sum.user_millis = sum.user_millis.saturating_add(used.user_millis);
            sum.system_millis = sum.system_millis.saturating_add(used.system_millis);
            sum.waits = sum.waits.zip(used.waits).map(|(so_far, more)| so_far.saturating_add(more));
            sum.details = used.details.clone().or(sum.details.take());
        }
        let mut sums: Vec<ThreadUse> = sums.into_values().filter(|sum| sum.millis() > 0).collect();
        sums.sort_by_key(|sum| Reverse(sum.millis()));
        sums.truncate(KEPT);
        sums.shrink_to_fit();
        sums
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FollowedThread {
    started: u64,
    user_millis: u64,
    system_millis: u64,
    waits: Option<u64>,
    /// What it had used by the first observation of this heat.
    past_millis: u64,
}

/// The totals of a hot pod's threads at the latest observation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Threads {
    by_host_id: BTreeMap<u32, FollowedThread>,
}

impl Threads {
    /// Gives the threads that used the most since the last observation.
    pub fn update(&mut self, readings: &[ThreadReading]) -> Vec<ThreadUse> {
        let before = std::mem::take(&mut self.by_host_id);
        let newest = before.values().map(|thread| thread.started).max();
        let mut uses = Vec::new();
        for reading in readings {
            let ThreadReading { host_id, started, user_millis, system_millis, .. } = *reading;
            let waits = reading.details.as_ref().and_then(|details| details.waits);
            // A thread that is not new, and was missed the last time, has used an unknown part of its total since.
            let unborn = FollowedThread { started, user_millis: 0, system_millis: 0, waits: Some(0), past_millis: 0 };
            let is_new = newest.is_some_and(|newest| started >= newest);
            let then = before.get(&host_id).filter(|then| then.started == started).or(is_new.then_some(&unborn));
            uses.extend(then.map(|then| ThreadUse {
                key: reading.key(),
                user_millis: user_millis.saturating_sub(then.user_millis),
                system_millis: system_millis.saturating_sub(then.system_millis),
                waits: waits.zip(then.waits).and_then(|(now, then)| now.checked_sub(then)),
                details: reading.details.clone(),
            }));
            let past_millis = then.map_or(reading.millis(), |then| then.past_millis);
            self.by_host_id.insert(host_id, FollowedThread { started, user_millis, system_millis, waits, past_millis });
        }
        ThreadUse::hottest(uses.iter())
    }

    /// Whether a thread began well after those that do nearly all of the other work, both before this heat and in it.
    /// One older thread is not enough, as a sidecar or a start script can be much older than the program. Nor is the
    /// past alone, as an old sidecar can have used more in its life than a program that was restarted.
    pub fn began_late(&self, (host_id, started): (u32, u64)) -> bool {
        let others = || self.by_host_id.iter().filter(|(id, _)| **id != host_id).map(|(_, thread)| thread);
        let older = || others().filter(|thread| started.saturating_sub(thread.started) >= STARTUP_TICKS);
        let past = |thread: &FollowedThread| thread.past_millis as f64;
        let in_heat = |thread: &FollowedThread| thread.user_millis as f64 + thread.system_millis as f64 - past(thread);
        older().map(past).sum::<f64>() > others().map(past).sum::<f64>() * OLDER_THREADS_SHARE
            && older().map(in_heat).sum::<f64>() >= others().map(in_heat).sum::<f64>() * OLDER_THREADS_SHARE
    }

    /// A thread's share of all that the pod's threads had used before this heat. The first
    /// observation comes a little late, and `early_millis` of the heat is put down to this thread.
    pub fn past_share(&self, (host_id, started): (u32, u64), early_millis: f64) -> f64 {
        let thread = self.by_host_id.get(&host_id).filter(|thread| thread.started == started);
        let Some(own) = thread.map(|thread| thread.past_millis as f64) else { return 1.0 };
        let others = self.by_host_id.values().map(|thread| thread.past_millis as f64).sum::<f64>() - own;
        let own = (own - early_millis).max(0.0);
        if others > 0.0 { own / (own + others) } else { 1.0 }
    }
}

/// A thread's part in a stretch of heat. Shares run from 0 to 1.
#[derive(Clone, Debug)]
pub(super) struct ThreadShare {
    pub key: (u32, u64),
    /// Of the pod's CPU time.
    pub share: f64,
    /// Of its own CPU time.
    pub system_share: f64,
    /// For each second of its CPU time.
    pub waits: Option<f64>,
    pub details: Option<ThreadDetails>,
}

impl ThreadShare {
    /// `pod_millis` is what the whole pod used in the same time.
    pub fn list(uses: Vec<ThreadUse>, pod_millis: f64) -> Vec<ThreadShare> {
        let total = pod_millis.max(uses.iter().map(|used| used.millis() as f64).sum());
        let share = |used: ThreadUse| ThreadShare {
            key: used.key,
            share: used.millis() as f64 / total,
            system_share: used.system_millis as f64 / used.millis() as f64,
            waits: used.waits.map(|waits| waits as f64 * 1000.0 / used.millis() as f64),
            details: used.details,
        };
        uses.into_iter().map(share).collect()
    }

    pub fn evidence(&self) -> Option<HotThread> {
        let details = self.details.as_ref().filter(|_| self.share >= 0.005)?;
        let system_percent = (self.system_share * 100.0).round() as u64;
        Some(HotThread {
            name: printable(truncate(&details.name, MAX_NAME_BYTES)),
            id: details.id_in_container.map(u64::from),
            share_percent: (self.share * 100.0).round() as u64,
            user_percent: 100u64.saturating_sub(system_percent),
            system_percent,
        })
    }
}
