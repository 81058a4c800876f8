//! Which pods a policy selects, when only series are known.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::client::{Client, quote};
use crate::api::selector::Selector;
use crate::api::spec::Spec;
use crate::model::pod::Labels;
use crate::model::policy::Policy;
use crate::text::tag;

/// Labels whose value a workload's pods are usually named after.
const NAMING_LABELS: [&str; 3] = ["app.kubernetes.io/name", "app", "k8s-app"];

pub enum Method {
    None,
    All,
    Labels(Selector),
    Pattern(String),
}

/// Selection is settled here, and the engine is told the result through a made-up label.
pub struct Selection {
    pub namespace: String,
    pub method: Method,
    pub label: String,
    pub policy: Arc<Policy>,
    /// The method, in words.
    pub note: String,
}

/// The name that kube-state-metrics gives a pod label.
fn exported(key: &str) -> String {
    let (mut name, mut after_lower) = (String::from("label_"), false);
    for c in key.chars() {
        name.extend((after_lower && c.is_ascii_uppercase()).then_some('_'));
        name.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' });
        after_lower = c.is_ascii_lowercase() || c.is_ascii_digit();
    }
    name
}

/// `series` is the labels of a `kube_pod_labels` series.
pub fn matches(selector: &Selector, series: &Labels) -> bool {
    let labels = selector.keys().filter_map(|key| Some((key.clone(), series.get(&exported(key))?.clone())));
    selector.matches(&labels.collect())
}

impl Selection {
    pub async fn choose(
        client: &Client,
        policy: &Policy,
        pattern: Option<&str>,
        (from, to): (i64, i64),
    ) -> Result<Selection> {
        let (namespace, name) = (&policy.id.namespace, &policy.id.name);
        let stored =
            client.label_names(&[format!("kube_pod_labels{{namespace={}}}", quote(namespace))], (from, to)).await?;
        let (method, how) = match (&policy.spec.pod_selector, pattern) {
            (None, _) => (Method::None, "no pod, as it has no podSelector".into()),
            (_, Some(pattern)) => (Method::Pattern(pattern.into()), format!("pods by the name pattern {pattern}")),
            (Some(selector), None) => match selector.keys().find(|key| !stored.contains(&exported(key))) {
                None if selector.keys().next().is_none() => (Method::All, "every pod of its namespace".into()),
                None => (Method::Labels(selector.clone()), "pods by their labels in kube_pod_labels".into()),
                Some(missing) => {
                    let Some(app) = NAMING_LABELS.iter().find_map(|key| selector.match_labels.get(*key)) else {
                        bail!(
                            "policy {namespace}/{name}: kube_pod_labels does not have the label {missing}; give --pod-pattern"
                        );
                    };
                    let pattern = format!("{}(-.*)?", app.replace('.', "[.]"));
                    let how = format!(
                        "pods by the name pattern {pattern}, as kube_pod_labels does not have the label {missing}; --pod-pattern sets another"
                    );
                    (Method::Pattern(pattern), how)
                }
            },
        };
        let label = format!("selected-{}", tag(name));
        let pod_selector =
            Some(Selector { match_labels: [(label.clone(), String::new())].into(), ..Selector::default() });
        let spec = Spec { pod_selector, node_selector: None, ..policy.spec.clone() };
        let nodes = if policy.spec.node_selector.is_some() { "; its nodeSelector is not applied" } else { "" };
        let note = format!("policy {namespace}/{name} selects {how}{nodes}");
        Ok(Selection {
            namespace: namespace.clone(),
            method,
            label,
            policy: Arc::new(Policy { spec, ..policy.clone() }),
            note,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_keys_are_spelt_as_kube_state_metrics_does() {
        assert_eq!(
            ["app.kubernetes.io/name", "teamName"].map(exported),
            ["label_app_kubernetes_io_name", "label_team_name"]
        );
    }
}
