//! The policies in a set of files, under the limits that they would meet in a cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::metadata;
use super::object::ObjectInFile;
use crate::api::spec::{CLUSTER_KIND, Spare};
use crate::model::change::Change;
use crate::model::limits::{NamespaceLimits, Size};
use crate::model::policy::{Checked, Policy, PolicyId};
use crate::objects::bounded::Bounded;
use crate::objects::policy::PolicyObject;
use crate::objects::read;

#[derive(Debug)]
pub struct PolicyInFile {
    /// An error only if it is past a limit. Any other mistake makes its file invalid.
    pub checked: Checked,
    /// The index of its file.
    pub file: usize,
    position: usize,
}

#[derive(Debug, Default)]
pub struct PoliciesInFiles {
    pub by_id: BTreeMap<PolicyId, PolicyInFile>,
    limits: HashMap<String, NamespaceLimits<(usize, PolicyId)>>,
}

impl PoliciesInFiles {
    /// `namespace` is for a policy that names none.
    pub fn add(&mut self, object: &ObjectInFile, file: usize, namespace: &str) -> Result<(), String> {
        let size = Bounded::deserialize(&object.written["spec"]).unwrap_or_default().size;
        let (id, checked) = match size.problem().or_else(|| object.over_limit()) {
            Some(why) => (id_of_unread(object, namespace)?, Err(why)),
            None => parse(object, namespace).map(|policy| (policy.id.clone(), Ok(policy)))?,
        };
        if self.by_id.contains_key(&id) {
            return Err("metadata.name: ambiguous: there are two policies of this name".into());
        }
        let created = checked.as_ref().ok().and_then(|policy| policy.created);
        let size = if checked.is_ok() { size } else { Size::default() };
        let position = self.by_id.len();
        self.by_id.insert(id.clone(), PolicyInFile { checked, file, position });
        if !id.is_cluster() {
            self.admit(id, position, created, size);
        }
        Ok(())
    }

    /// Refuses the newest policies of its namespace, if there is no room for all.
    fn admit(&mut self, id: PolicyId, position: usize, created: Option<Timestamp>, size: Size) {
        let limits = self.limits.entry(id.namespace.clone()).or_default();
        // One that no API server has dated is yet to be created.
        let age = (Some(created.unwrap_or(Timestamp::MAX)), (position, id));
        let mut refused = limits.put(age.clone(), size);
        refused.extend(limits.refusal(&age).map(|_| age.1.clone()));
        for (_, id) in refused {
            if let Some((entry, cause)) = self.by_id.get_mut(&id).zip(limits.cause()) {
                entry.checked = entry.checked.clone().and(Err(cause.into()));
            }
        }
    }

    /// For `run --from`, which deletes no real pod, and whose hand-written pods have no controller.
    pub fn stop_sparing_unowned_by_default(&mut self) {
        for policy in self.by_id.values_mut().filter_map(|entry| entry.checked.as_mut().ok()) {
            Arc::make_mut(policy).spec.spare.get_or_insert_with(|| vec![Spare::Job]);
        }
    }

    /// They come in the order of the files, which decides between policies of one age.
    pub fn changes_since(&mut self, old: &PoliciesInFiles) -> Vec<Change> {
        let gone = old.by_id.keys().filter(|id| !self.by_id.contains_key(id));
        let mut changes: Vec<Change> = gone.cloned().map(Change::PolicyGone).collect();
        let mut entries = Vec::from_iter(&mut self.by_id);
        entries.sort_unstable_by_key(|(_, entry)| entry.position);
        for (id, entry) in entries {
            match old.by_id.get(id).filter(|old| old.checked == entry.checked) {
                // The agent keeps the copy that it has, so this lets go of the second.
                Some(old) => entry.checked = old.checked.clone(),
                None => changes.push(Change::Policy(id.clone(), entry.checked.clone())),
            }
        }
        changes
    }
}

fn id_of_unread(object: &ObjectInFile, default_namespace: &str) -> Result<PolicyId, String> {
    let [namespace, name] = object.namespace_and_name().map(|text| text.filter(|text| !text.is_empty()));
    let name = name.ok_or("metadata.name: missing")?;
    Ok(match object.kind() {
        CLUSTER_KIND => PolicyId::cluster(&name),
        _ => PolicyId { namespace: namespace.unwrap_or_else(|| default_namespace.into()), name },
    })
}

fn parse(object: &ObjectInFile, namespace: &str) -> Result<Arc<Policy>, String> {
    refuse_blank_in_selector(&object.written["spec"])?;
    let mut value: Value = object.read()?;
    // kubectl drops the namespace of a cluster-wide object.
    if object.kind() == CLUSTER_KIND && value["metadata"]["namespace"].is_string() {
        value["metadata"]["namespace"] = "".into();
    }
    metadata::validate(&value["metadata"])?;
    let mut policy: PolicyObject = read(&value, "")?;
    if policy.metadata.namespace.is_empty() {
        policy.metadata.namespace = namespace.into();
    }
    // A policy that was copied and renamed still has the UID of the first.
    policy.metadata.uid.clear();
    policy.check()
}

/// kubectl drops a key that has no value. In a selector that would select more pods.
fn refuse_blank_in_selector(spec: &Value) -> Result<(), String> {
    let blank = |map: &Value, allowed: &[&str]| {
        let mut entries = map.as_object()?.iter();
        entries.find(|(key, value)| value.is_null() && !allowed.contains(&key.as_str())).map(|(key, _)| key.clone())
    };
    for field in ["podSelector", "namespaceSelector", "nodeSelector"] {
        let label = || Some(format!("matchLabels.{}", blank(&spec[field]["matchLabels"], &[])?));
        if let Some(key) = blank(&spec[field], &["matchLabels", "matchExpressions"]).or_else(label) {
            return Err(format!(
                "spec.{field}.{key}: ambiguous: it has no value, so kubectl would drop it and select more"
            ));
        }
    }
    Ok(())
}
