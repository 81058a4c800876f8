//! The commonest stack of a process's hottest thread, in the program's own language.

mod frame;
mod interpreters;
mod java;
mod native;
mod perf_map;
mod registers;
mod requests;
mod unwind;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use self::frame::Frame;
use self::unwind::Unwinder;
use crate::goroutine::{Goroutines, ThreadId};
use crate::inspection::{MAX_FRAMES, Stack};
use crate::process::PodProcess;
use crate::sampler::{Sampler, Settings};

const DID_NOT_RUN: &str = "the process did not run while it was sampled";
const SAMPLES: usize = 15;
/// Under a limit of 10m, that is time for that many samples.
const PATIENCE: Duration = Duration::from_secs(3);
/// What lies deeper in a stack changes seldom, and is read from the running process.
const SETTINGS: Settings =
    Settings { period: Duration::from_micros(1300), stack_bytes: 7 << 10, buffer_bytes: 32 << 10, batch: 1 };

#[derive(Serialize, Deserialize)]
pub struct StackFound {
    pub stack: Stack,
    pub thread: ThreadId,
    /// The server whose request that thread is in.
    pub server: Option<String>,
}

/// `hottest` is the thread to look at, if that is known better than from the agent.
pub fn take(process: &PodProcess, hottest: Option<ThreadId>) -> Result<StackFound> {
    let thread = if let Some(ThreadId::Kernel(thread)) = hottest { thread } else { process.hottest_thread };
    let (thread, stacks) = match interpreters::stacks(process, thread) {
        stacks if stacks.is_empty() => sampled_stacks(process, hottest)?,
        stacks => (ThreadId::Kernel(thread), stacks),
    };
    let frames = commonest(stacks).context(DID_NOT_RUN)?;
    Ok(StackFound { thread, server: requests::server(&frames).map(String::from), stack: shown(process, frames) })
}

fn shown(process: &PodProcess, mut frames: Vec<Frame>) -> Stack {
    // What lies outside the program's own frames only started the thread.
    frames.truncate(frames.iter().rposition(|frame| !frame.is_library).map_or(frames.len(), |last| last + 1));
    let innermost = frames.iter().position(|frame| !frame.is_library).unwrap_or(0);
    let location = Some(innermost).filter(|at| frames[*at].is_named);
    // A library can be many calls deep, and the program's own frames matter more.
    let left_out = innermost.saturating_sub(MAX_FRAMES / 2);
    Stack {
        location: location.map(|at| frames[at].to_string()),
        frames: frames.iter().skip(left_out).take(MAX_FRAMES).map(Frame::to_string).collect(),
        advice: location.is_none().then(|| advice(process)),
    }
}

fn sampled_stacks(process: &PodProcess, hottest: Option<ThreadId>) -> Result<(ThreadId, Vec<Vec<Frame>>)> {
    let samples = Sampler::start(process, &[], &SETTINGS)?.take(SAMPLES, PATIENCE, || {})?;
    let mut unwinder = Unwinder::new(process);
    let mut goroutines = unwinder.is_go().then(|| Goroutines::new(process));
    let owner = |sample| goroutines.as_mut().and_then(|it| it.owner(sample)).unwrap_or(ThreadId::Kernel(sample.thread));
    let owners = Vec::from_iter(samples.iter().map(owner));
    let thread =
        hottest.filter(|it| owners.contains(it)).or(most_frequent(owners.iter().copied())).context(DID_NOT_RUN)?;
    let own = samples.iter().zip(owners).filter(|(_, owner)| *owner == thread);
    Ok((thread, own.map(|(sample, _)| unwinder.frames(sample)).collect()))
}

/// The commonest chain of functions, with its commonest lines. A recursion's frames are given once.
fn commonest(mut stacks: Vec<Vec<Frame>>) -> Option<Vec<Frame>> {
    for stack in &mut stacks {
        let mut seen = std::collections::BTreeSet::new();
        stack.retain(|frame| seen.insert(frame.clone()));
    }
    // A sample that was taken just as a function began or ended may have lost its callers.
    let is_whole = |stack: &Vec<Frame>| stack.iter().any(Frame::is_own);
    let needs_own = stacks.iter().filter(|stack| is_whole(stack)).count() * 4 >= stacks.len();
    stacks.retain(|stack| !stack.is_empty() && (is_whole(stack) || !needs_own));
    // The calls into libraries can differ in every sample, so the program's own function is chosen first.
    let own_function = |stack: &Vec<Frame>| stack.iter().find(|frame| !frame.is_library).map(|it| it.function.clone());
    let hottest = most_frequent(stacks.iter().map(own_function))?;
    stacks.retain(|stack| own_function(stack) == hottest);
    let functions = |stack: &Vec<Frame>| Vec::from_iter(stack.iter().map(|frame| frame.function.clone()));
    let chain = most_frequent(stacks.iter().map(functions))?;
    most_frequent(stacks.into_iter().filter(|stack| functions(stack) == chain))
}

fn most_frequent<T: Ord>(items: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(item, _)| item)
}

fn advice(process: &PodProcess) -> String {
    let id = process.id_in_container(process.id).unwrap_or(1);
    let maps = |start: &str| process.find_mapped(|name| name.starts_with(start)).is_some();
    if maps("libcoreclr") {
        format!("For names, set DOTNET_PerfMapEnabled=1, or run dotnet-stack report -p {id} in a kept pod.")
    } else if maps("node") || maps("libnode") {
        format!("For names, set NODE_OPTIONS=--perf-basic-prof, or run node inspect -p {id} in a kept pod.")
    } else if maps("libjvm") {
        format!("For Java's names, run jcmd {id} Thread.print in a kept pod.")
    } else {
        format!("For names, build with symbols, or run gdb -p {id} -batch -ex 'thread apply all bt' in a kept pod.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commonest_own_function_wins_though_each_of_its_stacks_is_rare() {
        let stack = |names: &str| {
            Vec::from_iter(names.split(' ').map(|name| Frame::new(name, "", None).in_library(name.starts_with("std"))))
        };
        let stacks = ["std1 main", "std1 main", "std2 drain drain main", "std3 drain main", "std4 drain main", "std5"];
        assert_eq!(commonest(stacks.map(stack).into()), Some(stack("std4 drain main")));
    }
}
