//! What remedies do to pods, and the roles of a cluster together.

use super::replace::keep::Surroundings;
use crate::api::units::Seconds;
use crate::model::hold::Hold;
use crate::model::pod::{Owner, Pod, Workload};
use crate::model::policy::Policy;
use crate::model::swap::Swap;
use crate::model::units::ServerTime;
use crate::remediate::budget::claim::Claim;
use crate::remediate::cluster::error::ApiError;
use crate::remediate::cluster::reader::ClusterReader;
use crate::remediate::cluster::store::BudgetStore;

/// What came of a request to remove or to change a pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Done(ServerTime),
    Gone,
    /// The pod is no longer as it was read.
    Changed,
    Refused(Hold),
    /// A webhook refused the eviction and may be moving the workload itself, as KubeVirt does with a virtual machine.
    TakenOver(Hold),
    /// It certainly had no effect.
    Failed(ApiError),
    /// It may have had an effect, or may have one until the request times out.
    Unknown(ApiError),
}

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
    /// Takes these labels off, so that no Service selects it.
    Keep(&'a Swap, &'a [String]),
    /// Hands it back to its ReplicaSet, which then deletes one of its pods.
    Restore(&'a Swap),
}

pub struct DeploymentCount {
    pub wanted: u32,
    pub available: u32,
    pub min_ready: Seconds,
    /// Says which ResourceQuota keeps it from creating a pod, if one does.
    pub full_quota: Option<String>,
}

pub trait PodSwapper {
    /// False for a cluster with no controllers. There a replacement is taken to be Ready at once.
    const STARTS_PODS: bool = true;

    /// Why two pods of this Deployment must not run at once, if that is so.
    async fn second_pod_obstacle(&self, pod: &Pod, workload: &Workload) -> Result<Option<String>, ApiError>;

    /// `None` if the Deployment is gone or going.
    async fn deployment(&self, workload: &Workload) -> Result<Option<DeploymentCount>, ApiError>;

    async fn surroundings(&self, workload: &Workload) -> Result<Surroundings, ApiError>;

    /// Only if the pod has the same UID and, if given, this resource version.
    async fn change(&self, pod: &Pod, change: PodChange<'_>, version: Option<&str>, dry_run: bool) -> Reply;

    /// It needs no claim: the swap that kept it spent one.
    async fn evict_kept(&self, pod: &Pod, swap: &Swap) -> Reply;
}

pub trait Cluster: ClusterReader + BudgetStore + PodActuator + PodSwapper {}

impl<T: ClusterReader + BudgetStore + PodActuator + PodSwapper> Cluster for T {}
