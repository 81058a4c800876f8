//! What the guards read from the cluster. Every read is a fresh one, never from a cache.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::error::ApiError;
use crate::api::report::ReportStatus;
use crate::model::namespace::Namespace;
use crate::model::pod::{Labels, Pod, Protection, Workload};
use crate::model::policy::Policy;
use crate::model::units::ServerTime;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplicaCount {
    pub replicas: u32,
    pub ready: u32,
}

#[async_trait(?Send)]
pub trait ClusterReader {
    /// This agent's monotonic clock.
    fn clock(&self) -> Duration;

    /// Rounded down.
    fn server_time(&self) -> Result<ServerTime, ApiError>;

    fn node_name(&self) -> &str;

    async fn paused(&self) -> Result<bool, ApiError>;

    /// The pod that has this one's name now, with its resource version.
    async fn pod(&self, pod: &Pod) -> Result<Option<(Arc<Pod>, String)>, ApiError>;

    /// Reads the policy again by its name, and gives the present version if that is valid.
    async fn policy(&self, policy: &Policy) -> Result<Option<Arc<Policy>>, ApiError>;

    async fn node(&self) -> Result<Option<Labels>, ApiError>;

    /// As much of the pod's namespace as the policy needs.
    async fn namespace(&self, pod: &Pod, policy: &Policy) -> Result<Namespace, ApiError>;

    /// Whether a cluster-wide policy selects more than one namespace. This alone makes no request.
    fn selects_several_namespaces(&self, policy: &Policy) -> bool;

    async fn workload(&self, pod: &Pod) -> Result<Workload, ApiError>;

    /// Our annotations on each of the pod's controllers whose kind the agent knows, the top one first.
    async fn protections(&self, pod: &Pod) -> Result<Vec<Protection>, ApiError>;

    /// The status of the report of the pod's workload. It is empty if there is none.
    async fn report(&self, pod: &Pod, workload: &Workload) -> Result<ReportStatus, ApiError>;

    /// The count in the controller's status, if it keeps one. It is cheap to read, but it can lag.
    async fn replica_count(&self, workload: &Workload) -> Result<Option<ReplicaCount>, ApiError>;

    /// The workload's pods that are neither terminating nor finished.
    async fn replicas(&self, workload: &Workload) -> Result<Vec<Arc<Pod>>, ApiError>;
}
