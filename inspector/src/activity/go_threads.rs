//! Gives what a Go program's threads do to the goroutines that they run.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::calls::Effect;
use super::events::ThreadEvents;
use super::tally::Tallies;
use crate::go::GoTable;
use crate::goroutine::{Goroutines, SAVED_PLACE, ThreadId};
use crate::process::PodProcess;
use crate::sampler::Sample;

/// A goroutine that has handed something over is not watched for this long, as it may do so thousands of times a second.
const PAUSE_AFTER_A_HAND_OVER: Duration = Duration::from_secs(3);
/// These make a goroutine wait, wake another, start another, and switch to another for `iter.Pull`.
const HAND_OVERS: [&str; 4] = ["runtime.gopark", "runtime.goready", "runtime.newproc", "runtime.coroswitch"];

pub struct GoThreads<'a> {
    process: &'a PodProcess,
    table: GoTable<'a>,
    /// The id of each goroutine that has a tally, by the address of its record.
    ids: BTreeMap<u64, Option<u64>>,
    /// The threads that have run a goroutine. The others belong to the runtime or to a C library.
    with_goroutines: BTreeSet<i32>,
    /// The goroutine whose hand-overs are seen.
    watched: Option<u64>,
    last_hand_over: Option<Instant>,
    /// The functions that a return address is in, with those that were inlined there.
    functions: HashMap<u64, Vec<String>>,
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
            last_hand_over: None,
            functions: HashMap::new(),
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
        let owners = Vec::from_iter(samples.map(|sample| (goroutines.owner(sample, &self.table), sample)));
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
            tallies.add(ThreadId::Goroutine(sample.goroutine()), effect, now);
        } else if self.with_goroutines.contains(&sample.thread) {
            let goroutines = tallies.threads.range_mut(ThreadId::Goroutine(0)..);
            goroutines.for_each(|(_, tally)| tally.add(effect, now));
        }
    }

    /// A goroutine wakes or waits for another with no system call. But it switches to its thread's stack for that, and
    /// first saves its place in its own record, which a watchpoint reports. Only the hottest goroutine is
    /// watched. Any time in which a goroutine is not watched counts as a hand-over.
    pub fn watch_hottest<'e>(
        &mut self,
        tallies: &mut Tallies,
        mut threads: impl Iterator<Item = &'e mut ThreadEvents>,
        now: Instant,
    ) {
        let Some(&(hottest, tally)) = tallies.ranked().first() else { return };
        let is_silent = tally.last_work.is_none_or(|at| at < tally.counted_since.max(now - super::REPORT_INTERVAL));
        let is_worth_watching = self.table.is_known()
            && is_silent
            && self.last_hand_over.is_none_or(|at| now - at >= PAUSE_AFTER_A_HAND_OVER);
        // In assembly or C code, it may not be known which goroutine a thread runs.
        let wanted =
            if let (ThreadId::Goroutine(address), true) = (hottest, is_worth_watching) { Some(address) } else { None };
        let others = tallies.threads.iter_mut().filter(|(id, _)| **id != hottest);
        others.for_each(|(_, tally)| tally.add(Effect::HandOver, now));
        if wanted.is_some() && wanted == self.watched {
            return;
        }
        self.watched = match wanted {
            Some(address) => wanted.filter(|_| threads.all(|events| events.watch(address + SAVED_PLACE).is_ok())),
            None => {
                threads.for_each(ThreadEvents::end_watch);
                None
            }
        };
        tallies.add(hottest, Effect::HandOver, now);
    }

    pub fn forget_watchpoint(&mut self) {
        self.watched = None;
    }

    /// Takes a write to the watched byte, or None for writes that were too many to report.
    pub fn note_watchpoint_hit(&mut self, sample: Option<&Sample>, tallies: &mut Tallies, now: Instant) {
        if self.watched.is_some() && sample.is_none_or(|sample| self.is_a_hand_over(sample)) {
            self.last_hand_over = Some(now);
            self.watched.take().into_iter().for_each(|it| tallies.add(ThreadId::Goroutine(it), Effect::HandOver, now));
        }
    }

    /// A goroutine also switches stacks to allocate, to be preempted, and to wake or wait for the collector.
    fn is_a_hand_over(&mut self, sample: &Sample) -> bool {
        let table = &self.table;
        let word = |address: u64| {
            let offset = usize::try_from(address.checked_sub(sample.stack_pointer())?).ok()?;
            Some(u64::from_le_bytes(*sample.stack.get(offset..)?.first_chunk()?))
        };
        // The functions that switch stacks may have no frame pointer of their own.
        let nearest =
            (0..3).filter_map(|index| word(sample.stack_pointer().checked_add(8 * index)?)).chain(sample.link());
        let frames =
            std::iter::successors(Some(sample.frame_pointer()), |frame| word(*frame).filter(|next| next > frame));
        let returns = nearest.chain(frames.map_while(|frame| word(frame.checked_add(8)?)));
        let (mut hands_over, mut is_for_the_collector) = (false, false);
        for address in returns.filter_map(|it| it.checked_sub(1)).filter(|it| table.has_code_at(*it)) {
            let calls = || table.function_at(address).map(|it| table.calls_at(&it, address)).unwrap_or_default();
            for name in
                self.functions.entry(address).or_insert_with(|| calls().into_iter().map(|it| it.function).collect())
            {
                hands_over |= HAND_OVERS.contains(&name.as_str());
                is_for_the_collector |= name.starts_with("runtime.gc");
            }
        }
        hands_over && !is_for_the_collector
    }
}
