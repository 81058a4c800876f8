//! The namespaces under which a policy has series.

use std::collections::BTreeMap;

use crate::detect::report::NodeReport;
use crate::model::policy::Policy;

/// Each valid policy with its own namespace. A cluster-wide one comes again with each namespace in which it selects a
/// pod, so that its series join with those of pods as any other policy's do.
pub fn policy_scopes(report: &NodeReport) -> Vec<(&str, &Policy)> {
    let mut selecting = BTreeMap::new();
    for pod in &report.pods {
        for policy in pod.policies.iter().map(|window| &*window.policy).filter(|policy| policy.id.is_cluster()) {
            selecting.insert((pod.pod.namespace.as_str(), &policy.id.name), policy);
        }
    }
    let valid =
        report.policies.iter().filter_map(|(id, policy)| Some((id.namespace.as_str(), policy.as_deref().ok()?)));
    valid.chain(selecting.into_iter().map(|((namespace, _), policy)| (namespace, policy))).collect()
}
