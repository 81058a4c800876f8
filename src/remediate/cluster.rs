//! What an action needs from outside.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::api::units::Seconds;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Labels, Pod, Workload};
use crate::model::policy::Policy;
use crate::model::units::ServerTime;
use crate::remediate::budget::ReplicaCount;

/// The most that one request may take, at our end and at the API server's.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// A question that got no answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub message: String,
    pub denied: bool,
    /// Seconds, if the server asked for a pause.
    pub retry_after: Option<Seconds>,
}

impl ApiError {
    pub fn new(message: impl Into<String>) -> ApiError {
        ApiError { message: message.into(), denied: false, retry_after: None }
    }
}

impl From<ApiError> for Hold {
    fn from(error: ApiError) -> Hold {
        let reason = if error.denied { Reason::Denied } else { Reason::Unconfirmed };
        Hold { reason, detail: error.message, lapses_in: error.retry_after }
    }
}

/// A ledger as read.
#[derive(Clone, Debug)]
pub struct Stored {
    pub text: Option<String>,
    /// For compare-and-swap; absent if nothing is stored.
    pub version: Option<String>,
    /// Unix seconds on the shared clock, rounded down.
    pub now: ServerTime,
}

/// The hot replicas of one workload under one policy.
#[derive(Clone, Debug, Default)]
pub struct HotReplicas {
    /// Each pod's tag, with its node's tag and its linger in seconds.
    pub markers: BTreeMap<String, String>,
    /// Whether it must be written to soon, or be swept away.
    pub expires_soon: bool,
}

/// What came of a request to remove a pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// At this time on the shared clock.
    Done(ServerTime),
    Gone,
    /// The pod is no longer as it was read.
    Changed,
    Refused(Hold),
    /// It certainly had no effect.
    Failed(ApiError),
    /// It may have had an effect, or may have one until the request times out.
    Unknown(ApiError),
}

pub trait Cluster {
    /// This agent's monotonic clock.
    fn clock(&self) -> Duration;

    fn node_name(&self) -> &str;

    async fn paused(&self) -> Result<bool, ApiError>;

    /// The pod that has this one's name now, with its version.
    async fn pod(&self, pod: &Pod) -> Result<Option<(Arc<Pod>, String)>, ApiError>;

    /// The policy that has this one's name now, if it is valid.
    async fn policy(&self, policy: &Policy) -> Result<Option<Arc<Policy>>, ApiError>;

    async fn node(&self) -> Result<Option<Labels>, ApiError>;

    async fn workload(&self, pod: &Pod) -> Result<Workload, ApiError>;

    /// The controller's own count, if it keeps one: cheap, but it can lag.
    async fn replica_count(&self, workload: &Workload) -> Result<Option<ReplicaCount>, ApiError>;

    /// The workload's pods that are neither terminating nor finished.
    async fn replicas(&self, workload: &Workload) -> Result<Vec<Arc<Pod>>, ApiError>;

    async fn load(&self, name: &str) -> Result<Stored, ApiError>;

    /// Replaces `over` and gives the new version, or `None` if someone else wrote first.
    async fn store(
        &self,
        name: &str,
        over: &Stored,
        text: String,
        expires: ServerTime,
    ) -> Result<Option<String>, ApiError>;

    async fn census(&self, name: &str) -> Result<HotReplicas, ApiError>;

    /// Sets or removes single marks and leaves the rest, so that writers never conflict.
    async fn set_markers(&self, name: &str, markers: BTreeMap<String, Option<String>>) -> Result<(), ApiError>;

    /// Evicts or deletes the pod, provided that it has this UID and, if given, this version.
    async fn remove(&self, pod: &Pod, version: Option<&str>, policy: &Policy, dry_run: bool) -> Reply;
}
