//! Keeps the kernel's events open on the right threads of a process, and adds what they report to the tallies.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};

use super::PAUSE_AFTER_WORK;
use super::calls::{Descriptors, Effect};
use super::events::{SAMPLE_PERIOD, Seen, ThreadEvents};
use super::go_threads::GoThreads;
use super::runtime_locks::RuntimeLocks;
use super::tally::{Report, Tallies};
use super::tracepoint::SystemCallExit;
use crate::goroutine::ThreadId;
use crate::process::{PodProcess, is_a_shared_data_file};
use crate::sampler::Sample;

/// The most threads that are counted. A goroutine can run on any thread, so in Go all of them must be.
const MAX_COUNTED_THREADS: usize = 16;
const MAX_GO_THREADS: usize = 256;

pub struct Counter<'a> {
    process: &'a PodProcess,
    tracepoint: SystemCallExit,
    go: Option<GoThreads<'a>>,
    /// By the thread's id.
    events: BTreeMap<i32, ThreadEvents>,
    tallies: Tallies,
    runtime_locks: Option<RuntimeLocks<'a>>,
    /// At the last listing, the CPU time of each thread, and that of all which had ended.
    cpu_times: Option<(BTreeMap<i32, Duration>, Duration)>,
}

impl<'a> Counter<'a> {
    pub fn new(process: &'a PodProcess, tracepoint: SystemCallExit) -> Counter<'a> {
        let (go, tallies) = (GoThreads::find(process), Tallies::new(Instant::now()));
        Counter { process, tracepoint, go, events: BTreeMap::new(), tallies, runtime_locks: None, cpu_times: None }
    }

    pub fn cpu_time(&self) -> Duration {
        self.tallies.cpu_time()
    }

    /// Lists the process's threads, chooses those to count, and reports on the time so far.
    pub fn report(&mut self) -> Result<Option<Report>> {
        let (times, of_ended) = self.process.thread_times()?;
        self.read()?;
        let now = Instant::now();
        self.events.retain(|thread, _| times.contains_key(thread));
        if self.go.is_none() {
            self.add_cpu_times(&times, of_ended, now);
        }
        self.tallies.age(now);
        let wanted = self.wanted_threads(&times, now)?;
        self.events.retain(|thread, _| wanted.contains(thread));
        for thread in wanted {
            if !self.events.contains_key(&thread) {
                self.open(thread)?;
                self.note_gap(thread, now);
            }
        }
        match &mut self.go {
            Some(go) => go.watch_hottest(&mut self.tallies, self.events.values_mut(), now),
            None => self.note_uncounted(now),
        }
        self.cpu_times = Some((times, of_ended));
        Ok(self.tallies.report(now))
    }

    fn add_cpu_times(&mut self, times: &BTreeMap<i32, Duration>, of_ended: Duration, now: Instant) {
        let Some((before, of_ended_before)) = &self.cpu_times else { return };
        for (thread, time) in times {
            let used = time.saturating_sub(before.get(thread).copied().unwrap_or_default());
            if !used.is_zero() {
                self.tallies.add_cpu_time(Some(ThreadId::Kernel(*thread)), used, now);
            }
        }
        let mut counted_before = Duration::ZERO;
        for (thread, time) in before.iter().filter(|(thread, _)| !times.contains_key(thread)) {
            counted_before += *time;
            // A thread that ends has finished its work.
            self.tallies.add(ThreadId::Kernel(*thread), Effect::Work, now);
        }
        self.tallies.add_short_lived(of_ended.saturating_sub(*of_ended_before + counted_before));
    }

    /// Hottest first.
    fn wanted_threads(&self, times: &BTreeMap<i32, Duration>, now: Instant) -> Result<Vec<i32>> {
        if self.go.is_some() {
            ensure!(times.len() <= MAX_GO_THREADS, "it is a Go program with more than {MAX_GO_THREADS} threads");
            let mut all = Vec::from_iter(times.keys().copied());
            all.sort_by_key(|thread| std::cmp::Reverse(times[thread]));
            return Ok(all);
        }
        // Counting slows a thread that makes many calls, so one that has just worked is left alone, unless it is the hottest.
        let wanted = self.tallies.ranked().into_iter().enumerate().filter_map(|(rank, (id, tally))| match id {
            ThreadId::Kernel(thread) if rank == 0 || tally.last_work.is_none_or(|at| now - at >= PAUSE_AFTER_WORK) => {
                times.contains_key(&thread).then_some(thread)
            }
            _ => None,
        });
        Ok(wanted.take(MAX_COUNTED_THREADS).collect())
    }

    fn open(&mut self, thread: i32) -> Result<()> {
        // The kernel lets a process lock only a few MiB.
        let buffer_bytes = match self.events.len() {
            0..2 => 128 << 10,
            2..16 => 32 << 10,
            _ => 8 << 10,
        };
        // Go's threads wake each other only for its scheduler.
        let opened = ThreadEvents::open(thread, self.tracepoint, buffer_bytes, self.go.is_none());
        // The thread may have ended, and its id have gone to another process, just before it was opened.
        if self.process.has_thread(thread) {
            let events = opened.context("the kernel does not report its system calls")?;
            self.events.insert(thread, events);
            self.go.iter_mut().for_each(GoThreads::forget_watchpoint);
        }
        Ok(())
    }

    /// Some of that thread's calls were not seen.
    fn note_gap(&mut self, thread: i32, now: Instant) {
        let is_affected = |id: &ThreadId| *id == ThreadId::Kernel(thread) || matches!(id, ThreadId::Goroutine(_));
        // A flood of log lines or of retries fills any buffer. What is seen of it has to stand for the rest.
        for (_, tally) in self
            .tallies
            .threads
            .iter_mut()
            .filter(|(id, it)| is_affected(id) && !it.floods_log() && !it.retries_connecting())
        {
            tally.counted_since = now;
        }
    }

    fn note_uncounted(&mut self, now: Instant) {
        for (id, tally) in &mut self.tallies.threads {
            if matches!(id, ThreadId::Kernel(thread) if !self.events.contains_key(thread)) {
                tally.counted_since = now;
            }
        }
    }

    /// Until a buffer is a quarter full, or for `most`.
    pub fn wait(&self, most: Duration) -> Result<()> {
        let descriptors = self.events.values().map(ThreadEvents::descriptor);
        let mut waits = Vec::from_iter(descriptors.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
        poll(&mut waits, Some(&most.try_into()?))?;
        Ok(())
    }

    pub fn read(&mut self) -> Result<()> {
        let (mut seen, mut missed) = (Vec::new(), Vec::new());
        for (thread, events) in &mut self.events {
            missed.push((*thread, events.read(&mut seen)?));
        }
        let now = Instant::now();
        let running = seen.iter().filter(|(what, _)| matches!(what, Seen::Running)).map(|(_, sample)| sample);
        let owners = match &mut self.go {
            Some(go) => go.owners(running, &mut self.tallies, now),
            None => running.map(|sample| (Some(ThreadId::Kernel(sample.thread)), sample)).collect(),
        };
        for (owner, sample) in owners {
            if self.go.is_some() {
                self.tallies.add_cpu_time(owner, SAMPLE_PERIOD, now);
            }
            if let Some(tally) = owner.and_then(|owner| self.tallies.threads.get_mut(&owner)) {
                tally.add_sample(is_in_a_mapped_file(self.process, sample));
            }
        }
        let mut descriptors = Descriptors::new(self.process);
        for (what, sample) in &seen {
            let effect = match what {
                Seen::Running => None,
                Seen::Effect(call) => descriptors.effect(*call),
                Seen::Poll(call) => Some(descriptors.poll(*call)),
                Seen::WakeUp(call) => {
                    let locks = self.runtime_locks.get_or_insert_with(|| RuntimeLocks::find(self.process));
                    call.first_argument.is_none_or(|address| !locks.contains(address)).then_some(Effect::HandOver)
                }
                Seen::WatchpointHit => {
                    self.go.iter_mut().for_each(|go| go.note_watchpoint_hit(Some(sample), &mut self.tallies, now));
                    None
                }
            };
            let Some(effect) = effect else { continue };
            self.tallies.add(ThreadId::Kernel(sample.thread), effect, now);
            self.go.iter().for_each(|go| go.add(effect, sample, &mut self.tallies, now));
        }
        for (thread, missed) in missed {
            if missed.wake_ups {
                self.tallies.add(ThreadId::Kernel(thread), Effect::HandOver, now);
            }
            if missed.watchpoint_hits {
                self.go.iter_mut().for_each(|go| go.note_watchpoint_hit(None, &mut self.tallies, now));
            }
            if missed.anything {
                self.note_gap(thread, now);
            }
        }
        Ok(())
    }
}

fn is_in_a_mapped_file(process: &PodProcess, sample: &Sample) -> bool {
    sample.registers.iter().filter_map(|address| process.map_at(*address)).any(is_a_shared_data_file)
}
