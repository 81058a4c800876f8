//! Which of a process's samples belong to the loop that makes it hot, and not to work beside that.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::go::GoTable;
use crate::process::PodProcess;
use crate::sampler::{GOROUTINE, Sample};

/// A thread with this share of the samples is a part of the loop, and has to repeat itself too. So a thread that spins
/// while another computes is not taken for stuck.
pub const SHARE_OF_A_PART: f64 = 0.2;
/// How much of a thread's stack is watched.
const STACK_BYTES: u64 = 64 << 10;
/// The loop's calls seldom take more of it than this.
const CALL_BYTES: u64 = 2 << 10;
/// A goroutine calls the runtime in every round if it spends this share of its time there.
const SHARE_IN_RUNTIME: f64 = 0.3;
const GO_POLLING_FUNCTIONS: [&str; 2] = ["runtime.selectnb", "runtime.Gosched"];

#[derive(Default)]
pub struct HotLoop<'a> {
    /// Without those in Go's runtime, which counts its rounds and draws random numbers whatever the program does.
    pub samples: Vec<&'a Sample>,
    /// The ids of its threads, or the addresses of its goroutines.
    pub members: Vec<u64>,
    /// Of all the process's samples.
    pub share: f64,
    /// The part of each stack that stays in use.
    pub stacks: Vec<Range<u64>>,
    /// A Go function keeps nothing in registers across a call. After one, they hold what the runtime left there.
    pub keeps_state_on_stack: bool,
    /// The register that points to the runtime's own state.
    pub runtime_register: Option<usize>,
    /// Whether it asks Go's runtime for a message without waiting, or for another goroutine's turn.
    pub polls_in_go: bool,
}

impl<'a> HotLoop<'a> {
    /// None if the process's time is shared out among many threads.
    pub fn of(process: &PodProcess, go: Option<&GoTable>, samples: &'a [Sample]) -> Option<HotLoop<'a>> {
        go.and_then(|go| HotLoop::of_goroutines(process, go, samples)).or_else(|| HotLoop::of_threads(process, samples))
    }

    /// Whether a later sample is on one of the loop's stacks.
    pub fn includes(&self, sample: &Sample) -> bool {
        self.stacks.iter().any(|stack| stack.start.abs_diff(sample.stack_pointer()) < CALL_BYTES)
    }

    /// The earlier and the later samples of each of its threads.
    pub fn halves(&self) -> (Vec<&'a Sample>, Vec<&'a Sample>) {
        let middle = self.samples.iter().map(|sample| sample.number).sum::<usize>() / self.samples.len().max(1);
        self.samples.iter().partition(|sample| sample.number < middle)
    }

    fn of_threads(process: &PodProcess, all: &'a [Sample]) -> Option<HotLoop<'a>> {
        let parts = parts(all, |sample| sample.thread as u64);
        let stack = |part: &Vec<&Sample>| {
            let start = lasting_part_of_stack(part.iter().map(|sample| sample.stack_pointer()))?;
            Some(start..process.map_at(start)?.address.1.min(start.saturating_add(STACK_BYTES)))
        };
        let stacks = parts.values().map(stack).collect::<Option<_>>()?;
        let members = parts.keys().copied().collect();
        let samples = Vec::from_iter(parts.into_values().flatten());
        let share = samples.len() as f64 / all.len() as f64;
        (share > 0.0).then_some(HotLoop { samples, members, share, stacks, ..HotLoop::default() })
    }

    /// A goroutine moves from thread to thread.
    fn of_goroutines(process: &PodProcess, go: &GoTable, all: &'a [Sample]) -> Option<HotLoop<'a>> {
        let addresses = BTreeSet::from_iter(all.iter().map(Sample::instruction));
        let names =
            BTreeMap::from_iter(addresses.into_iter().filter_map(|at| Some((at, go.name(&go.function_at(at)?)?))));
        let is_in =
            |sample: &Sample, start: &str| names.get(&sample.instruction()).is_some_and(|it| it.starts_with(start));
        let mut hot = HotLoop { keeps_state_on_stack: true, runtime_register: Some(GOROUTINE), ..HotLoop::default() };
        for (goroutine, part) in parts(all, Sample::goroutine) {
            let stack = process.word(goroutine)?..process.word(goroutine.checked_add(8)?)?;
            let pointers = part.iter().map(|sample| sample.stack_pointer());
            let start = lasting_part_of_stack(pointers.filter(|pointer| stack.contains(pointer)))?;
            let own = Vec::from_iter(part.iter().copied().filter(|sample| !is_in(sample, "runtime")));
            hot.members.push(goroutine);
            hot.stacks.push(start..stack.end.min(start.saturating_add(STACK_BYTES)));
            hot.keeps_state_on_stack &= own.len() as f64 <= (1.0 - SHARE_IN_RUNTIME) * part.len() as f64;
            hot.polls_in_go |= part.iter().any(|sample| GO_POLLING_FUNCTIONS.iter().any(|name| is_in(sample, name)));
            hot.share += part.len() as f64 / all.len() as f64;
            hot.samples.extend(own);
        }
        (hot.share > 0.0).then_some(hot)
    }
}

/// Gives the lowest address of the part of a stack that stays in use. Frames below that come and go, so they hold no progress, and much that is left over. The few
/// highest pointers may be from a signal handler's stack.
fn lasting_part_of_stack(pointers: impl Iterator<Item = u64>) -> Option<u64> {
    let mut pointers = Vec::from_iter(pointers);
    pointers.sort_unstable();
    pointers.get(pointers.len() * 98 / 100).copied()
}

/// The samples by their key, without the keys that are rare.
fn parts(samples: &[Sample], key: impl Fn(&Sample) -> u64) -> BTreeMap<u64, Vec<&Sample>> {
    let mut parts: BTreeMap<u64, Vec<&Sample>> = BTreeMap::new();
    samples.iter().for_each(|sample| parts.entry(key(sample)).or_default().push(sample));
    parts.retain(|_, part| part.len() as f64 >= SHARE_OF_A_PART * samples.len() as f64);
    parts
}
