//! Finds a process that keeps returning to the same states, and so makes no progress.
//!
//! One look notes the values that the loop's registers and its memory take. Each later look compares with that first
//! one. A computation has to keep its progress somewhere, so it soon shows a value that is new.

mod bookkeeping;
mod hot_loop;
mod instructions;
mod memory;
mod pages;
mod regions;
mod registers;

use std::time::Duration;

use anyhow::Result;
use procfs::process::MMPermissions;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use self::hot_loop::{HotLoop, SHARE_OF_A_PART};
use self::instructions::Code;
use self::memory::MemoryBaseline;
use self::pages::Pages;
use self::regions::Regions;
use self::registers::{RegisterValues, has_one_state};
use crate::go::GoTable;
use crate::goroutine::ThreadId;
use crate::inspection::Repetition;
use crate::process::{PodProcess, is_a_device, mapped_file};
use crate::sampler::{Sample, Sampler, Settings};

/// Only the instructions of x86-64 are decoded, and without that a loop may compute in registers that are not sampled.
pub const IS_SUPPORTED: bool = cfg!(target_arch = "x86_64");
/// A burst takes 75 ms of the process's CPU time, which is 1.5 s under a limit of 50m.
const SETTINGS: Settings =
    Settings { period: Duration::from_micros(251), stack_bytes: 0, buffer_bytes: 8 << 10, batch: 8 };
const SAMPLES: usize = 300;
/// Each sample costs the process about 15 µs in a virtual machine, so the looks that recur take fewer.
const SAMPLES_TO_COMPARE: usize = 200;
const FEWEST_SAMPLES: usize = 100;
const PATIENCE: Duration = Duration::from_secs(4);
/// This share of the samples must have no new value in any register. The others are from rare parts of the loop.
const SHARE_OF_KNOWN_SAMPLES: f64 = 0.6;
/// The same for the second half of one burst, against only its first.
const SHARE_OF_KNOWN_SAMPLES_AT_FIRST: f64 = 0.3;
/// A page that changes between these is compared word by word.
const READS_OF_ALL_PAGES: usize = 2;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    began: Duration,
    /// The threads or goroutines that ran the loop. If one of them stops, its state stays the same without being a loop.
    members: Vec<u64>,
    registers: RegisterValues,
    memory: MemoryBaseline,
    /// None until a later look has found nothing new.
    pub repetition: Option<Repetition>,
}

/// Gives the baseline for the next look, unless the process cannot be repeating itself. `hot_threads` has each one's share
/// of the process's CPU time. If it is empty, all threads are looked at.
pub fn look(
    process: &PodProcess,
    hot_threads: &[(ThreadId, f64)],
    baseline: Option<Baseline>,
) -> Result<Option<Baseline>> {
    let parts = || hot_threads.iter().filter(|(_, share)| *share >= SHARE_OF_A_PART);
    let only = Vec::from_iter(parts().map(|(thread, _)| *thread));
    // Threads that serve can take most of a short burst of samples.
    let is_a_part = |sample: &Sample| {
        let ids = [ThreadId::Kernel(sample.thread), ThreadId::Goroutine(sample.goroutine())];
        only.is_empty() || ids.iter().any(|id| only.contains(id))
    };
    let (go, mut samples) = (GoTable::find(process), Vec::new());
    let mut comparison = baseline.as_ref().map(|baseline| baseline.memory.comparison(process));
    let mut sampler = Sampler::start(process, &only, &SETTINGS)?;
    if let Some((known, comparison)) = baseline.as_ref().zip(comparison.as_mut()) {
        samples = sampler.take(SAMPLES_TO_COMPARE, PATIENCE, || comparison.read())?;
        samples.retain(is_a_part);
        // On a full node the process, or the inspector, may hardly have run. The next look has to tell.
        if samples.len() < FEWEST_SAMPLES || comparison.is_too_short() {
            return Ok(baseline);
        }
        let Some((hot, _)) = suspect_loop(process, go.as_ref(), &samples) else { return Ok(None) };
        if comparison.is_all_known(&samples) && known.has_nothing_else_new(&hot) {
            let share_of_parts = if only.is_empty() { 1.0 } else { parts().map(|(_, share)| share).sum() };
            let repetition = Some(Repetition {
                millis: now()?.saturating_sub(known.began).as_millis() as u64,
                process: process.id.unsigned_abs(),
                share_percent: (share_of_parts * hot.share * 100.0).round() as u64,
            });
            return Ok(baseline.map(|baseline| Baseline { repetition, ..baseline }));
        }
    }
    samples.extend(sampler.take(SAMPLES.saturating_sub(samples.len()), PATIENCE, || {})?);
    samples.retain(is_a_part);
    match suspect_loop(process, go.as_ref(), &samples) {
        Some((hot, code)) => Baseline::take(process, &mut sampler, &hot, &code, baseline),
        None => Ok(None),
    }
}

