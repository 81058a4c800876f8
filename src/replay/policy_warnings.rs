//! The warnings about a valid policy, which both `check` and `replay` give.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::coverage::policies_phrase;
use crate::detect::diagnosis::SHORTEST_SIGN;
use crate::model::pod::Pod;
use crate::model::policy::{Policy, PolicyId};
use crate::model::units::{Nanos, seconds};
use crate::text::span;

pub fn all(policy: &Policy) -> Vec<String> {
    let missing_selector = policy.missing_selector().map(String::from);
    missing_selector.into_iter().chain(obstacles(policy)).chain(other_warnings(policy)).collect()
}

/// Why it may never reap a pod that it selects. A missing selector has a note of its own.
pub fn obstacles(policy: &Policy) -> Vec<String> {
    let idle = policy.idle().filter(|_| policy.missing_selector().is_none());
    idle.map(String::from).into_iter().chain(policy.unreachable_threshold()).collect()
}

/// The warnings that are no reason for reaps to be missing.
pub fn other_warnings(policy: &Policy) -> Vec<String> {
    [policy.unused_field(), policy.judges_requests(), too_short_for_a_sign(policy)].into_iter().flatten().collect()
}

/// The policy's window for a pod with no `for-seconds` annotation.
pub fn window(policy: &Policy) -> Nanos {
    policy.timing(&Pod::default()).window
}

fn too_short_for_a_sign(policy: &Policy) -> Option<String> {
    let (window, shortest) = (span(seconds(window(policy))), span(seconds(SHORTEST_SIGN)));
    let result = match policy.spec.is_only_if_stuck() {
        true => format!("so a request that takes {shortest} can count as stuck"),
        false => "so its reaps have no diagnosis".into(),
    };
    let warning = format!("forSeconds is {window}, and no sign of being stuck counts before {shortest}, {result}");
    (self::window(policy) < SHORTEST_SIGN).then_some(warning)
}

/// One note for each warning, which names the policies that have it.
pub fn notes(policies: &[Arc<Policy>], warnings: fn(&Policy) -> Vec<String>) -> Vec<String> {
    let mut all: BTreeMap<String, Vec<&PolicyId>> = BTreeMap::new();
    for policy in policies {
        warnings(policy).into_iter().for_each(|warning| all.entry(warning).or_default().push(&policy.id));
    }
    all.into_iter().map(|(warning, ids)| format!("check {}: {warning}", policies_phrase(ids))).collect()
}
