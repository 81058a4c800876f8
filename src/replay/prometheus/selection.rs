//! Which pods a policy selects, when only series are known.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, bail};
use regex::Regex;

use super::pages::Queries;
use crate::api::selector::Selector;
use crate::api::spec::Spec;
use crate::model::pod::Labels;
use crate::model::policy::Policy;
use crate::text::tag;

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
pub struct Selection {
    pub method: Method,
    pub label: String,
    /// The policy with that label as its selector.
    pub policy: Arc<Policy>,
    pub had_node_selector: bool,
}

/// The names that kube-state-metrics gives a pod label, since and before version 2.
fn exported(key: &str) -> [String; 2] {
    let (mut name, mut after_lower) = (String::from("label_"), false);
    for c in key.chars() {
        name.extend((after_lower && c.is_ascii_uppercase()).then_some('_'));
        name.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' });
        after_lower = c.is_ascii_lowercase() || c.is_ascii_digit();
    }
    [name, format!("label_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))]
}

impl Selection {
    pub async fn choose_all(
        queries: &Queries,
        policies: &[Arc<Policy>],
        pattern: Option<&NamePattern>,
    ) -> Result<Vec<Selection>> {
        let (mut stored, mut selections) = (BTreeMap::new(), Vec::new());
        for policy in policies {
            let namespace = &policy.id.namespace;
            let method = match (&policy.spec.pod_selector, pattern) {
                (None, _) => Method::Nothing,
                (_, Some(pattern)) => Method::Pattern(pattern.clone()),
                (Some(selector), None) if selector.keys().next().is_none() => Method::Everything,
                (Some(selector), None) => {
                    if !stored.contains_key(namespace) {
                        stored.insert(namespace, queries.pod_label_names(namespace).await?);
                    }
                    by_labels_or_name(policy, selector, &stored[namespace])?
                }
            };
            selections.push(Selection::new(policy, method));
        }
        Ok(selections)
    }

    fn new(policy: &Policy, method: Method) -> Selection {
        let label = format!("selected-{}", tag(&policy.id.name));
        let selector = Selector { match_labels: [(label.clone(), String::new())].into(), ..Selector::default() };
        let spec = Spec { pod_selector: Some(selector), node_selector: None, ..policy.spec.clone() };
        let had_node_selector = policy.spec.node_selector.is_some();
        Selection { method, label, policy: Arc::new(Policy { spec, ..policy.clone() }), had_node_selector }
    }

    pub fn needs_labels(&self) -> bool {
        matches!(self.method, Method::Labels(_))
    }

    /// `series` is the labels of the pod's `kube_pod_labels` series.
    pub fn selects(&self, name: &str, series: Option<&Labels>) -> bool {
        match &self.method {
            Method::Nothing => false,
            Method::Everything => true,
            Method::Labels(selector) => series.is_some_and(|series| {
                let value = |key: &str| exported(key).iter().find_map(|name| series.get(name).cloned());
                selector.matches(&selector.keys().filter_map(|key| Some((key.clone(), value(key)?))).collect())
            }),
            Method::Pattern(pattern) => pattern.whole_name.is_match(name),
            Method::NamedAfter { app, .. } => {
                name.strip_prefix(app).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
            }
        }
    }
}

/// `stored` is the labels that `kube_pod_labels` has in the policy's namespace.
fn by_labels_or_name(policy: &Policy, selector: &Selector, stored: &[String]) -> Result<Method> {
    let Some(missing) = selector.keys().find(|key| !exported(key).iter().any(|name| stored.contains(name))) else {
        return Ok(Method::Labels(selector.clone()));
    };
    let Some(app) = NAMING_LABELS.iter().find_map(|key| selector.match_labels.get(*key)) else {
        let (namespace, name) = (&policy.id.namespace, &policy.id.name);
        bail!("policy {namespace}/{name}: kube_pod_labels does not have the label {missing}; give --pod-pattern");
    };
    Ok(Method::NamedAfter { app: app.clone(), missing: missing.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_keys_are_spelt_as_kube_state_metrics_does() {
        assert_eq!(exported("app.kubernetes.io/name")[0], "label_app_kubernetes_io_name");
        assert_eq!(exported("teamName"), ["label_team_name", "label_teamName"]);
    }
}
