//! Policies that reach more than one namespace: those under `replay -A`, and cluster-wide ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::model::namespace::{NAME_LABEL, Namespace, needs_labels};
use crate::model::pod::{Labels, Pod};
use crate::model::policy::{Policy, PolicyId};

/// The namespace of a policy that is rehearsed as if each namespace had a copy. No real one has this name.
pub const EVERY_NAMESPACE: &str = "*";

/// Moves the namespaced policies to [`EVERY_NAMESPACE`]. Equal copies of one policy count once.
pub fn in_every_namespace(policies: &[Arc<Policy>]) -> Result<Vec<Arc<Policy>>> {
    let mut by_name = BTreeMap::new();
    for policy in policies {
        let first = by_name.entry(&policy.id.name).or_insert(policy);
        ensure!(
            first.spec == policy.spec,
            "the policies {} and {} differ, and -A would put both in every namespace; rename one, or leave out -A",
            first.id,
            policy.id
        );
    }
    let moved = |policy: &Arc<Policy>| match policy.id.is_cluster() {
        true => policy.clone(),
        false => copy_in(policy, EVERY_NAMESPACE),
    };
    Ok(by_name.into_values().map(moved).collect())
}

/// A copy has its own hourly budget, as it would in a cluster.
pub fn copy_in(policy: &Policy, namespace: &str) -> Arc<Policy> {
    let id = PolicyId { namespace: namespace.into(), name: policy.id.name.clone() };
    Arc::new(Policy { uid: id.to_string().into(), id, ..policy.clone() })
}

/// Whether `id` is the policy `given`, or one of its copies.
pub fn stands_for(id: &PolicyId, given: &PolicyId) -> bool {
    id.name == given.name && (id.namespace == given.namespace || given.namespace == EVERY_NAMESPACE)
}

/// Whether only the unknown labels of the pod's namespace keep a cluster-wide policy from deciding about the pod.
pub fn lacks_namespace_labels(policy: &Policy, pod: &Pod, namespace: &Namespace, node: Option<&Labels>) -> bool {
    let selector = policy.namespace_selector.as_ref();
    selector.filter(|selector| namespace.labels.is_none() && needs_labels(selector)).is_some_and(|selector| {
        let mut by_name = selector.clone();
        by_name.match_labels.retain(|key, _| key == NAME_LABEL);
        by_name.match_expressions.retain(|requirement| requirement.key == NAME_LABEL);
        Policy { namespace_selector: Some(by_name), ..policy.clone() }.selects(pod, namespace, node)
    })
}
