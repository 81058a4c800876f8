//! The messages between the desk, which decides what is due, and whatever carries it out.

use std::time::Duration;

use crate::detect::tracker::Suspect;
use crate::model::hold::Hold;
use crate::model::pod::{Uid, Workload};

/// A pod's UID and a policy's.
pub type CaseKey = (Uid, Uid);

impl Suspect {
    pub fn key(&self) -> CaseKey {
        (self.pod.uid.clone(), self.policy.uid.clone())
    }
}

/// A hot pod's entry in its workload's census.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub census: String,
    pub tag: String,
    /// How long it stays after the pod was last seen hot, so that a flicker is not taken for calm.
    pub linger: Duration,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub suspect: Suspect,
    pub dry_run: bool,
    /// Known from an earlier attempt.
    pub workload: Option<Workload>,
    /// Attempts in a row that came to the same hold.
    pub tries: u32,
    /// An earlier attempt claimed a turn in vain, so check without writing before claiming again.
    pub wary: bool,
}

#[derive(Clone, Debug)]
pub enum Job {
    Reap(Attempt),
    Mark(Attempt),
    Unmark(Mark),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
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
    Marked(Mark),
    Unmarked,
}

#[derive(Clone, Debug)]
pub struct Finished {
    pub job: Job,
    pub outcome: Outcome,
}

/// The `result` label of `cpu_reaper_reaps_total`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Done,
    DryRun,
    Refused,
    Failed,
}

impl Fate {
    pub const ALL: [Fate; 4] = [Fate::Done, Fate::DryRun, Fate::Refused, Fate::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Fate::Done => "done",
            Fate::DryRun => "dry_run",
            Fate::Refused => "refused",
            Fate::Failed => "failed",
        }
    }
}

/// Something that people should hear of.
#[derive(Clone, Debug)]
pub struct Notice {
    pub suspect: Suspect,
    pub workload: Option<Workload>,
    pub dry_run: bool,
    pub news: News,
}

#[derive(Clone, Debug, PartialEq)]
pub enum News {
    Reaped {
        strikes: u32,
    },
    /// A hold began.
    Held(Hold),
    /// A request to remove the pod was refused or failed.
    Missed(Fate),
}
