//! Which policies are shown, and under which namespaces.

use std::collections::BTreeMap;

use crate::detect::report::Report;
use crate::model::policy::{Checked, Policy, PolicyId};

/// Of one namespace. There is no limit on how many a tenant writes.
const MAX_INVALID_LISTED: usize = 2000;

/// The policies that are listed one by one: all but the invalid ones past a limit.
pub fn listed(policies: &[(PolicyId, Checked)]) -> impl Iterator<Item = &(PolicyId, Checked)> {
    let mut invalid: BTreeMap<&str, usize> = BTreeMap::new();
    policies.iter().filter(move |(id, policy)| {
        policy.is_ok()
            || *invalid.entry(&id.namespace).and_modify(|count| *count += 1).or_insert(1) <= MAX_INVALID_LISTED
    })
}

/// Each valid policy with its own namespace. A cluster-wide one comes again with each namespace in which it selects a
/// pod, so that its series join with those of pods as any other policy's do.
pub fn policy_scopes(report: &Report) -> Vec<(&str, &Policy)> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_invalid_policies_past_a_namespaces_limit_are_left_out() {
        let id = |namespace: &str, number: usize| PolicyId { namespace: namespace.into(), name: number.to_string() };
        let mut policies: Vec<_> = (0..3000).map(|number| (id("many", number), Err("bad".into()))).collect();
        let spec = serde_json::from_str("{}").unwrap();
        policies.push((id("many", 3000), Policy::new(id("many", 3000), "uid".into(), spec)));
        policies.push((id("other", 0), Err("bad".into())));
        let past_the_limit: Vec<_> = listed(&policies).skip(MAX_INVALID_LISTED).map(|(id, _)| id.to_string()).collect();
        assert_eq!(past_the_limit, ["many/3000", "other/0"]);
    }
}
