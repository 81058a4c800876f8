//! Which threads the CPU time goes to.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::api::diagnosis::HotThread;
use crate::model::observation::{Observation, ThreadDetails, ThreadReading};
use crate::text::{printable, truncate};

/// The most threads of one step that are looked at.
const KEPT: usize = 8;
/// A thread's name has at most 15 bytes in the kernel. Each byte that is not valid UTF-8 is read as a replacement
/// character of three bytes.
const MAX_NAME_BYTES: usize = 45;
/// A thread that has waited this often, and slept this long in all, has waited for work. Starting up takes less.
const WAITS_FOR_WORK: u64 = 20;
const ASLEEP_FOR_WORK_MILLIS: u64 = 10_000;
/// `/proc` gives a thread's start in ticks.
const MILLIS_OF_A_TICK: u64 = 10;
/// A program starts its lasting threads within this time.
const START_MILLIS: u64 = 20_000;
/// Threads stand out if each uses this many times as much as any other, so that the others must be idle at times,
const LEAD: f64 = 2.0;
/// and together they use this share of the pod's CPU time.
const STANDING_OUT_SHARE: f64 = 0.5;
/// More hot threads than this are a load that is shared out.
const MAX_STANDING_OUT: usize = 4;

/// A loop sleeps no more than this share of the time, as for an interpreter's lock.
const SLEEP_OF_A_LOOP: f64 = 0.15;
/// In the first step of a hot period, a loop can seem to sleep more than it does, because the kernel counts a wait for
/// a CPU only once the wait has ended.
const SLEEP_OF_A_LOOP_AT_FIRST: f64 = 0.5;
/// Python takes its lock from a loop after 5 ms at the soonest.
const MILLIS_FOR_EACH_WAIT_OF_A_LOOP: f64 = 2.0;

/// What a thread did before it last turned hot.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ThreadPast {
    pub waited_for_work: bool,
    /// Whether the thread started with the pod and has hardly slept since, like a thread that polls by design.
    pub has_always_run: bool,
}

impl ThreadPast {
    fn new(details: &ThreadDetails, began_with_pod: bool) -> ThreadPast {
        let waits = details.waits.unwrap_or(0);
        ThreadPast {
            waited_for_work: waits >= WAITS_FOR_WORK && details.asleep_millis >= Some(ASLEEP_FOR_WORK_MILLIS),
            has_always_run: began_with_pod && details.asleep_millis < Some(ASLEEP_FOR_WORK_MILLIS),
        }
    }
}

/// One thread's part in a step. Shares run from 0 to 1.
#[derive(Clone, Debug)]
pub(super) struct ThreadUse {
    pub host_id: u32,
    /// Of the pod's CPU time.
    pub share: f64,
    /// Of its own CPU time.
    pub system_share: f64,
    /// Whether it ran, or waited for a CPU, for all of the step.
    pub never_waited: bool,
    /// The share of the step in which it slept. Waiting for a CPU is not sleeping.
    slept_share: Option<f64>,
    /// The thread's CPU time, divided by the number of times that it waited for something other than a CPU.
    millis_for_each_wait: Option<f64>,
    pub past: ThreadPast,
    pub details: Option<ThreadDetails>,
}

/// A hot pod's threads at the last observation, by their ids on the host.
#[derive(Clone, Debug, Default)]
pub(super) struct Threads(BTreeMap<u32, FollowedThread>);

#[derive(Clone, Copy, Debug, Default)]
struct FollowedThread {
    started: u64,
    user_millis: u64,
    system_millis: u64,
    /// How often it had waited.
    waits: Option<u64>,
    is_running: bool,
    asleep_millis: Option<u64>,
    past: Option<ThreadPast>,
}

