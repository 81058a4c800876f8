//! Gives what a Go program's threads do to the goroutines that they run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::calls::Effect;
use super::events::ThreadEvents;
use super::tally::Tallies;
use crate::go::GoTable;
use crate::goroutine::{Goroutines, ThreadId};
use crate::process::PodProcess;
use crate::sampler::Sample;

/// A goroutine that has waited is not watched for this long, as it may do so thousands of times a second.
const PAUSE_AFTER_A_WAIT: Duration = Duration::from_secs(3);
const CALLERS_CHECKED: usize = 3;

pub struct GoThreads<'a> {
    process: &'a PodProcess,
    table: GoTable<'a>,
    /// The id of each goroutine that has a tally, by the address of its record.
    ids: BTreeMap<u64, Option<u64>>,
    /// The threads that have run a goroutine. The others belong to the runtime or to a C library.
    with_goroutines: BTreeSet<i32>,
    /// The goroutine whose waits are seen.
    watched: Option<u64>,
    last_wait: Option<Instant>,
}

impl<'a> GoThreads<'a> {
    pub fn find(process: &'a PodProcess) -> Option<GoThreads<'a>> {
        let table = GoTable::find(process)?;
        Some(GoThreads {
            process,
            table,
            ids: BTreeMap::new(),
            with_goroutines: BTreeSet::new(),
            watched: None,
            last_wait: None,
        })
    }

    /// Gives each sample's owner, and notes the goroutines that have ended.
    pub fn owners<'s>(
        &mut self,
        samples: impl Iterator<Item = &'s Sample>,
        tallies: &mut Tallies,
        now: Instant,
    ) -> Vec<(Option<ThreadId>, &'s Sample)> {
        let mut goroutines = Goroutines::new(self.process);
        self.ids.retain(|address, then| {
            let Some(tally) = tallies.threads.get_mut(&ThreadId::Goroutine(*address)) else { return false };
            let id = goroutines.at(*address).and_then(|goroutine| goroutine.id);
            // A goroutine that ends has finished its work.
            if id.is_none() || std::mem::replace(then, id) != id {
                tally.add(Effect::Work, now);
            }
            true
        });
        let owners = Vec::from_iter(samples.map(|sample| (goroutines.owner(sample), sample)));
        for (owner, sample) in &owners {
            if let Some(ThreadId::Goroutine(address)) = *owner {
                self.ids.entry(address).or_insert_with(|| goroutines.at(address)?.id);
                self.with_goroutines.insert(sample.thread);
            }
        }
        owners
    }

    /// C code overwrites the register that names the goroutine, so what it does counts for all of them.
    pub fn add(&self, effect: Effect, sample: &Sample, tallies: &mut Tallies, now: Instant) {
        if self.table.has_code_at(sample.instruction()) {
            tallies.threads.entry(ThreadId::Goroutine(sample.goroutine())).and_modify(|tally| tally.add(effect, now));
        } else if self.with_goroutines.contains(&sample.thread) {
            let goroutines = tallies.threads.range_mut(ThreadId::Goroutine(0)..);
            goroutines.for_each(|(_, tally)| tally.add(effect, now));
        }
    }

    /// A goroutine waits for another with no system call, as for the one that sends its HTTP request. But the runtime
    /// then notes the reason in its record, which a watchpoint reports. While that is not watched, it may have waited.
    pub fn watch_hottest<'e>(
        &mut self,
        tallies: &mut Tallies,
        mut threads: impl Iterator<Item = &'e mut ThreadEvents>,
        now: Instant,
    ) {
        let Some(&(hottest, tally)) = tallies.ranked().first() else { return };
        let is_silent = tally.last_work.is_none_or(|at| at < tally.counted_since.max(now - super::REPORT_INTERVAL));
        let is_worth_watching =
            self.table.is_known() && is_silent && self.last_wait.is_none_or(|at| now - at >= PAUSE_AFTER_A_WAIT);
        // In assembly or C code, it may not be known which goroutine a thread runs.
        let wanted =
            if let (ThreadId::Goroutine(address), true) = (hottest, is_worth_watching) { Some(address) } else { None };
        if wanted.is_some() && wanted == self.watched {
            return;
        }
        self.watched = match wanted.and_then(|address| Goroutines::new(self.process).at(address)) {
            Some(goroutine) => wanted.filter(|_| threads.all(|events| events.watch(goroutine.wait_reason).is_ok())),
            None => {
                threads.for_each(ThreadEvents::end_watch);
                None
            }
        };
        tallies.threads.entry(hottest).and_modify(|tally| tally.add(Effect::HandOver, now));
    }

    pub fn forget_watchpoint(&mut self) {
        self.watched = None;
    }

    /// Takes a write to the watched byte. `is_complete` says that the writes after it were seen too.
    pub fn note_write(&mut self, sample: &Sample, is_complete: bool, tallies: &mut Tallies, now: Instant) {
        if self.last_wait != Some(now) && (!is_complete || self.is_a_wait(sample)) {
            self.last_wait = Some(now);
            let watched = self.watched.and_then(|address| tallies.threads.get_mut(&ThreadId::Goroutine(address)));
            watched.into_iter().for_each(|tally| tally.add(Effect::HandOver, now));
        }
    }

    /// The collector writes to that byte too, and makes a goroutine that allocates wait for it.
    fn is_a_wait(&self, sample: &Sample) -> bool {
        let name_at = |address: u64| self.table.name(&self.table.function_at(address)?);
        let word = |address: u64| {
            let offset = usize::try_from(address.checked_sub(sample.stack_pointer())?).ok()?;
            Some(u64::from_le_bytes(*sample.stack.get(offset..)?.first_chunk()?))
        };
        let frames = std::iter::successors(Some(sample.frame_pointer()), |frame| word(*frame));
        let mut callers = frames.map_while(|frame| name_at(word(frame.checked_add(8)?)?)).take(CALLERS_CHECKED);
        name_at(sample.instruction()).is_none_or(|name| name == "runtime.gopark")
            && !callers.any(|name| name.starts_with("runtime.gc"))
    }
}
