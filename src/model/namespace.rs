//! A pod's namespace, and whether a cluster-wide policy covers it.

use std::sync::Arc;

use crate::api::selector::Selector;
use crate::model::pod::Labels;

/// The API server gives every namespace this label, with its name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// Where the agents run unless they are told otherwise.
pub const USUAL_AGENTS_NAMESPACE: &str = "cpu-reaper";

/// What a `namespaceSelector` needs to know besides the name. A pod's own object has none of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    /// Absent where they are not known.
    pub labels: Option<Arc<Labels>>,
    /// Whether the agents run in it.
    pub has_agents: bool,
}

impl Namespace {
    /// For files and replays, which do not say where the agents run.
    pub fn offline(name: &str, labels: Option<Arc<Labels>>) -> Namespace {
        Namespace { labels, has_agents: name == USUAL_AGENTS_NAMESPACE }
    }
}

/// Why `selector` does not select the namespace called `name`, if it does not.
pub fn mismatch(selector: Option<&Selector>, name: &str, namespace: &Namespace) -> Option<String> {
    let Some(selector) = selector else {
        return Some("it has no namespaceSelector, so it selects no namespace".into());
    };
    if (name == "kube-system" || namespace.has_agents) && !selector.names(NAME_LABEL, name) {
        return Some(format!("it leaves out the namespace {name}, unless its namespaceSelector asks for it by name"));
    }
    let why = match &namespace.labels {
        Some(labels) => selector.mismatch(labels),
        None if needs_labels(selector) => Some("needs the namespace's labels, which are not known".into()),
        None => selector.mismatch(&Labels::from([(NAME_LABEL.into(), name.into())])),
    };
    why.map(|why| format!("its namespaceSelector {why}"))
}

/// Whether it asks for more than a namespace's name.
pub fn needs_labels(selector: &Selector) -> bool {
    selector.keys().any(|key| key != NAME_LABEL)
}
