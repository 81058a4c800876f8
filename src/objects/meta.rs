//! Object metadata.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::model::pod::{Labels, Owner};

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
}

impl Meta {
    pub fn controller(&self) -> Option<Owner> {
        self.owner_references.iter().find(|reference| reference.controller).map(|reference| reference.owner.clone())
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
    #[serde(rename = "reaper.cpu.limit.check/swap")]
    pub swap: Option<Value>,
    #[serde(rename = "reaper.cpu.limit.check/pod-template-hash")]
    pub template_hash: Option<String>,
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

/// Any object, of which only the metadata matters.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Object {
    #[serde(default)]
    pub metadata: Meta,
}

impl AsRef<Meta> for Object {
    fn as_ref(&self) -> &Meta {
        &self.metadata
    }
}
