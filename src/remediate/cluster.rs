//! What remedies do to pods, and the three roles of a cluster together.

use super::claim::Claim;
use super::error::ApiError;
use super::reader::ClusterReader;
use super::store::BudgetStore;
use crate::model::hold::Hold;
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::model::units::ServerTime;

/// What came of a request to remove a pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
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

pub trait PodActuator {
    /// Asks whether the pod could be removed, and changes nothing.
    async fn try_removal(&self, pod: &Pod, policy: &Policy) -> Reply;

    /// Evicts or deletes the claim's pod, provided that it has the same UID and, if given, this resource
    /// version. A dry run's claim removes nothing.
    async fn remove(&self, claim: &Claim, version: Option<&str>) -> Reply;
}

pub trait Cluster: ClusterReader + BudgetStore + PodActuator {}

impl<T: ClusterReader + BudgetStore + PodActuator> Cluster for T {}
