//! What `check` says of a policy, for a replay of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::coverage::policies_phrase;
use crate::model::policy::{Policy, PolicyId};

/// Why it may never reap a pod that it selects. A missing selector has a note of its own.
pub fn obstacles(policy: &Policy) -> Vec<String> {
    let idle = policy.idle().filter(|_| policy.missing_selector().is_none());
    idle.map(String::from).into_iter().chain(policy.unreachable_threshold()).collect()
}

/// The warnings that are no reason for reaps to be missing.
pub fn other_warnings(policy: &Policy) -> Vec<String> {
    policy.unused_field().into_iter().chain(policy.judges_requests()).collect()
}

/// One note for each warning, which names the policies that have it.
pub fn notes(policies: &[Arc<Policy>], warnings: fn(&Policy) -> Vec<String>) -> Vec<String> {
    let mut all: BTreeMap<String, Vec<&PolicyId>> = BTreeMap::new();
    for policy in policies {
        warnings(policy).into_iter().for_each(|warning| all.entry(warning).or_default().push(&policy.id));
    }
    all.into_iter().map(|(warning, ids)| format!("check {}: {warning}", policies_phrase(ids))).collect()
}
