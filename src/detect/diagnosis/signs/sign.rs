//! Each sign as a type, with its figures, its name and its sentence.

use crate::api::diagnosis::RETRIES_WITHOUT_PAUSE;
use crate::model::units::{MonoNanos, Nanos, SECOND};
use crate::text::{byte_rate, count};

/// Silence means something only once the pod would usually have written this many segments.
const MISSED_SEGMENTS: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StuckSign {
    StoppedAnswering { waiting: usize },
    StoppedAccepting { port: Option<u16>, queue: u32 },
    RequestNeverEnds { requests: usize },
    WorkerNeverWaits { processes: usize },
    StoppedConsuming,
    RetriesWithoutPause { per_second: u64 },
    Repeats,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProgressSign {
    UsesFiles { bytes_per_second: u64 },
    TrafficRose { direction: &'static str },
    StillAnswers,
    StillConsumes,
}

/// A sign of being stuck that held for all of one step.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub sign: StuckSign,
    /// The listener, connection or thread that shows it, or 0 for the whole pod. It must be the same in every step.
    pub subject: u64,
    /// A sign can have conditions that one observation may miss by chance. They must be met in some step, not in all.
    pub is_confirmed: bool,
    /// How long it must hold, however short `forSeconds` is.
    pub min_duration: Nanos,
    /// It is not known to have held before this time, whatever the earlier steps showed.
    pub not_before: MonoNanos,
}

impl Finding {
    pub(super) fn new(sign: StuckSign, subject: u64, is_confirmed: bool) -> Finding {
        Finding { sign, subject, is_confirmed, min_duration: 0, not_before: 0 }
    }

    /// For a sign that rests on silence, in a pod whose work used to cause so many segments a second.
    pub(super) fn with_usual_rate(self, usual_segments: f64) -> Option<Finding> {
        (usual_segments > 0.0)
            .then(|| Finding { min_duration: (MISSED_SEGMENTS / usual_segments * SECOND as f64) as _, ..self })
    }
}

impl StuckSign {
    pub fn name(self) -> &'static str {
        match self {
            StuckSign::StoppedAnswering { .. } => "stopped_answering",
            StuckSign::StoppedAccepting { .. } => "stopped_accepting",
            StuckSign::RequestNeverEnds { .. } => "request_never_ends",
            StuckSign::WorkerNeverWaits { .. } => "worker_never_waits",
            StuckSign::StoppedConsuming => "stopped_consuming",
            StuckSign::RetriesWithoutPause { .. } => RETRIES_WITHOUT_PAUSE,
            StuckSign::Repeats => "repeats",
        }
    }

    /// `time` is for how long it has held.
    pub fn sentence(self, time: &str) -> String {
        match self {
            StuckSign::StoppedAnswering { waiting } => {
                format!("it used to answer, and has sent nothing for {time} with {} waiting", count(waiting, "request"))
            }
            StuckSign::StoppedAccepting { port, queue } => {
                let listener = port.map_or("its unix socket".into(), |port| format!("port {port}"));
                format!("it has accepted nothing on {listener} for {time}, with {} waiting", count(queue, "connection"))
            }
            StuckSign::RequestNeverEnds { requests } => {
                let requests = count(requests, "request");
                format!(
                    "{time} after the client left it still has {requests} unfinished, and no other load explains its CPU use"
                )
            }
            StuckSign::WorkerNeverWaits { processes } => {
                format!(
                    "one of its {processes} worker processes has not come back for work for {time}, and no client waits for it"
                )
            }
            StuckSign::StoppedConsuming => {
                format!("it used to talk to other services, and has taken no work and sent no result for {time}")
            }
            StuckSign::RetriesWithoutPause { per_second } => {
                format!("it has tried to connect {per_second} times a second for {time}, and every attempt has failed")
            }
            StuckSign::Repeats => format!("its hottest thread has gone through the same states for {time}"),
        }
    }
}

impl ProgressSign {
    pub fn name(self) -> &'static str {
        match self {
            ProgressSign::UsesFiles { .. } => "uses_files",
            ProgressSign::TrafficRose { .. } => "traffic_rose",
            ProgressSign::StillAnswers => "still_answers",
            ProgressSign::StillConsumes => "still_consumes",
        }
    }

    pub fn sentence(self) -> String {
        match self {
            ProgressSign::UsesFiles { bytes_per_second } => {
                format!("it reads or writes files, at {}", byte_rate(bytes_per_second))
            }
            ProgressSign::TrafficRose { direction } => format!("what it {direction} rose with its CPU use"),
            ProgressSign::StillAnswers => "it still answers, and leaves no request unfinished".into(),
            ProgressSign::StillConsumes => "its only thread still talks to other services".into(),
        }
    }
}