impl Threads {
    /// Gives the threads that used the most in a step that lasted `step_millis`, and in which the pod used
    /// `pod_millis`.
    pub fn update(&mut self, seen: &Observation, step_millis: u64, pod_millis: u64) -> Vec<ThreadUse> {
        let (readings, before) = (&seen.threads, std::mem::take(&mut self.0));
        let newest = before.values().map(|thread| thread.started).max();
        let oldest = readings.iter().map(|reading| reading.started).min().unwrap_or(0);
        let millis_after_oldest = |started: u64| (started - oldest).saturating_mul(MILLIS_OF_A_TICK);
        let waits = |reading: &ThreadReading| reading.details.as_ref()?.waits;
        let mut uses = Vec::new();
        for reading in readings {
            let ThreadReading { host_id, started, user_millis, system_millis, ref details } = *reading;
            // A thread that is not new, and was missed the last time, has used an unknown part of its total since.
            let if_new = newest.is_some_and(|newest| started >= newest).then(FollowedThread::default);
            let then = before.get(&host_id).copied().filter(|then| then.started == started).or(if_new);
            let asleep_millis = details.as_ref().and_then(|details| details.asleep_millis);
            let slept = growth(asleep_millis, then.and_then(|then| then.asleep_millis));
            let began_with_pod = millis_after_oldest(started) < START_MILLIS;
            let so_far = || details.as_ref().map(|details| ThreadPast::new(details, began_with_pod));
            let past = then.and_then(|then| then.past).filter(|_| slept <= Some(step_millis / 2)).or_else(so_far);
            let (waits, is_running) = (waits(reading), details.as_ref().is_some_and(|details| details.is_running));
            let now = FollowedThread { started, user_millis, system_millis, waits, is_running, asleep_millis, past };
            uses.extend(then.map(|then| (now.millis().saturating_sub(then.millis()), reading, then, now)));
            self.0.insert(host_id, now);
        }
        let total = uses.iter().map(|(millis, ..)| *millis as f64).sum::<f64>().max(pod_millis as f64);
        uses.retain(|(millis, ..)| *millis > 0);
        uses.sort_by_key(|(millis, ..)| Reverse(*millis));
        let uses = uses.into_iter().take(KEPT).map(|(millis, reading, then, now)| {
            let waits = growth(now.waits, then.waits);
            ThreadUse {
                host_id: reading.host_id,
                share: millis as f64 / total,
                system_share: now.system_millis.saturating_sub(then.system_millis) as f64 / millis as f64,
                never_waited: now.is_running && then.is_running && waits == Some(0),
                slept_share: growth(now.asleep_millis, then.asleep_millis).map(|it| it as f64 / step_millis as f64),
                millis_for_each_wait: waits.map(|waits| millis as f64 / waits as f64),
                past: now.past.unwrap_or_default(),
                details: reading.details.clone(),
            }
        });
        uses.collect()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

fn growth(now: Option<u64>, then: Option<u64>) -> Option<u64> {
    Some(now?.saturating_sub(then?))
}

impl FollowedThread {
    fn millis(&self) -> u64 {
        self.user_millis.saturating_add(self.system_millis)
    }
}

/// The few threads that take the CPU while the others do little. There are none if the load is shared out.
pub(super) fn standing_out(threads: &[ThreadUse]) -> &[ThreadUse] {
    let stand_out = |count: &usize| {
        let (top, rest) = threads.split_at(*count);
        top[count - 1].share >= LEAD * rest.first().map_or(0.0, |next| next.share)
            && top.iter().map(|thread| thread.share).sum::<f64>() >= STANDING_OUT_SHARE
    };
    &threads[..(1..=MAX_STANDING_OUT.min(threads.len())).find(stand_out).unwrap_or(0)]
}

impl ThreadUse {
    /// Whether the thread would have used a whole core if it had been given one. Waiting for a CPU does not prove that:
    /// a thread that wakes often to do little can also wait most of the time.
    pub fn wants_a_core(&self, is_first_step: bool) -> bool {
        if self.never_waited {
            return true;
        }
        let most_sleep = if is_first_step { SLEEP_OF_A_LOOP_AT_FIRST } else { SLEEP_OF_A_LOOP };
        match self.slept_share.zip(self.millis_for_each_wait) {
            Some((slept, millis)) => slept <= most_sleep && millis >= MILLIS_FOR_EACH_WAIT_OF_A_LOOP,
            // The thread has only just become one of the hottest, so the answer has to wait for the next step.
            None => self.details.as_ref().is_some_and(|details| details.is_running),
        }
    }

    /// None for a thread whose share rounds to 0%.
    pub fn evidence(&self) -> Option<HotThread> {
        let [share_percent, system_percent] = [self.share, self.system_share].map(|it| (it * 100.0).round() as u64);
        let details = self.details.as_ref().filter(|_| share_percent > 0)?;
        Some(HotThread {
            name: printable(truncate(&details.name, MAX_NAME_BYTES)),
            id: details.id_in_container.map(u64::from),
            share_percent,
            user_percent: 100u64.saturating_sub(system_percent),
            system_percent,
        })
    }
}
