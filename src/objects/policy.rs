//! Policies. The spec is parsed apart from the rest, so that one invalid policy does not fail a whole list.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bounded::Bounded;
use super::last_applied::LastApplied;
use super::meta::{Meta, Object};
use crate::api::selector::Selector;
use crate::api::spec::{CLUSTER_KIND, Spec};
use crate::api::status::Status;
use crate::model::limits::Size;
use crate::model::policy::{Checked, Policy, PolicyId};
use crate::text::truncate;

const MAX_CAUSE_BYTES: usize = 700;

pub type PolicyObject = Object<Bounded, Value>;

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
