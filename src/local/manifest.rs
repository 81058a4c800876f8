//! The pods, policies and nodes in a set of files. Other kinds are passed over.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::Value;

use super::documents;
use crate::api::spec::{API_VERSION, GROUP, KIND};
use crate::model::pod::{Labels, Pod, Uid};
use crate::model::policy::{Policy, PolicyId};
use crate::objects::meta::Object;
use crate::objects::pod::PodObject;
use crate::objects::policy::PolicyObject;
use crate::objects::read;

const MAX_PROBLEMS: usize = 20;

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// With the namespace for those that name none.
    Policies(&'a str),
    Everything,
}

#[derive(Debug, Default)]
pub struct Manifest {
    pub pods: BTreeMap<Uid, Arc<Pod>>,
    pub policies: BTreeMap<PolicyId, Arc<Policy>>,
    pub nodes: BTreeMap<String, Labels>,
    /// Each names its file, object and field.
    pub problems: Vec<String>,
    pod_names: HashSet<(String, String)>,
}

impl Manifest {
    pub fn read(paths: &[PathBuf], wanted: Wanted) -> Manifest {
        let mut manifest = Manifest::default();
        for path in paths {
            let objects = documents::read(path).unwrap_or_else(|error| {
                manifest.problems.push(format!("{}: {error}", path.display()));
                Vec::new()
            });
            for (index, mut object) in objects.into_iter().enumerate() {
                documents::drop_nulls(&mut object);
                let title = title(&object, index);
                if let Err(why) = manifest.add(&object, wanted) {
                    manifest.problems.push(format!("{}: {title}: {why}", path.display()));
                }
            }
        }
        manifest
    }

    pub fn checked(self) -> Result<Manifest> {
        let mut lines: Vec<String> =
            self.problems.iter().take(MAX_PROBLEMS).map(|line| crate::text::printable(line)).collect();
        if self.problems.len() > MAX_PROBLEMS {
            lines.push(format!("and {} more", self.problems.len() - MAX_PROBLEMS));
        }
        if lines.is_empty() { Ok(self) } else { bail!(Problems(lines)) }
    }

    fn add(&mut self, object: &Value, wanted: Wanted) -> Result<(), String> {
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        match (text("kind"), text("apiVersion"), wanted) {
            (KIND, API_VERSION, Wanted::Policies(namespace)) => self.add_policy(object, namespace),
            (KIND, API_VERSION, Wanted::Everything) => self.add_policy(object, "default"),
            (KIND, ..) => Err(format!("apiVersion: must be {API_VERSION}")),
            (kind, version, _) if version.starts_with(GROUP) || kind.eq_ignore_ascii_case(KIND) => {
                Err(format!("kind: must be {KIND}"))
            }
            ("Pod", "v1" | "", Wanted::Everything) => self.add_pod(read(object, "")?),
            ("Node", "v1" | "", Wanted::Everything) => {
                let Object { metadata } = read(object, "")?;
                self.nodes.insert(metadata.name, metadata.labels);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn add_policy(&mut self, object: &Value, namespace: &str) -> Result<(), String> {
        only_fields(object, "", &["apiVersion", "kind", "metadata", "spec", "status"])?;
        only_fields(&object["metadata"], "metadata.", &METADATA)?;
        let mut policy: PolicyObject = read(object, "")?;
        if policy.metadata.name.is_empty() {
            return Err("metadata.name: missing".into());
        }
        if policy.metadata.namespace.is_empty() {
            policy.metadata.namespace = namespace.into();
        }
        // A policy that was copied and renamed still has the UID of the first.
        policy.metadata.uid.clear();
        match self.policies.insert(policy.id(), policy.check()?) {
            Some(_) => Err("metadata.name: there are two policies of this name".into()),
            None => Ok(()),
        }
    }

    fn add_pod(&mut self, object: PodObject) -> Result<(), String> {
        if object.finished() {
            return Ok(());
        }
        let pod = object.into_pod();
        let mut names = HashSet::new();
        if pod.name.is_empty() {
            Err("metadata.name: missing".into())
        } else if pod.uid.is_empty() {
            Err("metadata.uid: missing, and the pod's cgroup is found by it".into())
        } else if pod.containers.is_empty() || !pod.containers.iter().all(|container| names.insert(&container.name)) {
            Err("spec.containers: there must be at least one, each with a name of its own".into())
        } else if !self.pod_names.insert((pod.namespace.clone(), pod.name.clone())) {
            Err("metadata.name: there are two pods of this name".into())
        } else if let Some(other) = self.pods.insert(pod.uid.clone(), Arc::new(pod)) {
            Err(format!("metadata.uid: pod {} has the same", other.name))
        } else {
            Ok(())
        }
    }
}

/// Lines that are already safe to print.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct Problems(pub Vec<String>);

const METADATA: [&str; 15] = [
    "name",
    "namespace",
    "labels",
    "annotations",
    "uid",
    "resourceVersion",
    "generation",
    "generateName",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "finalizers",
    "managedFields",
    "selfLink",
];

/// A misspelt `namespace` or `spec` would quietly turn a policy into another one.
fn only_fields(object: &Value, path: &str, known: &[&str]) -> Result<(), String> {
    let mut fields = object.as_object().into_iter().flat_map(|fields| fields.keys());
    fields
        .find(|field| !known.contains(&field.as_str()))
        .map_or(Ok(()), |field| Err(format!("{path}{field}: unknown field")))
}

fn title(object: &Value, index: usize) -> String {
    let (kind, metadata) = (object["kind"].as_str().unwrap_or_default(), &object["metadata"]);
    match (metadata["namespace"].as_str(), metadata["name"].as_str()) {
        (Some(namespace), Some(name)) => format!("{kind} {namespace}/{name}"),
        (None, Some(name)) => format!("{kind} {name}"),
        (_, None) => format!("{kind} (object {})", index + 1),
    }
}
