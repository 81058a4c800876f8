//! What each thread or goroutine of a process has done, and what that comes to for the hot ones.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::calls::Effect;
use crate::goroutine::ThreadId;
use crate::inspection::{Activity, SHARE_OF_A_HOT_THREAD};

/// Amounts lose half of their weight in this time, so that a scrape or a pause for garbage collection is a small part.
const HALF_LIFE: Duration = Duration::from_secs(20);
/// A thread that has not run for this long is forgotten.
const IDLE: Duration = Duration::from_secs(5);
/// For each second of a thread's CPU time. With this many lines, logging is most of what it does.
const LINES_OF_A_FLOOD: f64 = 500.0;
/// A runtime makes a few such calls by itself, as when it yields at a safepoint.
const CALLS_OF_POLLING: f64 = 3.0;
/// Of a thread's samples, in which a register points into a mapped data file.
const SHARE_IN_A_MAPPED_FILE: f64 = 0.1;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub activity: Activity,
    /// The hot threads, hottest first, each with its share of the process's CPU time.
    pub hot: Vec<(ThreadId, f64)>,
    /// Whether the work that `activity` dates is the hottest thread's, or that of many which share the load.
    pub is_hottest_working: bool,
}

pub struct Tally {
    cpu_seconds: f64,
    samples: f64,
    samples_in_a_mapped_file: f64,
    log_lines: f64,
    polls: f64,
    connects: f64,
    last_ran: Instant,
    /// Every call since this time has been seen, apart from those in a flood of log lines or of retries.
    pub counted_since: Instant,
    pub last_work: Option<Instant>,
    last_log_line: Option<Instant>,
    last_hand_over: Option<Instant>,
    last_io_uring: Option<Instant>,
}

impl Tally {
    fn new(now: Instant) -> Tally {
        Tally {
            cpu_seconds: 0.0,
            samples: 0.0,
            samples_in_a_mapped_file: 0.0,
            log_lines: 0.0,
            polls: 0.0,
            connects: 0.0,
            last_ran: now,
            counted_since: now,
            last_work: None,
            last_log_line: None,
            last_hand_over: None,
            last_io_uring: None,
        }
    }

    pub fn add(&mut self, effect: Effect, now: Instant) {
        match effect {
            Effect::Work => self.last_work = Some(now),
            Effect::LogLine => (self.last_log_line, self.log_lines) = (Some(now), self.log_lines + 1.0),
            Effect::HandOver => self.last_hand_over = Some(now),
            Effect::Poll => self.polls += 1.0,
            Effect::Connect => self.connects += 1.0,
            Effect::IoUring => self.last_io_uring = Some(now),
        }
    }

    pub fn add_sample(&mut self, is_in_a_mapped_file: bool) {
        self.samples += 1.0;
        self.samples_in_a_mapped_file += f64::from(u8::from(is_in_a_mapped_file));
    }

    pub fn floods_log(&self) -> bool {
        self.log_lines >= LINES_OF_A_FLOOD * self.cpu_seconds
    }

    pub fn retries_connecting(&self) -> bool {
        self.is_frequent(self.connects)
    }

    fn is_frequent(&self, calls: f64) -> bool {
        calls >= CALLS_OF_POLLING * self.cpu_seconds.max(1.0)
    }
}

pub struct Tallies {
    pub threads: BTreeMap<ThreadId, Tally>,
    /// The CPU time of all threads, and the part of it of those that began and ended between two listings.
    cpu_seconds: f64,
    short_lived_seconds: f64,
    aged_at: Instant,
}

impl Tallies {
    pub fn new(now: Instant) -> Tallies {
        Tallies { threads: BTreeMap::new(), cpu_seconds: 0.0, short_lived_seconds: 0.0, aged_at: now }
    }

    pub fn cpu_time(&self) -> Duration {
        Duration::from_secs_f64(self.cpu_seconds)
    }

