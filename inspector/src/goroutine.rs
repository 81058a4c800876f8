//! Which goroutine a sample belongs to. Go keeps a record of each, `runtime.g`, and its address in a register.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::binary::Binary;
use crate::go::GoTable;
use crate::process::PodProcess;
use crate::sampler::Sample;

/// A record begins with the bounds of its stack. Later fields move between versions, so they are found from `stktopsp`:
/// the last of these words that points to just under the top of that stack.
const WORDS_THAT_MAY_BE_STACK_TOP: Range<usize> = 14..20;
const JUST_UNDER_THE_TOP: Range<u64> = 1..97;
/// How many words after `stktopsp` each field is.
const STATUS: usize = 2;
const ID: usize = 3;
const STATUS_DEAD: u64 = 6;
const MAX_VARIABLE_BYTES: u64 = 4 << 20;
const MAX_GOROUTINES: u64 = 20_000;
/// Where a record has `sched.pc`, in bytes.
pub const SAVED_PLACE: u64 = 64;

/// A thread of the kernel's by its id, or a goroutine by the address of its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ThreadId {
    Kernel(i32),
    Goroutine(u64),
}

#[derive(Clone)]
pub struct Goroutine {
    /// The record is used again once the goroutine has ended, and this id is not. None if it has ended.
    pub id: Option<u64>,
}

/// The bounds of its stack, and its goroutine. The runtime uses records with no goroutine for its own work.
type Record = (Range<u64>, Option<Goroutine>);

/// The records as they were when each was first asked for.
pub struct Goroutines<'a> {
    process: &'a PodProcess,
    records: HashMap<u64, Option<Record>>,
    /// A search of all goroutines is costly, so it is made only once.
    has_searched: bool,
}

impl<'a> Goroutines<'a> {
    pub fn new(process: &'a PodProcess) -> Goroutines<'a> {
        Goroutines { process, records: HashMap::new(), has_searched: false }
    }

    pub fn at(&mut self, address: u64) -> Option<Goroutine> {
        self.record(address)?.1.clone()
    }

    /// None if the runtime was at its own work, such as collecting garbage.
    pub fn owner(&mut self, sample: &Sample, table: &GoTable) -> Option<ThreadId> {
        let has_sample = |stack: &Range<u64>| stack.contains(&sample.stack_pointer());
        match self.record(sample.goroutine()) {
            Some((_, Some(_))) => return Some(ThreadId::Goroutine(sample.goroutine())),
            Some((stack, None)) if has_sample(stack) => return None,
            _ => {}
        }
        // Assembly and C code use the register for other things.
        let mut known = self.records.iter();
        let by_stack = known.find(|(_, record)| matches!(record, Some((stack, Some(_))) if has_sample(stack)));
        let by_stack = by_stack.map(|(address, _)| *address).or_else(|| {
            let may_search =
                table.has_code_at(sample.instruction()) && !std::mem::replace(&mut self.has_searched, true);
            may_search.then(|| self.search(sample.stack_pointer()))?
        });
        Some(by_stack.map_or(ThreadId::Kernel(sample.thread), ThreadId::Goroutine))
    }

    /// The goroutine whose stack has this address. The runtime lists them all in `allgs`, which a stripped binary does not
    /// name. It is the global slice that begins with the main goroutine.
    fn search(&mut self, address: u64) -> Option<u64> {
        let (process, binary) = (self.process, Binary::program(self.process)?);
        let (variables, _) = binary.section(".bss")?;
        let length = (variables.end - variables.start).min(MAX_VARIABLE_BYTES);
        let words = process.words(variables.start.wrapping_add(binary.shift), length as usize);
        let mut slices = words.windows(3).filter(|it| {
            (2..=it[2]).contains(&it[1]) && it[2] <= it[1].saturating_mul(4) && process.map_at(it[0]).is_some()
        });
        let all = slices.find(|it| process.word(it[0]).and_then(|first| self.at(first)?.id) == Some(1))?;
        let records = process.words(all[0], 8 * all[1].min(MAX_GOROUTINES) as usize);
        let has_address =
            |record: &u64| matches!(process.words(*record, 16)[..], [low, high] if (low..high).contains(&address));
        records.into_iter().find(has_address).filter(|record| self.at(*record).is_some())
    }

    fn record(&mut self, address: u64) -> Option<&Record> {
        let read = || {
            let bytes = self.process.bytes(address, 8 * (WORDS_THAT_MAY_BE_STACK_TOP.end + ID));
            let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
            words.get(WORDS_THAT_MAY_BE_STACK_TOP.end + ID - 1)?;
            let is_top = |at: &usize| JUST_UNDER_THE_TOP.contains(&words[1].wrapping_sub(words[*at]));
            // In a thread's own record, `stktopsp` is 0.
            let top = WORDS_THAT_MAY_BE_STACK_TOP.rev().find(is_top).filter(|top| words[top + ID] > 0);
            let goroutine = top
                .map(|top| Goroutine { id: (words[top + STATUS] & 0xfff != STATUS_DEAD).then_some(words[top + ID]) });
            Some((words[0]..words[1], goroutine))
        };
        self.records.entry(address).or_insert_with(read).as_ref()
    }
}
