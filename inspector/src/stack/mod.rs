//! The commonest stack of a process's hottest thread, in the program's own language.

mod dotnet;
mod frame;
mod go;
mod java;
mod native;
mod node;
mod php;
mod python;
mod registers;
mod requests;
mod ruby;
mod runtime;
mod summary;

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use self::native::NativeCode;
use self::runtime::{HotThread, Runtime};
use self::summary::{commonest, most_frequent, shown};
use crate::go::GoTable;
use crate::goroutine::{Goroutines, ThreadId};
use crate::inspection::Stack;
use crate::process::PodProcess;
use crate::sampler::{Sample, Sampler, Settings};

const DID_NOT_RUN: &str = "its hot thread did not run while it was sampled";
const SAMPLES: usize = 15;
/// Other threads can take a short run of samples. So more are taken, until the hottest thread has this many.
const SAMPLES_OF_THE_HOTTEST: usize = 8;
const MAX_SAMPLES: usize = 4 * SAMPLES;
/// Under a limit of 10m, that is time for `SAMPLES`.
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
    let (samples, refusal) = sample(process, hottest).map_or_else(|error| (Vec::new(), Some(error)), |it| (it, None));
    let owners = || samples.iter().map(|(owner, _)| *owner);
    let unsampled = if let Some(ThreadId::Kernel(id)) = hottest { id } else { process.hottest_thread };
    let sampled = hottest.filter(|it| owners().any(|owner| owner == *it)).or(most_frequent(owners()));
    let thread = sampled.unwrap_or(ThreadId::Kernel(unsampled));
    let samples = Vec::from_iter(samples.iter().filter(|(owner, _)| *owner == thread).map(|(_, sample)| sample));
    let hot = HotThread { id: samples.first().map_or(unsampled, |sample| sample.thread), samples };

    let found = runtime::find(process).map(|runtime| runtime?.stacks(&hot));
    let mut native = NativeCode::new(process, found.is_some());
    let (stacks, cause) = match found {
        Some(Ok(stacks)) if !stacks.is_empty() => (Ok(stacks), None),
        Some(Err(cause)) => (native.stacks(&hot), Some(cause)),
        _ => (native.stacks(&hot), None),
    };
    let (stacks, cause) = match stacks {
        Ok(stacks) => (stacks, cause),
        Err(error) => (Vec::new(), cause.or(Some(error))),
    };
    let frames = match (commonest(stacks), &cause) {
        (None, None) => return Err(refusal.unwrap_or_else(|| anyhow!(DID_NOT_RUN))),
        (frames, _) => frames.unwrap_or_default(),
    };
    let server = requests::server(process, &frames).map(String::from);
    Ok(StackFound { thread, server, stack: shown(process, frames, cause) })
}

/// Each sample, with the thread or goroutine that ran.
fn sample(process: &PodProcess, hottest: Option<ThreadId>) -> Result<Vec<(ThreadId, Sample)>> {
    let (mut sampler, end) = (Sampler::start(process, &[], &SETTINGS)?, Instant::now() + PATIENCE);
    let (mut samples, go, mut goroutines) = (Vec::new(), GoTable::find(process), Goroutines::new(process));
    loop {
        let more = sampler.take(SAMPLES, end.saturating_duration_since(Instant::now()), || {})?;
        let is_last = more.len() < SAMPLES || samples.len() + more.len() >= MAX_SAMPLES;
        let mut owner = |it: &Sample| {
            go.as_ref().and_then(|table| goroutines.owner(it, table)).unwrap_or(ThreadId::Kernel(it.thread))
        };
        samples.extend(more.into_iter().map(|sample| (owner(&sample), sample)));
        let of_hottest = samples.iter().filter(|(owner, _)| hottest.is_none_or(|it| it == *owner)).count();
        if is_last || of_hottest >= SAMPLES_OF_THE_HOTTEST {
            return Ok(samples);
        }
    }
}
