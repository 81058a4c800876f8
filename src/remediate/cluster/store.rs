//! Where agents keep the state that they share.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;

use super::error::ApiError;
use super::reader::ClusterReader;
use crate::model::units::ServerTime;
use crate::text::tag;

/// A budget as it was read.
#[derive(Clone, Debug)]
pub struct Stored {
    pub text: Option<String>,
    /// For compare-and-swap; absent if nothing is stored.
    pub version: Option<String>,
    /// The time of the read, rounded down.
    pub now: ServerTime,
}

/// The hot replicas of one workload under one policy.
#[derive(Clone, Debug, Default)]
pub struct HotReplicas {
    /// By the tag of each pod: the tag of its node, and the marker's `keep_for` in seconds.
    pub markers: BTreeMap<String, String>,
    /// Whether the Lease will expire soon unless someone writes to it.
    pub expires_soon: bool,
}

/// One pod's entry in [`HotReplicas`].
#[derive(Clone, Debug, PartialEq)]
pub struct HotMarker {
    pub lease: String,
    pub tag: String,
    /// How long it stays after the pod was last seen hot, so that a short dip does not count as calm.
    pub keep_for: Duration,
}

impl HotMarker {
    pub fn value(&self, node: &str) -> String {
        format!("{}:{}", tag(node), self.keep_for.as_secs())
    }

    pub fn is_for_same_pod(&self, other: &HotMarker) -> bool {
        (&self.lease, &self.tag) == (&other.lease, &other.tag)
    }
}

impl HotReplicas {
    /// The markers that the agent of `node` made.
    pub fn markers_of(&self, name: &str, node: &str) -> Vec<HotMarker> {
        let ours = tag(node);
        let read = |(tag, value): (&String, &String)| {
            let seconds: u32 = value.strip_prefix(&ours)?.strip_prefix(':')?.parse().ok()?;
            Some(HotMarker { lease: name.into(), tag: tag.clone(), keep_for: Duration::from_secs(seconds.into()) })
        };
        self.markers.iter().filter_map(read).collect()
    }
}

#[async_trait(?Send)]
pub trait BudgetStore: ClusterReader {
    async fn load(&self, name: &str) -> Result<Stored, ApiError>;

    /// Replaces `over` and gives the new version, or `None` if someone else wrote first.
    async fn store(
        &self,
        name: &str,
        over: &Stored,
        text: String,
        expires: ServerTime,
    ) -> Result<Option<String>, ApiError>;

    async fn hot_replicas(&self, name: &str) -> Result<HotReplicas, ApiError>;

    /// Sets or removes single markers and leaves the rest, so that writers never conflict.
    async fn set_markers(&self, name: &str, markers: BTreeMap<String, Option<String>>) -> Result<(), ApiError>;
}
