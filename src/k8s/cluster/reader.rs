//! What the guards read from the API server.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{self as core, ConfigMap, Node};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::Selector;
use serde::Deserialize;

use super::controllers::{built_in, protections};
use super::kube_cluster::{KubeCluster, PAUSE};
use crate::api::report::{CpuReaperReport, ReportStatus, report_name};
use crate::k8s::requests::connection::get;
use crate::k8s::requests::transport::within;
use crate::model::namespace::{Namespace, needs_labels};
use crate::model::pod::{Labels, Owner, Pod, Protection, REVISION_LABELS, Workload};
use crate::model::policy::Policy;
use crate::model::units::ServerTime;
use crate::objects::meta::Object;
use crate::objects::pod::PodObject;
use crate::remediate::ReplicaCount;
use crate::remediate::{ApiError, ClusterReader};

type Controller = Object<ControllerSpec, ControllerStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ControllerSpec {
    selector: LabelSelector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ControllerStatus {
    replicas: u32,
    ready_replicas: u32,
    current_number_scheduled: u32,
    number_ready: u32,
}

impl KubeCluster {
    /// A CronJob has neither a selector nor a count of pods.
    async fn controller(&self, namespace: &str, owner: &Owner) -> Result<Option<Controller>, ApiError> {
        let Some(resource) = built_in(owner).filter(|_| owner.kind != "CronJob") else { return Ok(None) };
        Ok(get(&self.connection.slim(&resource, Some(namespace)), &owner.name).await?.map(|slim| slim.object))
    }
}

#[async_trait(?Send)]
impl ClusterReader for KubeCluster {
    fn clock(&self) -> Duration {
        self.started.elapsed()
    }

    fn server_time(&self) -> Result<ServerTime, ApiError> {
        self.connection.server_time()
    }

    fn node_name(&self) -> &str {
        &self.node
    }

    async fn paused(&self) -> Result<bool, ApiError> {
        Ok(self.connection.get::<ConfigMap, Object>(Some(&self.namespace), PAUSE).await?.is_some())
    }

    async fn pod(&self, pod: &Pod) -> Result<Option<(Arc<Pod>, String)>, ApiError> {
        let found = self.connection.get::<core::Pod, PodObject>(Some(&pod.namespace), &pod.name).await?;
        let Some(object) = found.filter(|object| !object.finished()) else { return Ok(None) };
        let version = object.metadata.resource_version.clone();
        Ok(Some((Arc::new(object.into_pod()), version)).filter(|(pod, _)| pod.node.as_ref() == Some(&self.node)))
    }

    async fn policy(&self, policy: &Policy) -> Result<Option<Arc<Policy>>, ApiError> {
        let object = get(&self.connection.policies(&policy.id), policy.id.object_name()).await?.map(|slim| slim.object);
        Ok(object.filter(|object| object.metadata.deletion_timestamp.is_none()).and_then(|object| object.check().ok()))
    }

    async fn node(&self) -> Result<Option<Labels>, ApiError> {
        Ok(self.connection.get::<Node, Object>(None, &self.node).await?.map(|node| node.metadata.labels))
    }

    async fn namespace(&self, pod: &Pod, policy: &Policy) -> Result<Namespace, ApiError> {
        let found = match policy.namespace_selector.as_ref().is_some_and(needs_labels) {
            true => self.connection.get::<core::Namespace, Object>(None, &pod.namespace).await?,
            false => None,
        };
        Ok(self.namespace_facts(&pod.namespace, found.map(|namespace| Arc::new(namespace.metadata.labels))))
    }

    fn selects_several_namespaces(&self, policy: &Policy) -> bool {
        policy.selects_several(
            self.namespace_labels.borrow().keys().map(|name| (name.as_str(), self.known_namespace(name))),
        )
    }

    async fn workload(&self, pod: &Pod) -> Result<Workload, ApiError> {
        let Some(owner) = &pod.owner else { return Ok(Workload::guess(pod)) };
        let Some(controller) = self.controller(&pod.namespace, owner).await? else { return Ok(Workload::guess(pod)) };
        let above = controller.metadata.controller().filter(|_| matches!(owner.kind.as_str(), "ReplicaSet" | "Job"));
        let mut labels = controller.spec.selector.match_labels.unwrap_or_default();
        if above.is_some() {
            // A Job's selector is its own UID, which its siblings do not share.
            labels.retain(|key, _| owner.kind == "ReplicaSet" && !REVISION_LABELS.contains(&key.as_str()));
        }
        // An owner reference can name any controller, and tenants decide how large its selector is.
        labels.retain(|key, _| pod.labels.contains_key(key));
        let of_deployment =
            controller.metadata.annotations.desired_replicas.and_then(|count| count.as_str()?.parse().ok());
        let mut workload = Workload::new(pod, above, labels);
        workload.replicas =
            controller.status.replicas.max(controller.status.current_number_scheduled).max(of_deployment.unwrap_or(0));
        Ok(workload)
    }

    async fn protections(&self, pod: &Pod) -> Result<Vec<Protection>, ApiError> {
        protections(&self.connection, pod).await
    }

    async fn report(&self, pod: &Pod, workload: &Workload) -> Result<ReportStatus, ApiError> {
        let (subject, reports) = (workload.subject(pod), self.connection.api::<CpuReaperReport>(&pod.namespace));
        match get(&reports, &report_name(&subject.kind, &subject.name)).await {
            // An agent that may not read reports has written none either.
            Err(failure) if failure.is(403) => Ok(ReportStatus::default()),
            found => Ok(found?.and_then(|report| report.status_of(&subject.uid).cloned()).unwrap_or_default()),
        }
    }

    async fn replica_count(&self, workload: &Workload) -> Result<Option<ReplicaCount>, ApiError> {
        let Some(Controller { status, .. }) = self.controller(&workload.namespace, &workload.top).await? else {
            return Ok(None);
        };
        let replicas = status.replicas.max(status.current_number_scheduled);
        Ok((replicas > 0).then_some(ReplicaCount { replicas, ready: status.ready_replicas.max(status.number_ready) }))
    }

    async fn replicas(&self, workload: &Workload) -> Result<Vec<Arc<Pod>>, ApiError> {
        let params = match workload.is_bare_pod() {
            true => ListParams::default().fields(&format!("metadata.name={}", workload.top.name)),
            false => ListParams::default().labels_from(&Selector::from_iter((*workload.labels).clone())),
        };
        let mut replicas = Vec::new();
        let each = |object: PodObject| {
            let pod = Some(object).filter(|object| !object.finished()).map(PodObject::into_pod);
            replicas.extend(pod.filter(|pod| workload.includes(pod) && !pod.terminating).map(Arc::new));
        };
        within(Duration::from_secs(10), self.connection.list::<core::Pod, _>(Some(&workload.namespace), &params, each))
            .await?;
        Ok(replicas)
    }
}
