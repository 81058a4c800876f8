//! Whether an old pod can be kept, and which labels it must lose to leave its Services.

use crate::api::selector::Selector;
use crate::model::pod::{Labels, Pod, Workload};
use crate::model::units::ServerTime;

/// What else is in a workload's namespace.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// The name and the selector of each Service that has one.
    pub services: Vec<(String, Labels)>,
    pub network_policies: Vec<(String, Selector)>,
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
        for (service, selector) in &self.services {
            self.leave(selector, &mut labels).map_err(|policy| {
                format!("leaving the Service {service} would change whether the NetworkPolicy {policy} selects it")
            })?;
        }
        // Where it can, it also leaves its Deployment's selector, by which autoscalers and disruption budgets count.
        let _ = self.leave(&workload.labels, &mut labels);
        Ok(pod.labels.keys().filter(|key| !labels.contains_key(*key)).cloned().collect())
    }

    /// Removes one label that `selector` needs. The error names a NetworkPolicy that stands in the way.
    fn leave(&self, selector: &Labels, labels: &mut Labels) -> Result<(), &str> {
        if selector.iter().any(|(key, value)| labels.get(key) != Some(value)) {
            return Ok(());
        }
        let mut result = Ok(());
        for key in selector.keys() {
            let mut fewer = labels.clone();
            fewer.remove(key);
            match self.network_policies.iter().find(|(_, policy)| policy.matches(&fewer) != policy.matches(labels)) {
                Some((name, _)) => result = Err(name.as_str()),
                None => {
                    *labels = fewer;
                    return Ok(());
                }
            }
        }
        result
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
            services: services.iter().map(|selector| ("svc".into(), from_value(selector.clone()).unwrap())).collect(),
            network_policies: policies
                .iter()
                .map(|selector| ("np".into(), from_value(selector.clone()).unwrap()))
                .collect(),
            kept: None,
        };
        surroundings.labels_to_remove(&pod, &Workload::new(&pod, None, [("app".into(), "web".into())].into()))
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
        assert_eq!(plan(&[], &[]).unwrap(), ["app"]);
        for policies in [by_app, without_app] {
            assert!(plan(std::slice::from_ref(&app), &policies).unwrap_err().contains("NetworkPolicy np"));
        }
    }
}
