//! Policies. The spec is parsed apart from the rest, so that one invalid policy does not fail a whole list.

use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::bounded::Bounded;
use super::last_applied::LastApplied;
use super::meta::{Meta, shortened};
use crate::api::selector::Selector;
use crate::api::spec::{CLUSTER_KIND, Spec};
use crate::api::status::Status;
use crate::model::limits::Size;
use crate::model::policy::{Checked, Policy, PolicyId};
use crate::text::truncate;

const MAX_CAUSE_BYTES: usize = 700;

#[derive(Clone, Debug, Default)]
pub struct PolicyObject {
    kind: String,
    pub metadata: Meta,
    spec: Bounded,
    pub status: Value,
    /// A field beside `spec`, such as one that is indented too little.
    unknown_field: Option<String>,
}

impl AsRef<Meta> for PolicyObject {
    fn as_ref(&self) -> &Meta {
        &self.metadata
    }
}

/// `#[serde(flatten)]` would hold the whole value of each unknown field in memory.
impl<'de> Deserialize<'de> for PolicyObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<PolicyObject, D::Error> {
        deserializer.deserialize_map(PolicyObject::default())
    }
}

impl<'de> Visitor<'de> for PolicyObject {
    type Value = PolicyObject;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a policy")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<PolicyObject, A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "kind" => self.kind = fields.next_value()?,
                "metadata" => self.metadata = fields.next_value()?,
                "spec" => self.spec = fields.next_value()?,
                "status" => self.status = fields.next_value()?,
                other => {
                    fields.next_value::<IgnoredAny>()?;
                    self.unknown_field = (other != "apiVersion").then(|| shortened(other)).or(self.unknown_field);
                }
            }
        }
        Ok(self)
    }
}

/// serde reads a list as a struct's fields in order, and so `podSelector: []` as every pod.
fn read_strictly<T: DeserializeOwned + Serialize>(given: &Value, path: &str) -> Result<T, String> {
    let read = super::read(given, path)?;
    match super::misread_path(given, &json!(read), |given, kept| given.is_array() && kept.is_object()) {
        Some(below) => Err(format!("{path}{below}: expected a map, not a list")),
        None => Ok(read),
    }
}

impl PolicyObject {
    /// The items of a list of custom resources have their kind too.
    fn is_cluster(&self) -> bool {
        self.kind == CLUSTER_KIND
    }

    pub fn id(&self) -> PolicyId {
        match self.is_cluster() {
            true => PolicyId::cluster(&self.metadata.name),
            false => PolicyId { namespace: self.metadata.namespace_or_default(), name: self.metadata.name.clone() },
        }
    }

    pub fn size(&self) -> Size {
        self.spec.size
    }

    pub fn check(&self) -> Checked {
        match self.size().problem() {
            Some(why) => Err(why),
            // The cause can quote a tenant's text, and is kept for as long as the policy.
            None => self.read().map_err(|why| truncate(&why, MAX_CAUSE_BYTES).into()),
        }
    }

    fn read(&self) -> Checked {
        if let Some(field) = &self.unknown_field {
            return Err(format!("{field}: unknown field"));
        }
        let mut given = self.spec.value.clone();
        let fields = given.as_object_mut().filter(|_| self.is_cluster());
        let namespace_selector = fields.and_then(|fields| fields.remove("namespaceSelector"));
        let namespace_selector: Option<Selector> =
            namespace_selector.map(|selector| read_strictly(&selector, "spec.namespaceSelector")).transpose()?;
        namespace_selector
            .iter()
            .try_for_each(Selector::validate)
            .map_err(|why| format!("spec.namespaceSelector.{why}"))?;
        let spec = if given.is_null() { Spec::default() } else { read_strictly(&given, "spec")? };
        let Meta { annotations, managed_fields, generation, .. } = &self.metadata;
        let applied = LastApplied::parse(&annotations.last_applied);
        if let Some(field) = applied.dropped_field(&self.spec.value, managed_fields, *generation) {
            return Err(format!(
                "spec.{field}: the last kubectl apply set this field, and the CRD dropped it; check its spelling, \
                 install the current CRD, and apply the policy again"
            ));
        }
        let id = self.id();
        let uid = match self.metadata.uid.as_str() {
            "" => format!("{}/{}", id.namespace, id.name).into(),
            uid => uid.into(),
        };
        let policy = Arc::unwrap_or_clone(Policy::new(id, uid, spec)?);
        Ok(Arc::new(Policy { created: self.metadata.creation_timestamp, namespace_selector, ..policy }))
    }

    pub fn status(&self) -> Result<Status, String> {
        if self.status.is_null() { Ok(Status::default()) } else { super::read(&self.status, "status") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_beside_the_spec_makes_a_policy_invalid() {
        let check = |text: &str| serde_json::from_str::<PolicyObject>(text).unwrap().check().err();
        assert_eq!(check(r#"{"apiVersion": "v", "spec": {}, "status": {}}"#), None);
        assert_eq!(check(r#"{"dryRun": true, "apiVersion": "v", "spec": {}}"#).unwrap(), "dryRun: unknown field");
    }
}
