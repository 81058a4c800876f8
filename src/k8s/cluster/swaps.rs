//! The reads and patches of a swap.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{self as core, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroupList;
use kube::api::{ListParams, Patch, PatchParams};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::deployments::{DeploymentObject, NEEDS_REPLACE, with_advice};
use super::kube_cluster::KubeCluster;
use super::second_pod;
use crate::api::selector::Selector;
use crate::api::spec::Action;
use crate::k8s::requests::connection::call;
use crate::model::hold::Reason;
use crate::model::pod::{Labels, Owner, Pod, SAFE_TO_EVICT_ANNOTATION, TEMPLATE_HASH, Workload};
use crate::model::swap::{HASH_ANNOTATION, SWAP_ANNOTATION, Swap};
use crate::objects::meta::Object;
use crate::objects::pod::PodObject;
use crate::remediate::{
    ApiError, DeploymentCount, Ending, PodChange, PodSwapper, REQUEST_TIMEOUT, Reply, Surroundings,
};

/// The API groups of products that confine pods by their labels, with policies of their own kinds.
const POLICY_ENGINES: [(&str, &str); 8] = [
    ("cilium.io", "Cilium"),
    ("crd.antrea.io", "Antrea"),
    ("crd.projectcalico.org", "Calico"),
    ("kuma.io", "Kuma"),
    ("policy.linkerd.io", "Linkerd"),
    ("policy.networking.k8s.io", "AdminNetworkPolicy"),
    ("projectcalico.org", "Calico"),
    ("security.istio.io", "Istio"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    selector: Labels,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct NetworkPolicySpec {
    pod_selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BudgetSpec {
    selector: Option<Selector>,
}

/// A strategic merge patch, in which owner references merge by UID, so that the pod keeps its other owners.
fn patch(pod: &Pod, change: PodChange<'_>) -> Value {
    let hand_to = |owner: &Owner| {
        let new = json!({"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid, "controller": true});
        let old =
            pod.owner.iter().filter(|old| old.uid != owner.uid).map(|old| json!({"$patch": "delete", "uid": old.uid}));
        Value::from_iter(old.chain([new]))
    };
    match change {
        // The Deployment becomes the pod's controller. The pod is then deleted with the Deployment, a drain can evict
        // it, and no ReplicaSet adopts it.
        PodChange::Detach(swap, deployment) => json!({
            "labels": {TEMPLATE_HASH: null},
            "annotations": {SWAP_ANNOTATION: json!(swap).to_string(), HASH_ANNOTATION: swap.template_hash},
            "ownerReferences": hand_to(deployment),
        }),
        // The cluster autoscaler does not know a Deployment as a pod's controller, and would keep the node for it.
        PodChange::Keep(swap, labels) => json!({
            "labels": Value::from_iter(labels.iter().map(|key| (key, Value::Null))),
            "annotations": {SWAP_ANNOTATION: json!(swap).to_string(), SAFE_TO_EVICT_ANNOTATION: "true"},
        }),
        PodChange::Restore(swap) => {
            let was_kept = swap.kept_until.map(|_| SAFE_TO_EVICT_ANNOTATION);
            let added = [SWAP_ANNOTATION, HASH_ANNOTATION].into_iter().chain(was_kept);
            json!({
                "labels": {TEMPLATE_HASH: swap.template_hash},
                "annotations": Value::from_iter(added.map(|key| (key, Value::Null))),
                "ownerReferences": hand_to(&pod.before_swap().owner.unwrap_or_default()),
            })
        }
    }
}

#[async_trait(?Send)]
impl PodSwapper for KubeCluster {
    async fn second_pod_obstacle(&self, pod: &Pod, workload: &Workload) -> Result<Option<String>, ApiError> {
        second_pod::obstacle(self, pod, workload).await
    }

    async fn deployment(&self, workload: &Workload) -> Result<Option<DeploymentCount>, ApiError> {
        let count = |found: DeploymentObject| DeploymentCount {
            wanted: found.spec.replicas,
            min_ready: found.spec.min_ready_seconds,
            available: found.status.available_replicas,
            full_quota: found.status.full_quota(),
        };
        Ok(self.read_deployment(workload).await?.map(count))
    }

    async fn surroundings(&self, workload: &Workload) -> Result<Surroundings, ApiError> {
        let (namespace, all, mut found) =
            (Some(workload.namespace.as_str()), ListParams::default(), Surroundings::default());
        let service = |Object { metadata, spec: ServiceSpec { selector }, .. }: Object<_>| {
            let selector = (!selector.is_empty()).then_some(Selector { match_labels: selector, ..Selector::default() });
            found.must_leave.extend(selector.map(|selector| (format!("Service {}", metadata.name), selector)));
        };
        self.connection.list::<Service, _>(namespace, &all, service).await.map_err(with_advice)?;
        let budget = |Object { metadata, spec: BudgetSpec { selector }, .. }: Object<_>| {
            found
                .must_leave
                .extend(selector.map(|selector| (format!("PodDisruptionBudget {}", metadata.name), selector)));
        };
        self.connection.list::<PodDisruptionBudget, _>(namespace, &all, budget).await.map_err(with_advice)?;
        let policy = |Object { metadata, spec, .. }: Object<NetworkPolicySpec>| {
            found.network_policies.push((metadata.name, spec.pod_selector))
        };
        self.connection.list::<NetworkPolicy, _>(namespace, &all, policy).await.map_err(with_advice)?;
        let APIGroupList { groups } = self.connection.fetch("/apis", REQUEST_TIMEOUT).await?;
        let installed = POLICY_ENGINES.iter().find(|(name, _)| groups.iter().any(|group| group.name == *name));
        found.policy_engine = installed.map(|(_, product)| *product);
        let pod = |object: PodObject| {
            let pod = Some(object).filter(|object| !object.finished()).map(PodObject::into_pod);
            let is_kept = |pod: &Pod| {
                !pod.terminating
                    && pod.owner.as_ref() == Some(&workload.top)
                    && pod.swap().is_some_and(|swap| swap.kept_until.is_some())
            };
            found.kept = pod.filter(is_kept).map(|pod| pod.name).or(found.kept.take());
        };
        // All that is known of a kept pod's labels is that it lacks this one.
        self.connection.list::<core::Pod, _>(namespace, &all.labels(&format!("!{TEMPLATE_HASH}")), pod).await?;
        Ok(found)
    }

    async fn change(&self, pod: &Pod, change: PodChange<'_>, version: Option<&str>, dry_run: bool) -> Reply {
        let mut metadata = patch(pod, change);
        // A UID cannot be changed, so the patch fails on another pod of this name.
        metadata["uid"] = json!(pod.uid);
        let ends_swap = matches!(change, PodChange::Keep(..));
        if let Some(version) = self.precondition(pod, version, ends_swap) {
            metadata["resourceVersion"] = json!(version);
        }
        let pods = self.connection.read_as::<core::Pod, Object>(Some(&pod.namespace));
        let (params, patch) =
            (PatchParams { dry_run, ..PatchParams::default() }, Patch::Strategic(json!({"metadata": metadata})));
        match self.reply(pod, call(pods.patch(&pod.name, &params, &patch)).await.map(|_| IgnoredAny), dry_run) {
            Err(Ending::Refused(hold)) if hold.reason == Reason::Denied => {
                Err(Ending::Refused(hold.with_advice(NEEDS_REPLACE)))
            }
            reply => reply,
        }
    }

    async fn evict_kept(&self, pod: &Pod, swap: &Swap, version: &str) -> Reply {
        self.reply(
            pod,
            self.send_removal(pod, Some(version), Action::Evict, pod.grace_period(swap.grace_seconds), false).await,
            false,
        )
    }
}
