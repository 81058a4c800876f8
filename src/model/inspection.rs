//! All that the agent and the inspector share. The inspector compiles this file too, so that neither crate needs a library.
//!
//! A question and its answer are one line of JSON each, over a unix socket. Recordings store the answer, so add fields with
//! defaults, and never rename one.

use serde::{Deserialize, Serialize};

/// Of a question or an answer.
pub const MAX_MESSAGE_BYTES: u64 = 32 << 10;
/// A thread or a process with this share of the CPU time is hot.
pub const SHARE_OF_A_HOT_THREAD: f64 = 0.1;
/// The agent diagnoses no pod that has more threads, and the inspector reads no process that has.
pub const MAX_THREADS: usize = 2000;
/// The seconds from the agent's first question about a hot pod to its second, from that to its third, and between later ones.
pub const SECONDS_BETWEEN_QUESTIONS: [u64; 3] = [5, 9, 18];
pub const MAX_OTHER_PROCESSES: usize = 7;
pub const MAX_FRAMES: usize = 16;
pub const MAX_OTHER_FUNCTIONS: usize = 64;
pub const MAX_FRAME_BYTES: usize = 200;

/// The answer to the question `null`, which the agent asks now and then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InspectorStatus {
    /// Since 1970.
    pub start_seconds: u64,
    /// Why the inspector cannot sample threads on this node.
    pub sampling_refusal: Option<String>,
    /// Why it cannot count their system calls.
    pub tracing_refusal: Option<String>,
}

/// Has the inspector go on looking at a process for a while. It answers at once, with what it has found so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub pod_uid: String,
    pub target: Target,
    /// The pod's other hot processes.
    #[serde(default)]
    pub others: Vec<Target>,
    /// Whatever was found in the pod's earlier hot period no longer counts.
    pub begins_heat: bool,
}

/// A process and its hottest thread. The ids are the node's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub container_id: String,
    pub process: u32,
    pub thread: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inspection {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<Stack>,
    /// When that was taken.
    pub stack_millis_ago: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repetition: Option<Repetition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
    /// Why a look failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// The input and output of a pod's hot threads and goroutines themselves. Each duration ends now, and has no gap in
/// which a call could have been missed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Activity {
    /// Why some of it cannot be seen, worded to follow "as".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_known: Option<String>,
    /// When one of them last ended, or read or wrote anything but a log line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_millis_ago: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_millis_ago: Option<u64>,
    /// When any thread of their processes last wrote to a file or a pipe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process_write_millis_ago: Option<u64>,
    /// For how long they have done no more than log.
    pub without_work_millis: u64,
    /// For how long they have done no more than log, and have woken no other thread.
    pub without_hand_over_millis: u64,
    /// For how long they have neither worked nor logged.
    pub silent_millis: u64,
    /// For how long they have been silent, have woken no other thread, and have not polled.
    pub isolated_millis: u64,
    pub floods_log: bool,
    pub retries_connecting: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
}

/// The one request or job that the hottest thread is in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Request {
    /// The server or job framework whose frames show that, such as `gunicorn`.
    pub server: String,
    pub millis: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stack {
    /// Innermost first, each as `validate_email (shop.py:4)`.
    pub frames: Vec<String>,
    /// The other functions of the stack, for the annotations `stuck-in` and `working-in`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_functions: Vec<String>,
    /// The innermost of the frames that is the owner's code, or else a dependency's, if that has a name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// How to get the names that are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

/// The process has been found in the same states in every look of some time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Repetition {
    /// From the first of those looks to the latest.
    pub millis: u64,
    /// Its id on the node, and the loop's share of its CPU time.
    pub process: u32,
    pub share_percent: u64,
}
