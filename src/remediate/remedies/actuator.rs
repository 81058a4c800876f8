//! What remedies do to pods, and the roles of a cluster together.

use async_trait::async_trait;

use super::replace::keep::Surroundings;
use crate::api::units::Seconds;
use crate::model::pod::{Owner, Pod, Workload};
use crate::model::policy::Policy;
use crate::model::swap::Swap;
use crate::model::units::ServerTime;
use crate::remediate::budget::claim::Claim;
use crate::remediate::cluster::error::ApiError;
use crate::remediate::cluster::store::BudgetStore;
use crate::remediate::ending::Ending;

/// The server's time when a request to remove or to change a pod was done, or why it was not.
pub type Reply = Result<ServerTime, Ending>;

#[async_trait(?Send)]
pub trait PodActuator {
    /// Asks whether the pod could be removed, and changes nothing.
    async fn try_removal(&self, pod: &Pod, policy: &Policy) -> Reply;

    /// Evicts or deletes the claim's pod, provided that it has the same UID and, if given, this resource
    /// version. A dry run's claim removes nothing.
    async fn remove(&self, claim: &Claim, version: Option<&str>) -> Reply;
}

/// What a swap changes in the old pod. Each is one patch.
#[derive(Clone, Copy, Debug)]
pub enum PodChange<'a> {
    /// Hands the pod from its ReplicaSet, which then starts another, to this Deployment. Services still select it.
    Detach(&'a Swap, &'a Owner),
    /// Takes these labels off the pod, so that no Service selects it.
    Keep(&'a Swap, &'a [String]),
    /// Hands the pod back to its ReplicaSet, which then has one pod too many and deletes one.
    Restore(&'a Swap),
}

pub struct DeploymentCount {
    pub wanted: u32,
    pub available: u32,
    pub min_ready: Seconds,
    /// Names the ResourceQuota that keeps the Deployment from creating a pod, if there is such a quota.
    pub full_quota: Option<String>,
}

#[async_trait(?Send)]
pub trait PodSwapper {
    /// False for a cluster with no controllers. There a replacement is taken to be Ready at once.
    fn starts_pods(&self) -> bool {
        true
    }

    /// Why two pods of this Deployment must not run at once, if that is so.
    async fn second_pod_obstacle(&self, pod: &Pod, workload: &Workload) -> Result<Option<String>, ApiError>;

    /// `None` if the Deployment is gone or going.
    async fn deployment(&self, workload: &Workload) -> Result<Option<DeploymentCount>, ApiError>;

    async fn surroundings(&self, workload: &Workload) -> Result<Surroundings, ApiError>;

    /// Only if the pod has the same UID and, if given, this resource version.
    async fn change(&self, pod: &Pod, change: PodChange<'_>, version: Option<&str>, dry_run: bool) -> Reply;

    /// Evicts a kept pod, but only if the pod has this resource version. No claim is needed, because the swap that kept
    /// the pod has already spent a turn.
    async fn evict_kept(&self, pod: &Pod, swap: &Swap, version: &str) -> Reply;
}

pub trait Cluster: BudgetStore + PodActuator + PodSwapper {}

impl<T: BudgetStore + PodActuator + PodSwapper> Cluster for T {}
