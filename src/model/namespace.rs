//! Which namespaces a cluster-wide policy covers.

use crate::api::selector::Selector;
use crate::model::pod::{Labels, Pod};

/// The API server gives every namespace this label, with its name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// Where the agents run unless they are told otherwise.
pub const USUAL_AGENTS_NAMESPACE: &str = "cpu-reaper";

/// Why `selector` does not select the pod's namespace, if it does not.
pub fn mismatch(selector: Option<&Selector>, pod: &Pod) -> Option<String> {
    let Some(selector) = selector else {
        return Some("it has no namespaceSelector, so it selects no namespace".into());
    };
    let name = &pod.namespace;
    if (name == "kube-system" || pod.in_agents_namespace) && !selector.names(NAME_LABEL, name) {
        return Some(format!("it leaves out the namespace {name}, unless its namespaceSelector asks for it by name"));
    }
    let why = match &pod.namespace_labels {
        Some(labels) => selector.mismatch(labels),
        None if needs_labels(selector) => Some("needs the namespace's labels, which are not known".into()),
        None => selector.mismatch(&Labels::from([(NAME_LABEL.into(), name.clone())])),
    };
    why.map(|why| format!("its namespaceSelector {why}"))
}

/// Whether it asks for more than a namespace's name.
pub fn needs_labels(selector: &Selector) -> bool {
    selector.keys().any(|key| key != NAME_LABEL)
}
