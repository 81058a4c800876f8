//! Whether an old pod can be kept, and which labels it must lose to leave its Services.

use crate::api::selector::Selector;
use crate::model::pod::{Labels, Pod, Workload};
use crate::model::units::ServerTime;

/// What else is in a workload's namespace.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// The kind, name and selector of each Service and PodDisruptionBudget. A budget would count a kept pod as
    /// healthy, and so let the last pod that serves be evicted.
    pub must_leave: Vec<(String, Selector)>,
    pub network_policies: Vec<(String, Selector)>,
    /// An installed product whose own policies select pods by label, such as Cilium. The agent cannot read that
    /// product's policies.
    pub policy_engine: Option<&'static str>,
    /// A pod of the workload that is kept now.
    pub kept: Option<String>,
}

impl Surroundings {
    /// The labels to take off, or why the pod cannot be kept.
    pub fn labels_to_remove(&self, pod: &Pod, workload: &Workload) -> Result<Vec<String>, String> {
        if let Some(kept) = &self.kept {
            return Err(format!("{kept} of the same workload is kept already"));
        }
        let mut labels = pod.labels.clone();
        for (title, selector) in &self.must_leave {
            self.leave(selector, &mut labels).map_err(|why| format!("it cannot leave the {title}: {why}"))?;
        }
        // If possible, the pod also stops matching its Deployment's selector, because an autoscaler counts pods by that
        // selector.
        let _ = self.leave(&Selector { match_labels: (*workload.labels).clone(), ..Selector::default() }, &mut labels);
        Ok(pod.labels.keys().filter(|key| !labels.contains_key(*key)).cloned().collect())
    }

    /// Removes one label that `selector` needs, or says why none can go.
    fn leave(&self, selector: &Selector, labels: &mut Labels) -> Result<(), String> {
        if !selector.matches(labels) {
            return Ok(());
        }
        if let Some(engine) = self.policy_engine {
            return Err(format!("without a label it might leave the policies of {engine} that confine it"));
        }
        let mut why = "it selects the pod whatever labels are removed".to_owned();
        for key in selector.keys() {
            let mut fewer = labels.clone();
            fewer.remove(key);
            match self.network_policies.iter().find(|(_, policy)| policy.matches(&fewer) != policy.matches(labels)) {
                _ if selector.matches(&fewer) => {}
                Some((name, _)) => why = format!("that would change whether the NetworkPolicy {name} selects it"),
                None => {
                    *labels = fewer;
                    return Ok(());
                }
            }
        }
        Err(why)
    }
}

/// How to look inside a kept pod.
pub fn instructions(pod: &Pod, container: Option<&str>, until: ServerTime) -> String {
    let target =
        format!("-n {} {}{}", pod.namespace, pod.name, container.map(|name| format!(" -c {name}")).unwrap_or_default());
    format!(
        "It is kept out of its Services until {until}; look inside with `kubectl logs {target}` or `kubectl exec -it {target} -- sh`."
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::fixtures::replica;

    fn plan(services: &[Value], policies: &[Value]) -> Result<Vec<String>, String> {
        let pod = Pod {
            labels: from_value(json!({"app": "web", "tier": "front", "team": "a"})).unwrap(),
            ..replica("web", 0)
        };
        let surroundings = Surroundings {
            must_leave: services
                .iter()
                .map(|labels| ("Service".into(), from_value(json!({"matchLabels": labels})).unwrap()))
                .collect(),
            network_policies: policies
                .iter()
                .map(|selector| ("np".into(), from_value(selector.clone()).unwrap()))
                .collect(),
            ..Surroundings::default()
        };
        surroundings.labels_to_remove(&pod, &Workload::new(&pod, None, [("app".into(), "web".into())].into()))
    }

    #[test]
    fn under_another_products_policies_a_pod_is_kept_only_with_all_its_labels() {
        let pod = Pod { labels: [("app".into(), "web".into())].into(), ..replica("web", 0) };
        let workload = Workload::new(&pod, None, pod.labels.clone());
        let mut surroundings = Surroundings { policy_engine: Some("Cilium"), ..Surroundings::default() };
        assert_eq!(surroundings.labels_to_remove(&pod, &workload), Ok(Vec::new()));
        let selector = Selector { match_labels: pod.labels.clone(), ..Selector::default() };
        surroundings.must_leave.push(("Service web".into(), selector));
        assert!(surroundings.labels_to_remove(&pod, &workload).unwrap_err().contains("Cilium"));
    }

    #[test]
    fn a_kept_pod_leaves_every_service_and_no_network_policy() {
        let (app, both) = (json!({"app": "web"}), json!({"app": "web", "tier": "front"}));
        let by_app = [json!({"matchLabels": app})];
        let without_app = [json!({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]})];
        assert_eq!(
            plan(&[both.clone(), json!({"team": "a"}), json!({"tier": "back"})], &[json!({})]).unwrap(),
            ["app", "team"]
        );
        assert_eq!(plan(&[both], &by_app).unwrap(), ["tier"]);
        assert!(plan(&[json!({})], &[]).unwrap_err().contains("whatever labels"));
        assert_eq!(plan(&[], &[]).unwrap(), ["app"]);
        for policies in [by_app, without_app] {
            assert!(plan(std::slice::from_ref(&app), &policies).unwrap_err().contains("NetworkPolicy np"));
        }
    }
}
