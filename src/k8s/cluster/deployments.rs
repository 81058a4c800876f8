//! The parts of a Deployment that a swap reads.

use k8s_openapi::api::apps::v1::Deployment;
use serde::Deserialize;
use serde_json::Value;

use super::kube_cluster::KubeCluster;
use crate::api::units::Seconds;
use crate::model::pod::Workload;
use crate::objects::meta::{Condition, Object, shortened};
use crate::remediate::ApiError;

pub const NEEDS_REPLACE: &str = "Add Replace to the chart's rbac.actions, or check the cluster's admission policies.";

pub type DeploymentObject = Object<DeploymentSpec, DeploymentStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DeploymentStatus {
    pub available_replicas: u32,
    conditions: Vec<Condition>,
}

impl DeploymentStatus {
    /// A ReplicaSet that cannot create a pod passes the API server's refusal on to its Deployment.
    pub fn full_quota(&self) -> Option<String> {
        let failure = self.conditions.iter().find(|condition| condition.r#type == "ReplicaFailure")?;
        let (quota, _) = failure.message.split_once("exceeded quota: ")?.1.split_once(',')?;
        Some(format!("the ResourceQuota {} has no room for another pod", shortened(quota)))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DeploymentSpec {
    pub min_ready_seconds: Seconds,
    pub replicas: u32,
    pub strategy: Value,
}

/// For the reads that only `Replace` has the right to.
pub fn with_advice(failure: ApiError) -> ApiError {
    ApiError { advice: failure.is(403).then_some(NEEDS_REPLACE), ..failure }
}

impl KubeCluster {
    pub(in crate::k8s) async fn read_deployment(
        &self,
        workload: &Workload,
    ) -> Result<Option<DeploymentObject>, ApiError> {
        let found =
            self.connection.get::<Deployment, DeploymentObject>(Some(&workload.namespace), &workload.top.name).await?;
        Ok(found.filter(|found| found.metadata.uid == workload.top.uid && found.metadata.deletion_timestamp.is_none()))
    }
}
