//! The pods, policies, namespaces and nodes in a set of files. Other kinds are passed over.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};

use super::documents::{self, Text};
use super::object::ObjectInFile;
use super::policies::PoliciesInFiles;
use crate::api::report::REPORT_KIND;
use crate::api::spec::{API_VERSION, CLUSTER_KIND, GROUP, KIND};
use crate::model::namespace::{NAME_LABEL, Namespace};
use crate::model::pod::{Labels, Pod, Uid};
use crate::model::policy::Policy;
use crate::objects::meta::{self, shortened};
use crate::objects::pod::PodObject;

const MAX_PROBLEMS: usize = 20;

#[derive(Clone, Copy)]
enum Wanted<'a> {
    /// With the namespace for those that name none.
    Policies(&'a str),
    Everything,
}

#[derive(Debug, Default)]
pub struct Manifest {
    pub pods: BTreeMap<Uid, Arc<Pod>>,
    pub policies: PoliciesInFiles,
    pub nodes: BTreeMap<String, Labels>,
    namespaces: HashMap<String, Arc<Labels>>,
    pod_names: HashSet<(String, String)>,
    /// The first few. Each names its file, object and field.
    problems: Vec<String>,
    more_problems: usize,
}

impl Manifest {
    /// For an agent, which goes on beside a policy or pod that is past a limit.
    pub fn everything(paths: &[PathBuf]) -> Result<Manifest> {
        Manifest::read(paths, Wanted::Everything).checked()
    }

    /// Here a policy that is past a limit is an error. Those that name no namespace get `namespace`.
    pub fn policies(paths: &[PathBuf], namespace: &str) -> Result<Vec<Arc<Policy>>> {
        let mut manifest = Manifest::read(paths, Wanted::Policies(namespace));
        let mut policies = Vec::new();
        for (id, entry) in std::mem::take(&mut manifest.policies.by_id) {
            match entry.checked {
                Ok(policy) => policies.push(policy),
                Err(why) => manifest.report(format!("{}: {id}: {why}", paths[entry.file].display())),
            }
        }
        manifest.checked().map(|_| policies)
    }

    fn read(paths: &[PathBuf], wanted: Wanted) -> Manifest {
        let mut manifest = Manifest::default();
        for (file, path) in paths.iter().enumerate() {
            match documents::read(path) {
                Ok(text) => manifest.add_file(&text, path, file, wanted),
                Err(error) => manifest.report(format!("{}: {error}", path.display())),
            }
        }
        manifest
    }

    fn add_file(&mut self, text: &Text, path: &Path, file: usize, wanted: Wanted) {
        let (problems_before, mut number) = (self.problems.len(), 0);
        let read = text.objects(&mut |object| {
            number += 1;
            if let Err(why) = self.add(&object, file, wanted) {
                self.report(format!("{}: {}: {why}", path.display(), title(&object, number)));
            }
        });
        if let Err(why) = read {
            self.report(format!("{}: {why}", path.display()));
        }
        if let Some(first) = self.problems.get_mut(problems_before) {
            first.extend(text.invisible_character().map(|hint| format!("; {hint}")));
        }
    }

    fn report(&mut self, problem: String) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(crate::text::printable(&problem));
        } else {
            self.more_problems += 1;
        }
    }

    fn checked(mut self) -> Result<Manifest> {
        self.problems.extend((self.more_problems > 0).then(|| format!("and {} more", self.more_problems)));
        if self.problems.is_empty() { Ok(self) } else { bail!(Problems(self.problems)) }
    }

    /// Only the kinds that are used are parsed, and so only they must be small enough.
    fn add(&mut self, object: &ObjectInFile, file: usize, wanted: Wanted) -> Result<(), String> {
        match (object.kind(), object.api_version(), wanted) {
            (KIND | CLUSTER_KIND, API_VERSION, Wanted::Policies(namespace)) => {
                self.policies.add(object, file, namespace)
            }
            (KIND | CLUSTER_KIND, API_VERSION, Wanted::Everything) => self.policies.add(object, file, "default"),
            (REPORT_KIND, API_VERSION, _) => Ok(()),
            (KIND | CLUSTER_KIND, ..) => Err(format!("apiVersion: must be {API_VERSION}")),
            (kind, version, _)
                if version.starts_with(GROUP)
                    || [KIND, CLUSTER_KIND].iter().any(|ours| kind.eq_ignore_ascii_case(ours)) =>
            {
                Err(format!("kind: must be {KIND} or {CLUSTER_KIND}"))
            }
            ("Pod", "v1" | "", Wanted::Everything) if let Some(limit) = object.over_limit() => {
                let [namespace, pod] = object.namespace_and_name();
                tracing::warn!(namespace, pod, limit, "pod over a limit; no policy selects it");
                Ok(())
            }
            ("Pod", "v1" | "", Wanted::Everything) => self.add_pod(object.read()?),
            ("Node", "v1" | "", Wanted::Everything) => {
                let metadata = object.read::<meta::Object>()?.metadata;
                self.nodes.insert(metadata.name, metadata.labels);
                Ok(())
            }
            ("Namespace", "v1" | "", Wanted::Everything) => {
                let mut metadata = object.read::<meta::Object>()?.metadata;
                metadata.labels.insert(NAME_LABEL.into(), metadata.name.clone());
                self.namespaces.insert(metadata.name, Arc::new(metadata.labels));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// It has no labels if it is not in the files.
    pub fn namespace(&self, name: &str) -> Namespace {
        Namespace::offline(name, self.namespaces.get(name).cloned())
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

fn title(object: &ObjectInFile, number: usize) -> String {
    let kind = shortened(object.kind());
    match object.namespace_and_name() {
        [Some(namespace), Some(name)] if kind != CLUSTER_KIND => format!("{kind} {namespace}/{name}"),
        [_, Some(name)] => format!("{kind} {name}"),
        [_, None] => format!("{kind} (object {number})"),
    }
}
