//! One look at a process. This runs in the child.

use std::io::{BufWriter, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::confine::{Borrowing, confine};
use crate::files::FilePositions;
use crate::inspection::{Repetition, Sockets, Target};
use crate::process::{Identity, PodProcess};
use crate::{file_access, repeats, requests, stack};

const MIB_FOR_A_STACK: u64 = 96;
const MIB_FOR_OTHER_LOOKS: u64 = 48;

#[derive(Serialize, Deserialize)]
pub enum Task {
    Stack(Target),
    /// With what the last look of this kind left for the next.
    Progress(Target, Option<String>),
    Requests(Target, Sockets),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    pub repetition: Option<Repetition>,
    pub file_bytes_per_cpu_second: u64,
    /// Why no repetition could be looked for.
    pub failure: Option<String>,
    /// It has values from the process, so it never leaves the inspector.
    pub for_next_look: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct LastLook {
    identity: Identity,
    files: FilePositions,
    baseline: Option<repeats::Baseline>,
}

pub fn main() -> Result<()> {
    let task = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)?;
    match task {
        Task::Stack(_) => confine(MIB_FOR_A_STACK, Borrowing::Refused)?,
        Task::Progress(..) => confine(MIB_FOR_OTHER_LOOKS, Borrowing::Refused)?,
        Task::Requests(..) => confine(MIB_FOR_OTHER_LOOKS, Borrowing::Allowed)?,
    }
    match task {
        Task::Stack(target) => reply(&target, stack::take),
        Task::Progress(target, last) => reply(&target, |process| progress(process, last.as_deref())),
        Task::Requests(target, sockets) => reply(&target, |process| requests::ages(process, &sockets)),
    }
}

fn reply<T: Serialize>(target: &Target, look: impl FnOnce(&PodProcess) -> Result<T>) -> Result<()> {
    let result = PodProcess::open(target).and_then(|process| {
        let found = file_access::restrict_to(process.id).and_then(|()| look(&process));
        process.check_unchanged().and(found)
    });
    let mut output = BufWriter::new(std::io::stdout());
    serde_json::to_writer(&mut output, &result.map_err(|error| format!("{error:#}")))?;
    Ok(output.flush()?)
}

fn progress(process: &PodProcess, last: Option<&str>) -> Result<Progress> {
    let last: Option<LastLook> = last.map(serde_json::from_str).transpose()?;
    let last = last.filter(|last| last.identity == process.identity);
    let files = FilePositions::read(process)?;
    let file_bytes_per_cpu_second = last.as_ref().map_or(0, |last| files.bytes_per_cpu_second_since(&last.files));
    let (baseline, failure) = match repeats::look(process, last.and_then(|last| last.baseline)) {
        Ok(found) => (found, None),
        Err(error) => (None, Some(format!("{error:#}"))),
    };
    let repetition = baseline.as_ref().and_then(|baseline| baseline.repetition);
    let for_next_look = Some(serde_json::to_string(&LastLook { identity: process.identity, files, baseline })?);
    Ok(Progress { repetition, file_bytes_per_cpu_second, failure, for_next_look })
}