    /// `thread` is None for a runtime's own work.
    pub fn add_cpu_time(&mut self, thread: Option<ThreadId>, time: Duration, now: Instant) {
        self.cpu_seconds += time.as_secs_f64();
        if let Some(tally) = thread.map(|thread| self.threads.entry(thread).or_insert_with(|| Tally::new(now))) {
            (tally.cpu_seconds, tally.last_ran) = (tally.cpu_seconds + time.as_secs_f64(), now);
        }
    }

    /// For a thread that has a tally.
    pub fn add(&mut self, thread: ThreadId, effect: Effect, now: Instant) {
        self.threads.entry(thread).and_modify(|tally| tally.add(effect, now));
    }

    pub fn add_short_lived(&mut self, time: Duration) {
        self.cpu_seconds += time.as_secs_f64();
        self.short_lived_seconds += time.as_secs_f64();
    }

    pub fn age(&mut self, now: Instant) {
        let kept = 0.5f64.powf((now - std::mem::replace(&mut self.aged_at, now)).div_duration_f64(HALF_LIFE));
        (self.cpu_seconds, self.short_lived_seconds) = (self.cpu_seconds * kept, self.short_lived_seconds * kept);
        self.threads.retain(|_, it| now - it.last_ran < IDLE);
        for Tally { cpu_seconds, samples, samples_in_a_mapped_file, log_lines, polls, connects, .. } in
            self.threads.values_mut()
        {
            [cpu_seconds, samples, samples_in_a_mapped_file, log_lines, polls, connects]
                .into_iter()
                .for_each(|amount| *amount *= kept);
        }
    }

    /// Hottest first.
    pub fn ranked(&self) -> Vec<(ThreadId, &Tally)> {
        let mut ranked = Vec::from_iter(self.threads.iter().map(|(id, tally)| (*id, tally)));
        ranked.sort_by(|a, b| b.1.cpu_seconds.total_cmp(&a.1.cpu_seconds));
        ranked
    }

    /// When a hot thread last did something, such as work. `when` gives that time for one thread.
    ///
    /// The load may be spread so that no thread is hot. Threads are then added up, from the one that did it most recently,
    /// until they have a tenth of the CPU time. `ended_seconds` is the CPU time of short-lived threads, which count first.
    fn latest(
        &self,
        hot: &[(ThreadId, &Tally)],
        when: fn(&Tally) -> Option<Instant>,
        ended_seconds: f64,
    ) -> Option<Instant> {
        if !hot.is_empty() {
            return hot.iter().filter_map(|(_, tally)| when(tally)).max();
        }
        let mut times = Vec::from_iter(self.threads.values().filter_map(|it| Some((when(it)?, it.cpu_seconds))));
        times.push((self.aged_at, ended_seconds));
        times.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        let mut seconds = 0.0;
        let is_enough = |(_, more): &(Instant, f64)| {
            seconds += more;
            seconds >= SHARE_OF_A_HOT_THREAD * self.cpu_seconds
        };
        times.into_iter().find(is_enough).map(|(at, _)| at)
    }

