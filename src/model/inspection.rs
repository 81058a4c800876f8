//! What the agent asks the inspector, and what it answers: one line of JSON each, over a unix socket. The inspector
//! compiles this file too. Recordings store the answer: add fields, with defaults, and never rename one.

use serde::{Deserialize, Serialize};

/// Of a question or an answer.
pub const MAX_MESSAGE_BYTES: u64 = 32 << 10;
/// A pod with more has had a burst of requests that take long, or it leaks sockets.
pub const MAX_ABANDONED_SOCKETS: usize = 4;
pub const MAX_FRAMES: usize = 16;
pub const MAX_FRAME_BYTES: usize = 200;

/// The answer to the question `null`, which the agent asks now and then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InspectorStatus {
    /// Since 1970.
    pub start_seconds: u64,
    /// Why the inspector cannot sample threads on this node.
    pub sampling_refusal: Option<String>,
}

/// Has the inspector go on looking at a process for a while. It answers at once, with what it has found so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub pod_uid: String,
    pub target: Target,
    /// Whatever was found in the pod's earlier heat no longer counts.
    pub begins_heat: bool,
    #[serde(default)]
    pub sockets: Sockets,
}

/// The inodes of the connections that clients made to a pod. Both lists are empty if either would be too long.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sockets {
    /// Their requests were read, and their clients have left.
    pub abandoned: Vec<u64>,
    pub with_client: Vec<u64>,
}

/// A hot pod's hottest thread. The ids are the node's.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repetition: Option<Repetition>,
    /// How fast the process moves through the regular files that it holds open.
    pub file_bytes_per_cpu_second: u64,
    /// The age of each request whose client waited in vain and left.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unanswered_for_millis: Vec<u64>,
    /// Why a look failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stack {
    /// Innermost first, each as `validate_email (shop.py:4)`.
    pub frames: Vec<String>,
    /// The innermost of them that is not in the language's own library, if that has a name.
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
