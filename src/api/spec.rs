//! A policy as users write it. The CRD is generated from these types, and their doc comments are
//! its descriptions.

#![expect(clippy::duplicated_attributes, reason = "printer columns share their types")]

use educe::Educe;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::selector::Selector;
use crate::api::status::Status;
use crate::api::units::{Percent, Seconds};

pub const GROUP: &str = "reaper.cpu.limit.check";
pub const API_VERSION: &str = "reaper.cpu.limit.check/v1alpha1";
pub const KIND: &str = "CpuReaperPolicy";
pub const CLUSTER_KIND: &str = "ClusterCpuReaperPolicy";

pub const MAX_FOR_SECONDS: i64 = 86_400;
pub const MAX_INTEGER: i64 = i32::MAX as i64;
pub const MAX_THRESHOLD: i64 = 1_000_000;
pub const MAX_ENTRIES: usize = 64;
const POSITIVE_QUANTITY: &str =
    r"^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]{1,4})?$";

/// Which pods to watch, when one counts as a runaway, and what to do then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource, Educe)]
#[educe(Default)]
#[kube(group = "reaper.cpu.limit.check", version = "v1alpha1", kind = "CpuReaperPolicy", namespaced)]
#[kube(shortname = "crp", status = "Status", schema = "disabled")]
#[kube(
    printcolumn(name = "Threshold", type_ = "integer", json_path = ".spec.thresholdPercent"),
    printcolumn(name = "For", type_ = "integer", json_path = ".spec.forSeconds"),
    printcolumn(name = "Action", type_ = "string", json_path = ".spec.action"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(
        name = "Reachable",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"ThresholdReachable\")].status"
    ),
    printcolumn(name = "Reaps", type_ = "integer", json_path = ".status.reaps"),
    printcolumn(name = "Dry-Runs", type_ = "integer", json_path = ".status.dryRuns"),
    printcolumn(name = "Last-Reap", type_ = "date", json_path = ".status.lastReapTime"),
    printcolumn(name = "Last-Pod", type_ = "string", json_path = ".status.recentReaps[0].pod", priority = 1),
    printcolumn(
        name = "Last-Percent",
        type_ = "integer",
        json_path = ".status.recentReaps[0].evidence.usagePercent",
        priority = 1
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Spec {
    /// Selects pods by their labels. Absent selects none; {} selects all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_selector: Option<Selector>,
    /// CPU use, in percent of the limit, at or over which a pod is hot.
    #[schemars(range(min = 1, max = MAX_THRESHOLD))]
    #[educe(Default = Percent(100))]
    pub threshold_percent: Percent,
    /// An amount of CPU, such as 900m or 1.5, at or over which a pod is hot too, whatever its limit
    /// and request, and if it has none. Absent means that only thresholdPercent counts.
    // It has no type, because int-or-string would refuse 1.5, which a pod's resources may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true, "pattern" = POSITIVE_QUANTITY))]
    #[schemars(extend("minimum" = 0, "exclusiveMinimum" = true))]
    pub threshold_cpu: Option<Value>,
    /// How long a pod must stay hot. 0 means one check interval.
    #[schemars(range(min = 0, max = MAX_FOR_SECONDS))]
    #[educe(Default = Seconds(60))]
    pub for_seconds: Seconds,
    /// The stretch over which use is averaged; every such stretch must be hot. 0 means 10.
    #[schemars(range(min = 0, max = MAX_INTEGER))]
    #[educe(Default = Seconds(10))]
    pub check_interval_seconds: Seconds,
    /// If true, containers without a CPU limit are left out. If false, their request stands in.
    #[educe(Default = true)]
    pub require_limits: bool,
    /// Reap only a pod that is diagnosed as stuck, and hold the others. Absent means false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_if_stuck: Option<bool>,
    /// Under onlyIfStuck, also reap a pod that has been a suspect for this long. That can be honest work which reads and
    /// writes nothing. It is at least forSeconds. Absent means never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_FOR_SECONDS))]
    pub suspect_for_seconds: Option<Seconds>,
    /// Evict respects PodDisruptionBudgets. Delete does not. Replace starts the replacement first, and evicts once
    /// that is Ready.
    #[educe(Default = Action::Evict)]
    pub action: Action,
    /// Under Replace, how long to wait for a Ready replacement before undoing the swap. Absent means 300.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_FOR_SECONDS))]
    pub replace_timeout_seconds: Option<Seconds>,
    /// Under Replace, how long to keep the old pod, out of its Services, for debugging. Absent means 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = MAX_FOR_SECONDS))]
    pub keep_seconds: Option<Seconds>,
    /// Pass the same guards and report, but remove nothing.
    pub dry_run: bool,
    /// Measure, but never act.
    pub suspend: bool,
    /// Replaces the pod's own termination grace period. 0 is sent as 1, since 0 is a force delete.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = MAX_INTEGER))]
    pub grace_period_seconds: Option<Seconds>,
    /// Use within this time after a container starts or restarts does not count.
    #[schemars(range(min = 0, max = MAX_INTEGER))]
    pub startup_grace_seconds: Seconds,
    /// Pod judges the containers together. Container judges each against its own limit.
    #[educe(Default = Scope::Pod)]
    pub scope: Scope,
    /// Settings for single containers, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_ENTRIES))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub containers: Vec<ContainerSpec>,
    /// Limits the policy to nodes with these labels. Absent means every node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<Selector>,
    /// Times at which pods may be reaped. Absent or empty means always.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_ENTRIES))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub active_windows: Vec<WindowSpec>,
    /// Kinds of pod that are never reaped. Absent means Job, and Unowned too if the policy is cluster-wide or its
    /// podSelector is {}. An empty list spares none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub spare: Option<Vec<Spare>>,
    /// Has no effect since 0.2.0: the annotation reaper.cpu.limit.check/for-seconds lengthens forSeconds under every policy.
    pub allow_pod_overrides: bool,
    /// Limits on reaping, shared by all nodes.
    pub budget: Budget,
}

impl Spec {
    pub fn is_only_if_stuck(&self) -> bool {
        self.only_if_stuck == Some(true)
    }

    /// Whether a pod's diagnosis can decide that it is held.
    pub fn needs_diagnosis(&self) -> bool {
        self.is_only_if_stuck() || self.budget.max_hot_percent.is_some()
    }

    /// `suspectForSeconds` rises with it where it has to.
    pub fn with_for_seconds(self, for_seconds: Seconds) -> Spec {
        let suspect_for_seconds = self.suspect_for_seconds.map(|given| given.max(for_seconds));
        Spec { for_seconds, suspect_for_seconds, ..self }
    }
}

/// The kind that covers many namespaces. Its spec is read as a [`Spec`] and a selector, and `crd.rs` gives it
/// the columns of the other kind.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "reaper.cpu.limit.check", version = "v1alpha1", kind = "ClusterCpuReaperPolicy")]
#[kube(shortname = "ccrp", status = "Status", schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// Selects namespaces by their labels. Absent selects none; {} selects all. kube-system and the agents' own
    /// namespace are selected only by name, through the label kubernetes.io/metadata.name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    Evict,
    Delete,
    Replace,
}

impl Action {
    pub const ALL: [Action; 3] = [Action::Evict, Action::Delete, Action::Replace];

    pub fn name(self) -> &'static str {
        match self {
            Action::Evict => "Evict",
            Action::Delete => "Delete",
            Action::Replace => "Replace",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    Pod,
    Container,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Spare {
    Unowned,
    Job,
    DaemonSet,
    LocalStorage,
    LastReady,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ContainerSpec {
    /// The container's name.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Replaces the policy's threshold for this container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_THRESHOLD))]
    pub threshold_percent: Option<Percent>,
    /// Leave this container's use and limit out.
    #[serde(default)]
    pub ignore: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.begin != self.end",
    "message": "begin and end must differ; leave both out for the whole day",
}]))]
pub struct WindowSpec {
    /// Names the window, so that a patch can address it.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// The days on which it begins, such as Mon or Monday. Absent or empty means every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(r"(?i)^((mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?)$")))]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub days: Vec<String>,
    /// When it begins, as HH:MM.
    #[serde(default = "midnight")]
    #[schemars(length(max = 5), pattern(r"^([01][0-9]|2[0-3]):[0-5][0-9]$"))]
    pub begin: String,
    /// When it ends, as HH:MM. A time before begin is on the next day.
    #[serde(default = "end_of_day")]
    #[schemars(length(max = 5), pattern(r"^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$"))]
    pub end: String,
    /// An IANA time zone, such as Europe/Berlin.
    #[serde(default = "utc")]
    pub time_zone: String,
}

fn midnight() -> String {
    "00:00".into()
}

fn end_of_day() -> String {
    "24:00".into()
}

fn utc() -> String {
    "UTC".into()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, Educe)]
#[educe(Default)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Budget {
    /// The least time between two reaps in one workload.
    #[schemars(range(min = 0, max = MAX_INTEGER))]
    #[educe(Default = Seconds(60))]
    pub cooldown_seconds: Seconds,
    /// The ceiling for the kill-loop backoff, and for the wait for a Ready replacement.
    #[schemars(range(min = 0, max = MAX_INTEGER))]
    #[educe(Default = Seconds(3600))]
    pub max_cooldown_seconds: Seconds,
    /// The most reaps by this policy in any hour.
    #[schemars(range(min = 0, max = MAX_INTEGER))]
    #[educe(Default = 30)]
    pub max_per_hour: i64,
    /// Hold when more than this share of a workload's replicas is hot, and more than one is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub max_hot_percent: Option<Percent>,
}

impl Budget {
    /// A ceiling below the cooldown itself does not shorten it.
    pub fn ceiling(&self) -> Seconds {
        self.max_cooldown_seconds.max(self.cooldown_seconds)
    }
}
