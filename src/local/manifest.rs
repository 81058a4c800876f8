//! The pods, policies and nodes in a set of files. Other kinds are passed over.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::Value;

use super::{documents, metadata};
use crate::api::report::REPORT_KIND;
use crate::api::spec::{API_VERSION, CLUSTER_KIND, GROUP, KIND};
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
                object.ambiguity = object.ambiguity.or_else(|| blank_in_selector(&object.value));
                documents::normalize(&mut object.value);
                let title = title(&object.value, index);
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

    fn add(&mut self, object: &documents::Object, wanted: Wanted) -> Result<(), String> {
        // Only the kinds that are used must be unambiguous.
        let clear = || object.ambiguity.clone().map_or(Ok(&object.value), Err);
        let text = |field: &str| object.value[field].as_str().unwrap_or_default();
        match (text("kind"), text("apiVersion"), wanted) {
            (KIND | CLUSTER_KIND, API_VERSION, Wanted::Policies(namespace)) => self.add_policy(clear()?, namespace),
            (KIND | CLUSTER_KIND, API_VERSION, Wanted::Everything) => self.add_policy(clear()?, "default"),
            (REPORT_KIND, API_VERSION, _) => Ok(()),
            (KIND | CLUSTER_KIND, ..) => Err(format!("apiVersion: must be {API_VERSION}")),
            (kind, version, _)
                if version.starts_with(GROUP)
                    || [KIND, CLUSTER_KIND].iter().any(|ours| kind.eq_ignore_ascii_case(ours)) =>
            {
                Err(format!("kind: must be {KIND} or {CLUSTER_KIND}"))
            }
            ("Pod", "v1" | "", Wanted::Everything) => self.add_pod(read(clear()?, "")?),
            ("Node", "v1" | "", Wanted::Everything) => {
                let Object { metadata } = read(clear()?, "")?;
                self.nodes.insert(metadata.name, metadata.labels);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn add_policy(&mut self, object: &Value, namespace: &str) -> Result<(), String> {
        // A misspelt `spec` would quietly give the policy the defaults.
        let mut fields = object.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(field) =
            fields.find(|field| !["apiVersion", "kind", "metadata", "spec", "status"].contains(&field.as_str()))
        {
            return Err(format!("{field}: unknown field"));
        }
        metadata::validate(&object["metadata"])?;
        let mut policy: PolicyObject = read(object, "")?;
        if policy.metadata.namespace.is_empty() {
            policy.metadata.namespace = namespace.into();
        }
        // A policy that was copied and renamed still has the UID of the first.
        policy.metadata.uid.clear();
        match self.policies.insert(policy.id(), policy.check()?) {
            Some(_) => Err("metadata.name: ambiguous: there are two policies of this name".into()),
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

/// kubectl drops a key that has no value. In a policy's selector that would select more pods.
fn blank_in_selector(object: &Value) -> Option<String> {
    let is_policy = object["apiVersion"] == API_VERSION;
    let mut selectors =
        object["spec"].as_object().filter(|_| is_policy)?.iter().filter(|(field, _)| field.ends_with("Selector"));
    let blank = |map: &Value, allowed: &[&str]| {
        let mut entries = map.as_object()?.iter();
        entries.find(|(key, value)| value.is_null() && !allowed.contains(&key.as_str())).map(|(key, _)| key.clone())
    };
    selectors.find_map(|(field, selector)| {
        let label = || Some(format!("matchLabels.{}", blank(&selector["matchLabels"], &[])?));
        let key = blank(selector, &["matchLabels", "matchExpressions"]).or_else(label)?;
        Some(format!("spec.{field}.{key}: ambiguous: it has no value, so kubectl would drop it and select more"))
    })
}

fn title(object: &Value, index: usize) -> String {
    let (kind, metadata) = (object["kind"].as_str().unwrap_or_default(), &object["metadata"]);
    match (metadata["namespace"].as_str(), metadata["name"].as_str()) {
        (Some(namespace), Some(name)) => format!("{kind} {namespace}/{name}"),
        (None, Some(name)) => format!("{kind} {name}"),
        (_, None) => format!("{kind} (object {})", index + 1),
    }
}
