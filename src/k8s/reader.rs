//! The cluster as the world of an action. Every read here is a fresh one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{KubeCluster, escape, pods_path, policy_path};
use crate::clock;
use crate::model::pod::{Labels, Owner, Pod, REVISION_LABELS, Workload};
use crate::model::policy::Policy;
use crate::model::units::ServerTime;
use crate::objects::meta::{Meta, Object};
use crate::objects::pod::PodObject;
use crate::objects::policy::PolicyObject;
use crate::remediate::budget::ReplicaCount;
use crate::remediate::{ApiError, BudgetStore, Claim, ClusterReader, HotReplicas, PodActuator, Reply, Stored};

/// While a ConfigMap of this name exists in the agents' namespace, nothing is reaped.
const PAUSE: &str = "cpu-reaper-pause";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Controller {
    metadata: Meta,
    spec: ControllerSpec,
    status: ControllerStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ControllerSpec {
    selector: ControllerSelector,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ControllerSelector {
    match_labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ControllerStatus {
    replicas: u32,
    ready_replicas: u32,
    current_number_scheduled: u32,
    number_ready: u32,
}

impl KubeCluster {
    /// Only the built-in kinds are read: the agent has no rights to any other.
    async fn controller(&self, namespace: &str, owner: &Owner) -> Result<Option<Controller>, ApiError> {
        let (version, kind) = (owner.api_version.as_str(), owner.kind.as_str());
        if !matches!(
            (version, kind),
            ("apps/v1", "ReplicaSet" | "Deployment" | "StatefulSet" | "DaemonSet") | ("batch/v1", "Job")
        ) {
            return Ok(None);
        }
        let path = format!(
            "/apis/{version}/namespaces/{}/{}s/{}",
            escape(namespace),
            kind.to_lowercase(),
            escape(&owner.name)
        );
        Ok(self.api.get(&path).await?)
    }
}

impl ClusterReader for KubeCluster {
    fn clock(&self) -> Duration {
        clock::mono()
    }

    fn node_name(&self) -> &str {
        &self.node
    }

    async fn paused(&self) -> Result<bool, ApiError> {
        let path = format!("/api/v1/namespaces/{}/configmaps/{PAUSE}", escape(&self.namespace));
        Ok(self.api.get::<IgnoredAny>(&path).await?.is_some())
    }

    async fn pod(&self, pod: &Pod) -> Result<Option<(Arc<Pod>, String)>, ApiError> {
        let object: Option<PodObject> =
            self.api.get(&format!("{}/{}", pods_path(&pod.namespace), escape(&pod.name))).await?;
        let read = |object: PodObject| {
            let version = object.metadata.resource_version.clone();
            (Arc::new(object.into_pod()), version)
        };
        Ok(object
            .filter(|object| !object.finished())
            .map(read)
            .filter(|(pod, _)| pod.node.as_ref() == Some(&self.node)))
    }

    async fn policy(&self, policy: &Policy) -> Result<Option<Arc<Policy>>, ApiError> {
        let object: Option<PolicyObject> = self.api.get(&policy_path(&policy.id)).await?;
        Ok(object.filter(|object| object.metadata.deletion_timestamp.is_none()).and_then(|object| object.check().ok()))
    }

    async fn node(&self) -> Result<Option<Labels>, ApiError> {
        let node: Option<Object> = self.api.get(&format!("/api/v1/nodes/{}", escape(&self.node))).await?;
        Ok(node.map(|node| node.metadata.labels))
    }

    async fn workload(&self, pod: &Pod) -> Result<Workload, ApiError> {
        let Some(owner) = &pod.owner else { return Ok(Workload::guess(pod)) };
        let Some(controller) = self.controller(&pod.namespace, owner).await? else { return Ok(Workload::guess(pod)) };
        let above = controller.metadata.controller().filter(|_| matches!(owner.kind.as_str(), "ReplicaSet" | "Job"));
        let mut labels = controller.spec.selector.match_labels;
        if above.is_some() {
            // A Job's selector is its own UID, which its siblings do not share.
            labels.retain(|key, _| owner.kind == "ReplicaSet" && !REVISION_LABELS.contains(&key.as_str()));
        }
        Ok(Workload::new(pod, above, labels))
    }

    async fn replica_count(&self, workload: &Workload) -> Result<Option<ReplicaCount>, ApiError> {
        let Some(Controller { status, .. }) = self.controller(&workload.namespace, &workload.top).await? else {
            return Ok(None);
        };
        let replicas = status.replicas.max(status.current_number_scheduled);
        Ok((replicas > 0).then_some(ReplicaCount { replicas, ready: status.ready_replicas.max(status.number_ready) }))
    }

    async fn replicas(&self, workload: &Workload) -> Result<Vec<Arc<Pod>>, ApiError> {
        let labels: Vec<String> = workload.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let selector = match workload.is_bare_pod() {
            true => format!("fieldSelector={}", escape(&format!("metadata.name={}", workload.top.name))),
            false => format!("labelSelector={}", escape(&labels.join(","))),
        };
        let mut replicas = Vec::new();
        let each = |object: PodObject| {
            let pod = Some(object).filter(|object| !object.finished()).map(PodObject::into_pod);
            let member = pod.filter(|pod| workload.includes(pod) && !pod.terminating);
            replicas.extend(member.map(Arc::new));
        };
        let path = format!("{}?{selector}", pods_path(&workload.namespace));
        self.api.within(Duration::from_secs(10), self.api.list(&path, each)).await?;
        Ok(replicas)
    }
}

impl BudgetStore for KubeCluster {
    async fn load(&self, name: &str) -> Result<Stored, ApiError> {
        self.load_lease(name).await
    }

    async fn store(
        &self,
        name: &str,
        over: &Stored,
        text: String,
        expires: ServerTime,
    ) -> Result<Option<String>, ApiError> {
        self.store_lease(name, over, text, expires.0).await
    }

    async fn hot_replicas(&self, name: &str) -> Result<HotReplicas, ApiError> {
        self.load_census(name).await
    }

    async fn set_markers(&self, name: &str, markers: BTreeMap<String, Option<String>>) -> Result<(), ApiError> {
        self.amend_census(name, markers).await
    }
}

impl PodActuator for KubeCluster {
    async fn try_removal(&self, pod: &Pod, policy: &Policy) -> Reply {
        self.remove_pod(pod, None, policy, true).await
    }

    async fn remove(&self, claim: &Claim, version: Option<&str>) -> Reply {
        let turn = claim.turn();
        self.remove_pod(&turn.candidate.pod, version, &turn.candidate.policy, turn.dry_run).await
    }
}
