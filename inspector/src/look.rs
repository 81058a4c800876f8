//! One look at a process, or the count of its system calls. This runs in the child.

use std::io::{BufWriter, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::activity::{self, SystemCallExit};
use crate::confine::{confine, limit_time};
use crate::goroutine::ThreadId;
use crate::inspection::{Repetition, Target};
use crate::process::{Identity, PodProcess};
use crate::{file_access, repeats, stack};

const MIB_FOR_A_STACK: u64 = 96;
const MIB_FOR_OTHER_LOOKS: u64 = 48;

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// With the hottest thread, if the count has found it yet.
    Stack(Target, Option<ThreadId>),
    /// With the hot threads and their shares, and what the last look of this kind left for the next.
    Repeats(Target, Vec<(ThreadId, f64)>, Option<String>),
    Count(Target, SystemCallExit),
}

#[derive(Default, Serialize, Deserialize)]
pub struct RepeatsFound {
    pub repetition: Option<Repetition>,
    /// This has values from the process's memory, so it must never leave the inspector.
    pub for_next_look: Option<String>,
}

pub fn main() -> Result<()> {
    match serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)? {
        Task::Stack(target, hottest) => look(&target, MIB_FOR_A_STACK, |process| stack::take(process, hottest)),
        Task::Repeats(target, hot, last) => {
            look(&target, MIB_FOR_OTHER_LOOKS, |process| look_for_repetition(process, &hot, last.as_deref()))
        }
        Task::Count(target, tracepoint) => {
            let count = |process| activity::count(&process, tracepoint, |report| reply(Ok(report)));
            reply(open(&target, MIB_FOR_OTHER_LOOKS).and_then(count))
        }
    }
}

fn open(target: &Target, memory_mib: u64) -> Result<PodProcess> {
    confine(memory_mib)?;
    let process = PodProcess::open(target)?;
    file_access::restrict_to(process.id).map(|()| process)
}

fn look<T: Serialize>(target: &Target, memory_mib: u64, find: impl FnOnce(&PodProcess) -> Result<T>) -> Result<()> {
    limit_time()?;
    reply(open(target, memory_mib).and_then(|process| {
        let found = find(&process);
        process.check_unchanged().and(found)
    }))
}

/// One line of JSON.
fn reply<T: Serialize>(result: Result<T>) -> Result<()> {
    let mut output = BufWriter::new(std::io::stdout());
    serde_json::to_writer(&mut output, &result.map_err(|error| format!("{error:#}")))?;
    writeln!(output)?;
    Ok(output.flush()?)
}

fn look_for_repetition(process: &PodProcess, hot: &[(ThreadId, f64)], last: Option<&str>) -> Result<RepeatsFound> {
    let last: Option<(Identity, repeats::Baseline)> = last.map(serde_json::from_str).transpose()?;
    let last = last.filter(|(identity, _)| *identity == process.identity).map(|(_, baseline)| baseline);
    let baseline = repeats::look(process, hot, last)?;
    Ok(RepeatsFound {
        repetition: baseline.as_ref().and_then(|baseline| baseline.repetition),
        for_next_look: baseline.map(|baseline| serde_json::to_string(&(process.identity, baseline))).transpose()?,
    })
}
