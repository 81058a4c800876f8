//! The state of `action: Replace`, which the old pod carries in two annotations so that any agent can finish or undo it.
//! Later releases must read it: add fields, with defaults, and never rename one.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::evidence::Evidence;
use crate::api::units::Seconds;
use crate::model::units::ServerTime;

pub const SWAP_ANNOTATION: &str = "reaper.cpu.limit.check/swap";
/// Apart from the rest, so that the admission policy can check the label that is put back against it.
pub const HASH_ANNOTATION: &str = "reaper.cpu.limit.check/pod-template-hash";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Swap {
    /// The annotation means nothing on a copy of the pod.
    pub pod_uid: String,
    pub policy: String,
    pub policy_uid: String,
    pub replica_set: String,
    pub replica_set_uid: String,
    #[serde(skip)]
    pub template_hash: String,
    /// How many of the Deployment's pods must be Ready before the old pod may go.
    pub ready_needed: u32,
    /// When the newest of its pods was created, before the swap. A newer one that is Ready will do as well.
    #[serde(default)]
    pub newest_replica: Option<Timestamp>,
    /// When to undo it.
    pub deadline: ServerTime,
    /// Set once the swap is over and the pod is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_until: Option<ServerTime>,
    /// The policy's grace period, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<Seconds>,
    pub evidence: Evidence,
}
