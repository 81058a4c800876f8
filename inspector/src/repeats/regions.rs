//! Chooses the memory in which a loop could keep its progress.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use procfs::process::MMPermissions;
use serde::{Deserialize, Serialize};

use super::hot_loop::HotLoop;
use super::instructions::{Code, Effects};
use crate::process::{PodProcess, mapped_file};
use crate::sampler::Sample;

/// Memory is chosen in blocks of this many bytes.
const BLOCK: u64 = 8;
const MAX_BYTES: u64 = 192 << 10;
/// A block is watched if this share of the samples lead to it. Rarer ones belong to the runtime's housekeeping.
const SHARE_OF_SAMPLES: f64 = 0.01;
/// The bytes that are watched where a register points, which cover a small object's fields.
const OBJECT_BYTES: u64 = 32;
/// The bytes that are watched on each side of an address in the heap that the loop writes to. The same object's other fields,
/// or an interpreted function's other variables, are there.
const AROUND_A_WRITE: u64 = 96;
/// Writes to this many places in one page may be to an interpreter's stack. In a recursion, the only calls that show
/// progress are far from those that run.
const WRITES_TO_A_STACK: usize = 8;
const AROUND_A_STACK: u64 = 16 << 10;
const PAGE: u64 = 4096;
/// What lies this far below the stack pointer is left over from calls and signal handlers.
const LEFT_OVER_BYTES: u64 = 32 << 10;

/// In order, and apart from each other.
#[derive(Serialize, Deserialize)]
pub struct Regions(Vec<Range<u64>>);

impl Regions {
    /// The loop's stack, what it reads and writes, what its registers point to, and `more`.
    pub fn of(process: &PodProcess, hot: &HotLoop, code: &Code, more: &[Range<u64>]) -> Regions {
        let mut counts: BTreeMap<u64, usize> = BTreeMap::new();
        let values = hot.samples.iter().flat_map(|sample| sample.registers);
        let stepped_through = values.filter(|value| value % BLOCK == BLOCK / 2).map(|value| value / BLOCK).collect();
        for (sample, effects) in hot.samples.iter().zip(&code.0) {
            let touched = [objects(hot, sample, &stepped_through), accesses(process, hot, effects)].concat();
            let touched = BTreeSet::from_iter(touched.into_iter().flat_map(blocks));
            touched.into_iter().for_each(|block| *counts.entry(block).or_default() += 1);
        }
        counts
            .extend(around_stacks(process, code).into_iter().flat_map(blocks).map(|block| (block, hot.samples.len())));
        let is_left_over = |address: u64| {
            let below = |stack: &Range<u64>| stack.start.saturating_sub(LEFT_OVER_BYTES)..stack.start;
            hot.stacks.iter().any(|stack| below(stack).contains(&address))
        };
        let is_writable = |address| process.map_at(address).is_some_and(|it| it.perms.contains(MMPermissions::WRITE));
        counts.retain(|block, count| {
            let is_common = *count as f64 >= SHARE_OF_SAMPLES * hot.samples.len() as f64;
            is_common && is_writable(block * BLOCK) && !is_left_over(block * BLOCK)
        });
        let variables = code.0.iter().flat_map(|effects| &effects.below_stack_pointer).map(|at| *at..*at + BLOCK);
        let always = hot.stacks.iter().chain(more).cloned().chain(variables).flat_map(blocks);
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for start in BTreeSet::from_iter(counts.into_keys().chain(always)).into_iter().map(|block| block * BLOCK) {
            match ranges.last_mut().filter(|last| last.end == start) {
                Some(last) => last.end += BLOCK,
                None => ranges.push(start..start + BLOCK),
            }
        }
        Regions(ranges)
    }

    /// The address of each word that `read` gives.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|range| range.clone().step_by(4))
    }

    /// None if there is too much, or if a part is gone.
    pub fn read(&self, process: &PodProcess) -> Option<Vec<u32>> {
        let length: u64 = self.0.iter().map(|range| range.end - range.start).sum();
        let mut bytes = (length <= MAX_BYTES).then(|| vec![0; length as usize])?;
        let is_whole = process.read_ranges(&self.0, &mut bytes) == bytes.len();
        is_whole.then(|| bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect())
    }
}

fn blocks(range: Range<u64>) -> Range<u64> {
    range.start / BLOCK..range.end.div_ceil(BLOCK)
}

fn around_stacks(process: &PodProcess, code: &Code) -> Vec<Range<u64>> {
    let written = Vec::from_iter(BTreeSet::from_iter(code.0.iter().flat_map(|effects| &effects.writes).copied()));
    let pages = written.chunk_by(|a, b| a / PAGE == b / PAGE).filter(|writes| writes.len() >= WRITES_TO_A_STACK);
    let stack = |writes: &[u64]| {
        let (start, end) = process.map_at(writes[0]).filter(|map| mapped_file(map).is_none())?.address;
        Some(start.max(writes[0].saturating_sub(AROUND_A_STACK))..end.min(writes[0].saturating_add(AROUND_A_STACK)))
    };
    pages.filter_map(stack).collect()
}

/// What the sample's registers point to. A register that moves in steps of 4 bytes is an interpreter's place in its
/// bytecode, and is left out.
fn objects(hot: &HotLoop, sample: &Sample, stepped_through: &BTreeSet<u64>) -> Vec<Range<u64>> {
    let is_the_programs = |index: usize| Some(index) != hot.runtime_register && !hot.keeps_state_on_stack;
    let values = sample.registers.iter().enumerate().filter(|(index, _)| is_the_programs(*index)).map(|(_, it)| *it);
    values.filter(|value| !stepped_through.contains(&(value / BLOCK))).map(|at| around(at, 0, OBJECT_BYTES)).collect()
}

fn accesses(process: &PodProcess, hot: &HotLoop, effects: &Effects) -> Vec<Range<u64>> {
    let written = |at: &u64| match process.map_at(*at).and_then(mapped_file) {
        None if hot.runtime_register.is_none() => around(*at, AROUND_A_WRITE, AROUND_A_WRITE),
        // Other threads change the neighbours of a global variable, and of an object in Go's heap.
        _ => around(*at, 0, BLOCK),
    };
    effects.reads.iter().map(|at| around(*at, 0, BLOCK)).chain(effects.writes.iter().map(written)).collect()
}

fn around(address: u64, before: u64, after: u64) -> Range<u64> {
    address.saturating_sub(before)..address.saturating_add(after)
}
