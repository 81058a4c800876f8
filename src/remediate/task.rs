//! The messages between the desk, which decides what is due, and whatever carries it out.

use std::time::Duration;

use crate::model::candidate::Candidate;
use crate::model::hold::Hold;
use crate::model::pod::Workload;

/// A hot pod's entry in its workload's census.
#[derive(Clone, Debug, PartialEq)]
pub struct HotMarker {
    pub census: String,
    pub tag: String,
    /// How long it stays after the pod was last seen hot, so that a flicker is not taken for calm.
    pub keep_for: Duration,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub candidate: Candidate,
    pub dry_run: bool,
    /// Known from an earlier attempt.
    pub workload: Option<Workload>,
    /// Attempts in a row that came to the same hold.
    pub tries: u32,
    /// An earlier attempt claimed a turn in vain, so check without writing before claiming again.
    pub preflight: bool,
}

#[derive(Clone, Debug)]
pub enum Task {
    Reap(Attempt),
    Mark(Attempt),
    Unmark(HotMarker),
}

#[derive(Clone, Debug, PartialEq)]
pub enum TaskResult {
    /// With the number of replacements reaped in a row, this one included.
    Reaped {
        strikes: u32,
    },
    /// A guard said no.
    Held(Hold),
    /// The API server said no.
    Refused(Hold),
    /// The request to remove the pod went wrong.
    Failed(Hold),
    /// The pod is gone or going, and not by this attempt.
    Gone,
    /// Something changed since the verdict; look again.
    Stale,
    Marked(HotMarker),
    Unmarked,
}

#[derive(Clone, Debug)]
pub struct Finished {
    pub task: Task,
    pub outcome: TaskResult,
}
