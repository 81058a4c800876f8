//! The conditions in a policy's status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::api::status::{Status, whole_second};
use crate::model::policy::{Checked, Policy};

/// Conditions of other types come from a later release, and are left alone.
const TYPES: [&str; 4] = ["Ready", "Stalled", "ThresholdReachable", "LimitsOnly"];

const INVALID: &str = "Invalid";
const FORBIDDEN: &str = "Forbidden";

/// What decides a policy's state, besides its spec.
#[derive(Clone, Copy, Debug, Default)]
pub struct AgentMode {
    pub dry_run: bool,
    pub paused: bool,
    /// Whether the agent lacks the right to the policy's action.
    pub forbidden: bool,
}

/// A condition's type, status, reason and message.
type ConditionFields = (&'static str, bool, &'static str, String);

fn state(policy: &Policy, mode: AgentMode) -> (&'static str, &'static str) {
    match policy.idle() {
        Some(why) => ("Idle", why),
        None if policy.spec.suspend => ("Suspended", "it measures, and never acts"),
        None if mode.paused => ("Paused", "nothing is reaped while the ConfigMap cpu-reaper-pause exists"),
        None if policy.spec.dry_run => ("DryRun", "it reports what it would reap"),
        None if mode.dry_run => ("DryRun", "the agents run with --dry-run, so it reports what it would reap"),
        None => ("Enforcing", "it reaps pods that violate it"),
    }
}

pub fn findings(policy: &Checked, mode: AgentMode) -> Vec<ConditionFields> {
    let policy = match policy {
        Ok(policy) => policy,
        // Flux and other users of kstatus wait on Ready until they time out, but fail at once on Stalled.
        Err(why) => return vec![("Ready", false, INVALID, why.clone()), ("Stalled", true, INVALID, why.clone())],
    };
    let ready = match state(policy, mode) {
        (reason, _) if mode.forbidden && !matches!(reason, "Idle" | "Suspended") => {
            let action = policy.spec.action.name();
            let why = format!(
                "it cannot reap, as the agents have no right to the action {action}; add {action} to the chart's rbac.actions"
            );
            vec![("Ready", false, FORBIDDEN, why.clone()), ("Stalled", true, FORBIDDEN, why)]
        }
        (reason, message) => vec![("Ready", true, reason, message.into())],
    };
    let reachable = match (policy.unreachable_threshold(), policy.threshold_cpu) {
        (Some(why), None) => ("ThresholdReachable", false, "AboveLimit", why),
        (Some(why), Some(_)) => ("ThresholdReachable", false, "TooManyCores", why),
        (None, None) => ("ThresholdReachable", true, "WithinLimit", "a pod at its limit reaches the threshold".into()),
        (None, Some(cpu)) => {
            ("ThresholdReachable", true, "WithinLimit", format!("a pod that uses {cpu} reaches thresholdCpu"))
        }
    };
    let requests = policy.judges_requests().map(|why| ("LimitsOnly", false, "RequestsCount", why));
    ready.into_iter().chain([reachable]).chain(requests).collect()
}

impl Status {
    pub fn says_forbidden(&self) -> bool {
        self.conditions.iter().any(|condition| condition.type_ == "Ready" && condition.reason == FORBIDDEN)
    }

    /// An agent of a version that does not know `refusedOnNode` leaves that field set when it makes the policy Ready.
    pub fn refusing_node(&self, generation: i64) -> Option<&str> {
        let is_invalid = self.conditions.iter().any(|condition| condition.reason == INVALID);
        self.refused_on_node.as_deref().filter(|_| is_invalid && self.observed_generation == generation)
    }

    /// Makes the status say what this agent finds.
    pub fn observe(&mut self, policy: &Checked, generation: i64, mode: AgentMode, now: Timestamp) {
        let condition = |(kind, holds, reason, message): ConditionFields| {
            let status = if holds { "True" } else { "False" };
            let same = self.conditions.iter().find(|old| old.type_ == kind && old.status == status);
            Condition {
                type_: kind.into(),
                status: status.into(),
                reason: reason.into(),
                message,
                observed_generation: Some(generation),
                last_transition_time: same.map_or(Time(whole_second(now)), |old| old.last_transition_time.clone()),
            }
        };
        let of_later_releases = self
            .conditions
            .iter()
            .filter(|old| !TYPES.contains(&old.type_.as_str()) && old.observed_generation == Some(generation));
        self.conditions = findings(policy, mode).into_iter().map(condition).chain(of_later_releases.cloned()).collect();
        self.observed_generation = generation;
    }
}
