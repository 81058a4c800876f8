//! Each sign as a type, with its figures, its name and its sentence.

use std::mem::discriminant;

use crate::model::units::{MonoNanos, Nanos, SECOND};
use crate::text::{byte_rate, count};

/// Silence means something only once the pod would usually have written this many segments.
const MISSED_SEGMENTS: f64 = 10.0;

#[derive(Clone, Debug, PartialEq)]
pub enum StuckSign {
    NoInputOrOutput,
    /// The hot thread writes nothing but log lines. No verdict rests on this alone.
    WithoutWork,
    /// The hot thread has done no work, and has not woken another thread either. `StuckIn` rests on this.
    WithoutHandOver,
    FloodsLog,
    OnlyRetries,
    StuckIn {
        function: String,
    },
    InOneRequest {
        server: String,
    },
    Repeats,
    StoppedAnswering {
        waiting: usize,
    },
    StoppedAccepting {
        port: Option<u16>,
        queue: u32,
    },
    RequestLeftOpen {
        requests: usize,
    },
    WorkerNeverWaits {
        processes: usize,
    },
    StoppedConsuming,
    RetriesWithoutPause {
        per_second: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProgressSign {
    WorkingIn { function: String },
    ReadsOrWrites,
    Logs,
    UsesFiles { bytes_per_second: u64 },
    TrafficRose { direction: &'static str },
}

/// A sign of being stuck that one step shows.
#[derive(Clone, Debug)]
pub struct SignFinding {
    pub sign: StuckSign,
    /// The listener, connection or thread that shows the sign, or 0 for the whole pod. The sign continues only while
    /// every step has the same subject.
    subject: u64,
    /// How long the sign must hold, however short `forSeconds` is.
    pub min_duration: Nanos,
    /// The sign is not known to have held before this time, whatever the earlier steps showed.
    pub not_before: MonoNanos,
}

impl SignFinding {
    pub fn new(sign: StuckSign) -> SignFinding {
        SignFinding { sign, subject: 0, min_duration: 0, not_before: MonoNanos::ORIGIN }
    }

    pub fn shown_by(self, subject: u64) -> SignFinding {
        SignFinding { subject, ..self }
    }

    pub fn not_before(self, not_before: MonoNanos) -> SignFinding {
        SignFinding { not_before: not_before.max(self.not_before), ..self }
    }

    /// For a sign that rests on silence, in a pod whose work used to cause so many segments a second.
    pub fn with_usual_rate(self, usual_segments: f64) -> Option<SignFinding> {
        (usual_segments > 0.0)
            .then(|| SignFinding { min_duration: (MISSED_SEGMENTS / usual_segments * SECOND as f64) as _, ..self })
    }

    pub fn continues(&self, earlier: &SignFinding) -> bool {
        (discriminant(&self.sign), self.subject) == (discriminant(&earlier.sign), earlier.subject)
    }
}

impl StuckSign {
    /// Whether this sign can be found without a count of the hot thread's system calls.
    pub fn is_found_without_a_count(&self) -> bool {
        use StuckSign::*;
        let is_counted = matches!(self, NoInputOrOutput | WithoutWork | WithoutHandOver | FloodsLog | OnlyRetries);
        !is_counted && !matches!(self, StuckIn { .. } | InOneRequest { .. })
    }

    pub fn name(&self) -> &'static str {
        match self {
            StuckSign::NoInputOrOutput | StuckSign::WithoutWork | StuckSign::WithoutHandOver => "no_input_or_output",
            StuckSign::FloodsLog => "floods_log",
            StuckSign::OnlyRetries | StuckSign::RetriesWithoutPause { .. } => "retries_without_pause",
            StuckSign::StuckIn { .. } => "stuck_in",
            StuckSign::InOneRequest { .. } | StuckSign::RequestLeftOpen { .. } => "request_never_ends",
            StuckSign::Repeats => "repeats",
            StuckSign::StoppedAnswering { .. } => "stopped_answering",
            StuckSign::StoppedAccepting { .. } => "stopped_accepting",
            StuckSign::WorkerNeverWaits { .. } => "worker_never_waits",
            StuckSign::StoppedConsuming => "stopped_consuming",
        }
    }

    /// `time` is for how long it has held.
    pub fn sentence(&self, time: &str) -> String {
        match self {
            StuckSign::NoInputOrOutput => format!("its hot thread has read and written nothing for {time}"),
            StuckSign::WithoutWork | StuckSign::WithoutHandOver => {
                format!("its hot thread has done no more than log for {time}")
            }
            StuckSign::FloodsLog => format!("its hot thread has only flooded its log for {time}"),
            StuckSign::OnlyRetries => format!("its hot thread has only tried to connect, again and again, for {time}"),
            StuckSign::StuckIn { function } => {
                format!(
                    "its hot thread has been in {function} for {time} with no output but log lines, and its annotation stuck-in names that function"
                )
            }
            StuckSign::InOneRequest { server } => {
                format!("its hot thread has been in one {server} request or job for {time}, with no input or output")
            }
            StuckSign::Repeats => format!("its hot thread has gone through the same states for {time}"),
            StuckSign::StoppedAnswering { waiting } => {
                format!(
                    "it used to answer, and has sent nothing for {time} with {} waiting",
                    count(*waiting, "request")
                )
            }
            StuckSign::StoppedAccepting { port, queue } => {
                let listener = port.map_or("its unix socket".into(), |port| format!("port {port}"));
                format!(
                    "connections have queued on {listener} for {time}, {queue} by now, and it serves no client there"
                )
            }
            StuckSign::RequestLeftOpen { requests } => {
                let connections = count(*requests, "connection");
                format!(
                    "it has held {connections} open for {time} after the client left, so a request may be unfinished"
                )
            }
            StuckSign::WorkerNeverWaits { processes } => {
                format!("one of its {processes} worker processes has not waited for work for {time}")
            }
            StuckSign::StoppedConsuming => {
                format!("it used to talk to other services, and has sent no more than answers to probes for {time}")
            }
            StuckSign::RetriesWithoutPause { per_second } => {
                format!(
                    "it has tried to connect {per_second} times a second for {time}, and nearly every attempt has failed"
                )
            }
        }
    }
}

impl ProgressSign {
    pub fn name(&self) -> &'static str {
        match self {
            ProgressSign::WorkingIn { .. } => "working_in",
            ProgressSign::ReadsOrWrites | ProgressSign::Logs => "reads_or_writes",
            ProgressSign::UsesFiles { .. } => "uses_files",
            ProgressSign::TrafficRose { .. } => "traffic_rose",
        }
    }

    pub fn sentence(&self) -> String {
        match self {
            ProgressSign::WorkingIn { function } => {
                format!("it runs in {function}, which its annotation working-in names")
            }
            ProgressSign::ReadsOrWrites => "its hot thread reads, writes or finishes its tasks".into(),
            ProgressSign::Logs => "its hot thread writes log lines".into(),
            ProgressSign::UsesFiles { bytes_per_second } => {
                format!("it reads or writes files, at {}", byte_rate(*bytes_per_second))
            }
            ProgressSign::TrafficRose { direction } => format!("the traffic that it {direction} rose with its CPU use"),
        }
    }
}
