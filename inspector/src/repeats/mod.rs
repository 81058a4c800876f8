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

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use self::hot_loop::HotLoop;
use self::instructions::Code;
use self::memory::MemoryBaseline;
use self::pages::Pages;
use self::regions::Regions;
use self::registers::RegisterValues;
use crate::go::GoTable;
use crate::inspection::Repetition;
use crate::process::{PodProcess, mapped_file};
use crate::sampler::{Sample, Sampler, Settings};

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
/// For each second of CPU time. A thread that reads or writes more is moving data, whatever its state.
const BYTES_OF_WORK: f64 = 128.0 * 1024.0;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    began: Duration,
    /// The threads or goroutines that ran the loop. One that has stopped keeps its state too, which means nothing.
    members: Vec<u64>,
    registers: RegisterValues,
    memory: MemoryBaseline,
    at_last_look: Totals,
    /// As far as later looks have confirmed it.
    pub repetition: Option<Repetition>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Totals {
    at: Duration,
    cpu_time: Duration,
    /// What the process has read and written.
    bytes: u64,
}

impl Totals {
    fn read(process: &PodProcess) -> Result<Totals> {
        let io = process.text("io")?;
        let counts = io.lines().filter_map(|line| line.strip_prefix("rchar: ").or(line.strip_prefix("wchar: ")));
        let bytes = counts.filter_map(|count| count.parse().ok()).fold(0, u64::saturating_add);
        Ok(Totals { at: clock_gettime(ClockId::Monotonic).try_into()?, cpu_time: process.cpu_time()?, bytes })
    }
}

/// Gives the baseline for the next look, unless the process cannot be repeating itself.
pub fn look(process: &PodProcess, baseline: Option<Baseline>) -> Result<Option<Baseline>> {
    ensure!(cfg!(target_arch = "x86_64"), "the sign repeats is looked for only on x86-64");
    let (go, mut samples) = (GoTable::find(process), Vec::new());
    let mut comparison = baseline.as_ref().map(|baseline| baseline.memory.comparison(process));
    let mut sampler = Sampler::start(process, &SETTINGS)?;
    if let Some((known, comparison)) = baseline.as_ref().zip(comparison.as_mut()) {
        let start = process.cpu_time()?;
        samples = sampler.take(SAMPLES_TO_COMPARE, PATIENCE, || comparison.read())?;
        let now = Totals::read(process)?;
        let sampled_share = sampler.cpu_time().div_duration_f64(now.cpu_time.saturating_sub(start)).min(1.0);
        // On a full node the process, or the inspector, may hardly have run. The next look has to tell.
        if samples.len() < FEWEST_SAMPLES || comparison.is_too_short() {
            return Ok(baseline);
        }
        let Some((hot, _)) = suspect_loop(process, go.as_ref(), &samples) else { return Ok(None) };
        if comparison.is_all_known(&samples) && known.has_nothing_else_new(&hot, &now) {
            let repetition = Some(Repetition {
                millis: now.at.saturating_sub(known.began).as_millis() as u64,
                process: process.id.unsigned_abs(),
                share_percent: (sampled_share * hot.share * 100.0).round() as u64,
            });
            return Ok(baseline.map(|baseline| Baseline { at_last_look: now, repetition, ..baseline }));
        }
    }
    samples.extend(sampler.take(SAMPLES.saturating_sub(samples.len()), PATIENCE, || {})?);
    match suspect_loop(process, go.as_ref(), &samples) {
        Some((hot, code)) => Baseline::take(process, &mut sampler, &hot, &code, baseline),
        None => Ok(None),
    }
}

/// None unless the samples show a loop that would be stuck if it kept to the same states.
fn suspect_loop<'a>(process: &PodProcess, go: Option<&GoTable>, samples: &'a [Sample]) -> Option<(HotLoop<'a>, Code)> {
    let hot = HotLoop::of(process, go, samples).filter(|_| samples.len() >= FEWEST_SAMPLES)?;
    let code = Code::around(process, &hot.samples);
    let may_be_healthy = code.computes_unseen() || code.waits_by_design() || hot.polls_in_go || has_a_device(process);
    (!may_be_healthy).then_some((hot, code))
}

/// A program spins while it waits for a GPU or a network card.
fn has_a_device(process: &PodProcess) -> bool {
    let is_memory = |path: &Path| path.starts_with("/dev/shm") || path.to_string_lossy().starts_with("/dev/zero");
    process.maps.iter().filter_map(mapped_file).any(|path| path.starts_with("/dev") && !is_memory(path))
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
        if RegisterValues::of(process, &earlier).known_share(hot, &later) < SHARE_OF_KNOWN_SAMPLES_AT_FIRST {
            return Ok(None);
        }
        let (mut pages, mut changing_pages) = Pages::read(process);
        for _ in 0..if pages.is_empty() { 0 } else { READS_OF_ALL_PAGES } {
            sampler.skip();
            sampler.take(SETTINGS.batch, PATIENCE / 8, || {})?;
            changing_pages.extend(pages.take_changed(process));
        }
        let (regions, began) = (Regions::of(process, hot, code, &changing_pages), Totals::read(process)?);
        let mut readings = Vec::new();
        let more = sampler.take(SAMPLES, PATIENCE, || readings.extend(regions.read(process)))?;
        let all = Vec::from_iter(hot.samples.iter().copied().chain(more.iter().filter(|it| hot.includes(it))));
        let Some(memory) = MemoryBaseline::new(regions, &readings, pages, before.map(|it| it.memory)) else {
            return Ok(None);
        };
        let registers = RegisterValues::of(process, &all);
        Ok(Some(Baseline {
            began: began.at,
            members: hot.members.clone(),
            registers,
            memory,
            at_last_look: began,
            repetition: None,
        }))
    }

    fn has_nothing_else_new(&self, hot: &HotLoop, now: &Totals) -> bool {
        let before = &self.at_last_look;
        let cpu_seconds = now.cpu_time.saturating_sub(before.cpu_time).as_secs_f64();
        let moves_data = now.bytes.saturating_sub(before.bytes) as f64 > BYTES_OF_WORK * cpu_seconds;
        self.members == hot.members
            && !moves_data
            && self.registers.known_share(hot, &hot.samples) >= SHARE_OF_KNOWN_SAMPLES
    }
}
