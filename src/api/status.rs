//! A policy's status. The doc comments are the CRD's descriptions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::evidence::Evidence;

const RECENT: usize = 10;

/// What the agents have made of this policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// The generation of the spec that the conditions describe.
    pub observed_generation: i64,
    /// Ready says what the policy does, and Stalled that it cannot work. ThresholdReachable and LimitsOnly are
    /// warnings when False.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// A node on which it does nothing, because its namespace's policies are past a limit there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_on_node: Option<String>,
    /// How many pods it has reaped.
    pub reaps: u64,
    /// How many pods it would have reaped in dry runs.
    pub dry_runs: u64,
    /// When it last reaped a pod. Dry runs do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_reap_time: Option<Timestamp>,
    /// The last ten, newest first.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub recent_reaps: Vec<Reap>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reap {
    /// When it happened.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// The pod's namespace, in the status of a cluster-wide policy.
    #[serde(default, rename = "podNamespace", skip_serializing_if = "Option::is_none")]
    pub pod_namespace: Option<String>,
    /// The pod's name.
    pub pod: String,
    /// The pod's UID.
    pub uid: String,
    /// The pod's node.
    pub node: String,
    /// The pod's top controller, as Kind/name.
    pub workload: String,
    /// Evict, Delete or Replace.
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
    pub fn is_dry_run(&self) -> bool {
        self.result == "dry_run"
    }
}

impl Status {
    /// Counts a reap, unless an earlier write whose reply was lost already did.
    pub fn record(&mut self, reap: &Reap) {
        if !self.recent_reaps.contains(reap) {
            let count = if reap.is_dry_run() { &mut self.dry_runs } else { &mut self.reaps };
            *count = count.saturating_add(1);
            self.last_reap_time = self.last_reap_time.max((!reap.is_dry_run()).then_some(reap.time));
            self.recent_reaps.insert(0, reap.clone());
            self.recent_reaps.truncate(RECENT);
        }
    }
}
