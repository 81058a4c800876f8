//! What objects of every kind have.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::last_applied::ManagedFields;
use crate::model::pod::{Labels, Owner};
use crate::text::truncate;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: Annotations,
    owner_references: Vec<OwnerReference>,
    pub(super) managed_fields: Vec<ManagedFields>,
}

/// For text that the API server does not limit. No real name, hash or image is this long.
pub fn shortened(text: &str) -> String {
    truncate(text, 400).into()
}

impl Meta {
    pub fn controller(&self) -> Option<Owner> {
        let Owner { api_version, kind, name, uid } =
            &self.owner_references.iter().find(|owner| owner.controller)?.owner;
        let [api_version, kind, name, uid] = [api_version, kind, name, uid].map(|text| shortened(text));
        Some(Owner { api_version, kind, name, uid })
    }

    /// The Deployment controller copies a Deployment's annotations to its ReplicaSet, and never removes a copy. This
    /// leaves only the protective annotations that someone else has put on the ReplicaSet.
    pub fn drop_copies_from_deployment(&mut self) {
        let managed = self.managed_fields.iter().map(ManagedFields::annotations);
        for copied in managed.filter(|managed| managed.revision.is_some()) {
            self.annotations.ignore.take_if(|_| copied.ignore.is_some());
            self.annotations.for_seconds.take_if(|_| copied.for_seconds.is_some());
            self.annotations.working_in.take_if(|_| copied.working_in.is_some());
        }
    }

    /// As kubectl reads a manifest that names none.
    pub fn namespace_or_default(&self) -> String {
        if self.namespace.is_empty() { "default".into() } else { self.namespace.clone() }
    }
}

/// Ours are any value, because people leave `true` and `300` unquoted in files.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "reaper.cpu.limit.check/ignore")]
    pub ignore: Option<Value>,
    #[serde(rename = "reaper.cpu.limit.check/for-seconds")]
    pub for_seconds: Option<Value>,
    #[serde(rename = "reaper.cpu.limit.check/stuck-in")]
    pub stuck_in: Option<Value>,
    #[serde(rename = "reaper.cpu.limit.check/working-in")]
    pub working_in: Option<Value>,
    #[serde(rename = "reaper.cpu.limit.check/swap")]
    pub swap: Option<Value>,
    #[serde(rename = "reaper.cpu.limit.check/pod-template-hash")]
    pub template_hash: Option<String>,
    #[serde(rename = "karpenter.sh/do-not-disrupt")]
    pub do_not_disrupt: Option<Value>,
    #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict")]
    pub safe_to_evict: Option<Value>,
    #[serde(rename = "kubectl.kubernetes.io/last-applied-configuration", default)]
    pub(super) last_applied: Value,
    /// On a ReplicaSet, those of its whole Deployment.
    #[serde(rename = "deployment.kubernetes.io/desired-replicas")]
    pub desired_replicas: Option<Value>,
    #[serde(rename = "kubernetes.io/config.hash")]
    pub config_hash: Option<String>,
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub config_mirror: Option<String>,
    #[serde(rename = "kubernetes.io/config.source")]
    pub config_source: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct OwnerReference {
    #[serde(default)]
    controller: bool,
    #[serde(flatten)]
    owner: Owner,
}

/// Any object, with the parts of its spec and its status that matter. By default only its metadata does.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object<Spec = IgnoredAny, Status = IgnoredAny> {
    pub kind: String,
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

impl<Spec, Status> AsRef<Meta> for Object<Spec, Status> {
    fn as_ref(&self) -> &Meta {
        &self.metadata
    }
}

/// An entry of a status's `conditions`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    pub r#type: String,
    pub status: Value,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}
