//! A policy's status. The doc comments are the CRD's descriptions.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::evidence::Evidence;
use crate::model::policy::Checked;
use crate::remediate::task::{Decision, Outcome, ReapResult};

const RECENT: usize = 10;

/// What the agents have made of this policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// The generation of the spec that the conditions describe.
    pub observed_generation: i64,
    /// Ready says whether the policy is valid; ThresholdReachable whether a limited pod can violate it.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// How many pods it has reaped.
    pub reaps: u64,
    /// How many pods it would have reaped in dry runs.
    pub dry_runs: u64,
    /// When it last reaped a pod, or would have.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_reap_time: Option<Timestamp>,
    /// The last ten, newest first.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub recent_reaps: Vec<Reap>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Ready or ThresholdReachable.
    pub r#type: String,
    /// True or False.
    pub status: String,
    /// Why, in one word.
    pub reason: String,
    /// Why, in full.
    pub message: String,
    /// The generation of the spec that it describes.
    pub observed_generation: i64,
    /// When the status last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reap {
    /// When it happened.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// The pod's name.
    pub pod: String,
    /// The pod's UID.
    pub uid: String,
    /// The pod's node.
    pub node: String,
    /// The pod's top controller, as Kind/name.
    pub workload: String,
    /// Evict or Delete.
    pub action: String,
    /// done or dry_run.
    pub result: String,
    /// What the verdict rested on.
    pub evidence: Evidence,
}

/// The API server keeps times to the second.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

impl Reap {
    pub fn new(decision: &Decision, node: &str, time: Timestamp) -> Option<Reap> {
        let (pod, policy) = (&decision.candidate.pod, &decision.candidate.policy);
        matches!(decision.outcome, Outcome::Reaped { .. }).then(|| Reap {
            time: whole_second(time),
            pod: pod.name.clone(),
            uid: pod.uid.to_string(),
            node: node.into(),
            workload: decision.workload.as_ref().map(|workload| workload.title()).unwrap_or_default(),
            action: policy.spec.action.name().into(),
            result: if decision.dry_run { ReapResult::DryRun } else { ReapResult::Done }.name().into(),
            evidence: decision.candidate.evidence.clone(),
        })
    }

    pub fn is_dry_run(&self) -> bool {
        self.result == ReapResult::DryRun.name()
    }
}

impl Status {
    pub fn observe(&mut self, policy: &Checked, generation: i64, now: Timestamp) {
        let mut findings = vec![match policy {
            Err(why) => ("Ready", false, "Invalid", why.clone()),
            Ok(policy) => match (policy.idle(), policy.spec.suspend, policy.spec.dry_run) {
                (Some(why), ..) => ("Ready", true, "Idle", why.into()),
                (_, true, _) => ("Ready", true, "Suspended", "it measures, and never acts".into()),
                (.., true) => ("Ready", true, "DryRun", "it reports what it would reap".into()),
                _ => ("Ready", true, "Enforcing", "it reaps pods that violate it".into()),
            },
        }];
        findings.extend(policy.iter().map(|policy| match policy.unreachable_threshold() {
            Some(why) => ("ThresholdReachable", false, "AboveLimit", why),
            None => ("ThresholdReachable", true, "WithinLimit", "a pod at its limit reaches the threshold".into()),
        }));
        let condition = |(kind, holds, reason, message): (&str, bool, &str, String)| {
            let status = if holds { "True" } else { "False" };
            let same = self.conditions.iter().find(|old| old.r#type == kind && old.status == status);
            Condition {
                r#type: kind.into(),
                status: status.into(),
                reason: reason.into(),
                message,
                observed_generation: generation,
                last_transition_time: same.map_or(whole_second(now), |old| old.last_transition_time),
            }
        };
        self.conditions = findings.into_iter().map(condition).collect();
        self.observed_generation = generation;
    }

    /// Counts a reap, unless an earlier write whose reply was lost already did.
    pub fn record(&mut self, reap: &Reap) {
        if !self.recent_reaps.contains(reap) {
            let count = if reap.is_dry_run() { &mut self.dry_runs } else { &mut self.reaps };
            *count = count.saturating_add(1);
            self.last_reap_time = self.last_reap_time.max(Some(reap.time));
            self.recent_reaps.insert(0, reap.clone());
            self.recent_reaps.truncate(RECENT);
        }
    }
}
