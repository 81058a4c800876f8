//! Which pods a policy selects, when only series are known.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, bail};
use regex::Regex;

use super::exported_labels::{first_compared_with_empty, first_missing, original};
use super::namespaces::Namespaces;
use super::queries::Queries;
use crate::api::selector::{Operator, Requirement, Selector};
use crate::api::spec::Spec;
use crate::model::namespace::NAME_LABEL;
use crate::model::pod::Labels;
use crate::model::policy::Policy;
use crate::replay::namespaces::EVERY_NAMESPACE;
use crate::text::{printable, tag};

/// Labels whose value a workload's pods are usually named after.
const NAMING_LABELS: [&str; 3] = ["app.kubernetes.io/name", "app", "k8s-app"];

/// A regular expression that a pod's whole name must match.
#[derive(Clone)]
pub struct NamePattern {
    pub text: String,
    whole_name: Regex,
}

impl FromStr for NamePattern {
    type Err = regex::Error;

    fn from_str(text: &str) -> Result<NamePattern, regex::Error> {
        // Checked alone first, since `a)|(b` would be valid between the brackets.
        Regex::new(text)?;
        Ok(NamePattern { text: text.into(), whole_name: Regex::new(&format!("^(?:{text})$"))? })
    }
}

pub enum Method {
    /// The policy has no `podSelector`.
    Nothing,
    Everything,
    Labels(Selector),
    /// By `--pod-pattern`.
    Pattern(NamePattern),
    /// By the start of the name, because `kube_pod_labels` lacks the label `missing`.
    NamedAfter {
        app: String,
        missing: String,
    },
}

/// Pods are selected here. The detector learns the result through a made-up label that only they carry.
pub struct PolicySelection {
    pub method: Method,
    pub label: String,
    pub namespaces: BTreeSet<String>,
    /// The policy with that label as its selector. A cluster-wide one selects its namespaces by name.
    pub policy: Arc<Policy>,
    pub had_node_selector: bool,
}

impl PolicySelection {
    pub async fn choose_all(
        queries: &Queries,
        policies: &[Arc<Policy>],
        namespaces: &Namespaces,
        pattern: Option<&NamePattern>,
    ) -> Result<Vec<PolicySelection>> {
        let (mut stored, mut selections) = (BTreeMap::new(), Vec::new());
        for policy in policies {
            let namespace = only_namespace(policy);
            let method = match (&policy.spec.pod_selector, pattern) {
                (None, _) => Method::Nothing,
                (_, Some(pattern)) => Method::Pattern(pattern.clone()),
                (Some(selector), None) if selector.keys().next().is_none() => Method::Everything,
                (Some(selector), None) => {
                    let names = match stored.entry(namespace) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(new) => {
                            let nearby = policies.iter().filter(|other| only_namespace(other) == namespace);
                            let keys = nearby.flat_map(|other| &other.spec.pod_selector).flat_map(Selector::keys);
                            let keys = BTreeSet::from_iter(keys);
                            let enough =
                                |names: &BTreeSet<String>| first_missing(keys.iter().copied(), names).is_none();
                            new.insert(queries.pod_label_names(namespace, enough).await?)
                        }
                    };
                    by_labels_or_name(policy, selector, names)?
                }
            };
            selections.push(PolicySelection::new(policy, method, namespaces.covered_by(policy)?));
        }
        Ok(selections)
    }

    fn new(policy: &Policy, method: Method, namespaces: BTreeSet<String>) -> PolicySelection {
        let label = format!("selected-{}", tag(&policy.id.name));
        let had_node_selector = policy.spec.node_selector.is_some();
        let policy = selecting_by_label(policy, &label, &namespaces);
        PolicySelection { method, label, namespaces, policy, had_node_selector }
    }

    /// How the pods that are replayed may differ from those that an agent would select, in whole sentences.
    pub fn assumptions(&self) -> Vec<String> {
        let by_name = match &self.method {
            Method::Pattern(pattern) => Some(format!("that match --pod-pattern {}", printable(&pattern.text))),
            Method::NamedAfter { app, .. } => {
                Some(format!("named after {}, as a guess at their labels", printable(app)))
            }
            Method::Nothing | Method::Everything | Method::Labels(_) => None,
        };
        let by_name =
            by_name.map(|which| format!("The replay had only the pods {which}. The podSelector may select others."));
        let on_any_node = self.had_node_selector.then(|| "The replay did not apply the nodeSelector.".into());
        by_name.into_iter().chain(on_any_node).collect()
    }

    pub fn needs_labels(&self) -> bool {
        matches!(self.method, Method::Labels(_))
    }

    /// `series` is the labels of the pod's `kube_pod_labels` series. Gives `None` if the selector cannot be tested.
    pub fn selects(&self, name: &str, series: Option<&Labels>) -> Option<bool> {
        Some(match &self.method {
            Method::Nothing => false,
            Method::Everything => true,
            Method::Labels(selector) => selector.matches(&original(selector, series?)?),
            Method::Pattern(pattern) => pattern.whole_name.is_match(name),
            Method::NamedAfter { app, .. } => {
                name.strip_prefix(app).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
            }
        })
    }
}

/// The policy as the detector needs it: see [`Selection::policy`].
pub fn selecting_by_label(policy: &Policy, label: &str, namespaces: &BTreeSet<String>) -> Arc<Policy> {
    let selector = Selector { match_labels: [(label.into(), String::new())].into(), ..Selector::default() };
    // What a policy spares by default depends on its selector.
    let spare = Some(policy.spared().into()).filter(|_| policy.selects_every_pod()).or(policy.spec.spare.clone());
    let spec = Spec { pod_selector: Some(selector), node_selector: None, spare, ..policy.spec.clone() };
    let namespace_selector = policy.id.is_cluster().then(|| {
        let values = Vec::from_iter(namespaces.iter().cloned());
        let by_name = Requirement { key: NAME_LABEL.into(), operator: Operator::In, values };
        Selector { match_expressions: vec![by_name], ..Selector::default() }
    });
    Arc::new(Policy { spec, namespace_selector, ..policy.clone() })
}

/// The policy's namespace, unless it reaches several.
fn only_namespace(policy: &Policy) -> Option<&str> {
    Some(policy.id.namespace.as_str()).filter(|own| !policy.id.is_cluster() && *own != EVERY_NAMESPACE)
}

/// `stored` is the labels that `kube_pod_labels` has in the policy's namespace, or in any if it reaches several.
fn by_labels_or_name(policy: &Policy, selector: &Selector, stored: &BTreeSet<String>) -> Result<Method> {
    if let Some(key) = first_compared_with_empty(selector) {
        bail!("policy {}: Prometheus cannot tell an empty label {key} from none; give --pod-pattern", policy.id);
    }
    let Some(missing) = first_missing(selector.keys(), stored) else {
        return Ok(Method::Labels(selector.clone()));
    };
    let Some(app) = NAMING_LABELS.iter().find_map(|key| selector.match_labels.get(*key)) else {
        bail!("policy {}: kube_pod_labels does not have the label {missing}; give --pod-pattern", policy.id);
    };
    Ok(Method::NamedAfter { app: app.clone(), missing: missing.clone() })
}
