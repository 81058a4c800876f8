//! Policies. The spec is parsed apart from the rest, so that one invalid policy does not fail a whole list.

use serde::Deserialize;
use serde_json::{Value, json};

use super::meta::Meta;
use crate::api::spec::Spec;
use crate::api::status::Status;
use crate::model::policy::{Checked, Policy, PolicyId};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PolicyObject {
    pub metadata: Meta,
    spec: Value,
    pub status: Value,
}

/// serde reads a list as a struct's fields in order, and so `podSelector: []` as every pod.
fn misplaced_list(given: &Value, read: &Value) -> Option<String> {
    match (given, read) {
        (Value::Array(_), Value::Object(_)) => Some(String::new()),
        (Value::Array(given), Value::Array(read)) => (given.iter().zip(read).enumerate())
            .find_map(|(index, (given, read))| Some(format!("[{index}]{}", misplaced_list(given, read)?))),
        (Value::Object(given), _) => {
            given.iter().find_map(|(key, given)| Some(format!(".{key}{}", misplaced_list(given, &read[key])?)))
        }
        _ => None,
    }
}

impl AsRef<Meta> for PolicyObject {
    fn as_ref(&self) -> &Meta {
        &self.metadata
    }
}

impl PolicyObject {
    pub fn id(&self) -> PolicyId {
        PolicyId { namespace: self.metadata.namespace_or_default(), name: self.metadata.name.clone() }
    }

    pub fn check(&self) -> Checked {
        let spec = if self.spec.is_null() { Spec::default() } else { super::read(&self.spec, "spec")? };
        if let Some(path) = misplaced_list(&self.spec, &json!(spec)) {
            return Err(format!("spec{path}: expected a map, not a list"));
        }
        let id = self.id();
        let uid = match self.metadata.uid.as_str() {
            "" => format!("{}/{}", id.namespace, id.name).into(),
            uid => uid.into(),
        };
        Policy::new(id, uid, spec)
    }

    pub fn status(&self) -> Result<Status, String> {
        if self.status.is_null() { Ok(Status::default()) } else { super::read(&self.status, "status") }
    }
}