    /// None if no thread has run.
    pub fn report(&self, now: Instant) -> Option<Report> {
        let ranked = self.ranked();
        let share = |tally: &Tally| tally.cpu_seconds / self.cpu_seconds;
        let hot = &ranked[..ranked.partition_point(|(_, tally)| share(tally) >= SHARE_OF_A_HOT_THREAD)];
        let (last_work, last_log_line) = (
            self.latest(hot, |it| it.last_work, self.short_lived_seconds),
            self.latest(hot, |it| it.last_log_line, 0.0),
        );
        let ago = |at: Instant| (now - at).as_millis() as u64;
        let Some(counted_since) = ranked.first().map(|(_, hottest)| hottest.counted_since) else {
            let activity = Activity { work_millis_ago: Some(ago(last_work?)), ..Activity::default() };
            return Some(Report { activity, hot: Vec::new(), is_hottest_working: true });
        };
        let any = |test: &dyn Fn(&Tally) -> bool| ranked[..hot.len().max(1)].iter().any(|(_, tally)| test(tally));
        // A thread that has only now turned hot, as a collector's does, need not have been counted for as long as the
        // hottest. But it must have been counted at all.
        let is_counted = !any(&|it| it.counted_since >= now);
        let hidden = if any(&|it| it.last_io_uring.is_some()) {
            Some("its hot thread uses io_uring")
        } else if any(&|it| it.samples_in_a_mapped_file > SHARE_IN_A_MAPPED_FILE * it.samples) {
            Some("its hot thread works in a mapped file")
        } else {
            None
        };
        let since = |times: &[Option<Instant>]| match is_counted && hidden.is_none() {
            true => ago(times.iter().flatten().fold(counted_since, |latest, at| latest.max(*at))),
            false => 0,
        };
        let retries_connecting = any(&Tally::retries_connecting);
        let may_wait_by_design = hot.is_empty() || retries_connecting || any(&|it| it.is_frequent(it.polls));
        let last_hand_over = self.latest(hot, |it| it.last_hand_over, 0.0);
        let activity = Activity {
            not_known: hidden.map(String::from),
            work_millis_ago: last_work.map(ago),
            log_millis_ago: last_log_line.map(ago),
            without_work_millis: since(&[last_work]),
            without_hand_over_millis: since(&[last_work, last_hand_over]),
            silent_millis: since(&[last_work, last_log_line]),
            isolated_millis: if may_wait_by_design { 0 } else { since(&[last_work, last_log_line, last_hand_over]) },
            floods_log: any(&Tally::floods_log),
            retries_connecting,
            ..Activity::default()
        };
        let is_hottest_working = hot.first().is_none_or(|(_, hottest)| hottest.last_work == last_work);
        Some(Report { activity, hot: hot.iter().map(|(id, tally)| (*id, share(tally))).collect(), is_hottest_working })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each thread has its milliseconds of CPU time, and its effect, in every one of 30 seconds.
    fn after_half_a_minute(threads: &[(u64, Option<Effect>)]) -> Activity {
        let mut now = Instant::now();
        let mut tallies = Tallies::new(now);
        for _ in 0..=30 {
            now += Duration::from_secs(1);
            tallies.age(now);
            for (id, (millis, effect)) in (0..).map(ThreadId::Kernel).zip(threads) {
                tallies.add_cpu_time(Some(id), Duration::from_millis(*millis), now);
                effect.iter().for_each(|effect| tallies.threads.get_mut(&id).unwrap().add(*effect, now));
            }
        }
        tallies.report(now).unwrap().activity
    }

    #[test]
    fn only_the_threads_with_a_tenth_of_the_cpu_time_are_judged_and_all_of_them() {
        let (silent, serving) = ((500, None), (50, Some(Effect::Work)));
        let beside_a_pool = after_half_a_minute(&[silent, serving, serving, serving]);
        assert_eq!((beside_a_pool.isolated_millis, beside_a_pool.work_millis_ago), (30_000, None));
        let beside_a_worker = after_half_a_minute(&[silent, (100, Some(Effect::Work))]);
        assert_eq!((beside_a_worker.without_work_millis, beside_a_worker.work_millis_ago), (0, Some(0)));
    }

    #[test]
    fn threads_that_share_the_load_are_taken_together() {
        let crowd = |working: usize| {
            after_half_a_minute(&Vec::from_iter((0..25).map(|at| (40, (at < working).then_some(Effect::Work)))))
        };
        assert_eq!((crowd(3).work_millis_ago, crowd(3).silent_millis), (Some(0), 0));
        assert_eq!((crowd(2).work_millis_ago, crowd(2).silent_millis, crowd(2).isolated_millis), (None, 30_000, 0));
    }

    #[test]
    fn each_kind_of_call_ends_only_what_it_disproves() {
        let times = |effect| {
            let found = after_half_a_minute(&[(100, Some(effect))]);
            [found.without_work_millis, found.silent_millis, found.isolated_millis].map(|millis| millis / 1000)
        };
        assert_eq!([Effect::HandOver, Effect::Poll, Effect::Connect].map(times), [[30, 30, 0]; 3]);
        assert_eq!([Effect::LogLine, Effect::Work, Effect::IoUring].map(times), [[30, 0, 0], [0; 3], [0; 3]]);
    }
}