/// On a clock that all looks share.
fn now() -> Result<Duration> {
    Ok(clock_gettime(ClockId::Monotonic).try_into()?)
}

/// None unless the samples show a loop that would be stuck if it kept to the same states.
fn suspect_loop<'a>(process: &PodProcess, go: Option<&GoTable>, samples: &'a [Sample]) -> Option<(HotLoop<'a>, Code)> {
    let hot = HotLoop::of(process, go, samples).filter(|_| samples.len() >= FEWEST_SAMPLES)?;
    let code = Code::around(process, &hot.samples);
    let may_be_healthy = code.computes_unseen() || code.waits_by_design() || hot.polls_in_go || has_a_device(process);
    (!may_be_healthy && !waits_for_a_variable(process, &hot, &code)).then_some((hot, code))
}

/// A loop with one state, which reads what another thread can write, is how a program spins for a message.
fn waits_for_a_variable(process: &PodProcess, hot: &HotLoop, code: &Code) -> bool {
    let is_a_variable = |address: &u64| {
        let is_writable = process.map_at(*address).is_some_and(|map| map.perms.contains(MMPermissions::WRITE));
        is_writable && !hot.stacks.iter().any(|stack| stack.contains(address))
    };
    let reads_a_variable = code.0.iter().flat_map(|effects| &effects.reads).any(is_a_variable);
    reads_a_variable && has_one_state(&hot.samples) && !hot.keeps_state_on_stack && process.thread_count() != Some(1)
}

/// A program spins while it waits for a GPU or a network card.
fn has_a_device(process: &PodProcess) -> bool {
    process.maps.iter().filter_map(mapped_file).any(is_a_device)
}

impl Baseline {
    /// `hot` and `code` are from the burst just before. None if those already show progress.
    fn take(
        process: &PodProcess,
        sampler: &mut Sampler,
        hot: &HotLoop,
        code: &Code,
        before: Option<Baseline>,
    ) -> Result<Option<Baseline>> {
        let (earlier, later) = hot.halves();
        if RegisterValues::of(&earlier).known_share(hot, &later) < SHARE_OF_KNOWN_SAMPLES_AT_FIRST {
            return Ok(None);
        }
        let (mut pages, mut changing_pages) = Pages::read(process);
        for _ in 0..if pages.is_empty() { 0 } else { READS_OF_ALL_PAGES } {
            sampler.skip();
            sampler.take(SETTINGS.batch, PATIENCE / 8, || {})?;
            changing_pages.extend(pages.take_changed(process));
        }
        let (regions, began) = (Regions::of(process, hot, code, &changing_pages), now()?);
        let mut readings = Vec::new();
        let more = sampler.take(SAMPLES, PATIENCE, || readings.extend(regions.read(process)))?;
        let all = Vec::from_iter(hot.samples.iter().copied().chain(more.iter().filter(|it| hot.includes(it))));
        let Some(memory) = MemoryBaseline::new(regions, &readings, pages, before.map(|it| it.memory)) else {
            return Ok(None);
        };
        let registers = RegisterValues::of(&all);
        Ok(Some(Baseline { began, members: hot.members.clone(), registers, memory, repetition: None }))
    }

    fn has_nothing_else_new(&self, hot: &HotLoop) -> bool {
        self.members == hot.members && self.registers.known_share(hot, &hot.samples) >= SHARE_OF_KNOWN_SAMPLES
    }
}
