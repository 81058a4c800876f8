//! What a verdict rests on. Policy status stores this type.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::diagnosis::Diagnosis;
use crate::text::span;

/// The source of a basis that is the policy's `thresholdCpu`.
pub const THRESHOLD_CPU: &str = "threshold_cpu";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Evidence {
    /// Mean CPU use over the window, in millicores.
    pub usage_millicores: u64,
    /// What the use was held against, in millicores.
    pub basis_millicores: u64,
    /// Where the basis came from: quota, limit, request, pod_limit, pod_request or mixed. It is
    /// threshold_cpu if the pod was hot by the policy's thresholdCpu, which is then the basis.
    pub basis_source: String,
    /// The use in percent of the basis, as it was judged.
    pub usage_percent: u64,
    /// The use in percent of the basis as it was measured, if it met the threshold only with the allowance for a
    /// pod at its limit, or with starvedMillicores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured_percent: Option<u64>,
    /// The CPU that a full node withheld from it, at most. Present if it met the threshold only with that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starved_millicores: Option<u64>,
    /// The threshold that applied.
    pub threshold_percent: u64,
    /// How long use had been over the threshold.
    pub duration_seconds: u64,
    /// The share of scheduling periods in which the kernel throttled it.
    pub throttled_percent: u64,
    /// The container that used the most, if containers could be told apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hottest_container: Option<String>,
    /// Under Replace: how the pod was replaced and whether it is kept, or why it was evicted instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// Whether it was stuck or working, and what showed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Evidence { usage_millicores: used, basis_millicores: basis, usage_percent, threshold_percent, .. } = self;
        let duration = span(self.duration_seconds as f64);
        let source = match self.basis_source.as_str() {
            "pod_limit" => "pod-level limit",
            "pod_request" => "pod-level request",
            "mixed" => "limits and requests",
            other => other,
        };
        let allowance = match self.starved_millicores {
            Some(starved) => format!("with up to {starved}m more that it waited for on a full node"),
            None => "with the allowance for throttling".into(),
        };
        write!(f, "used {used}m")?;
        match (source == THRESHOLD_CPU, self.measured_percent) {
            (true, None) => {}
            (true, Some(_)) => {
                write!(f, ", which counts as {}m {allowance},", basis.saturating_mul(*usage_percent) / 100)?
            }
            (false, None) => write!(f, ", {usage_percent}% of its {basis}m {source},")?,
            (false, Some(_)) => write!(f, ", which counts as {usage_percent}% of its {basis}m {source} {allowance},")?,
        }
        match source {
            THRESHOLD_CPU => write!(f, " for {duration} (thresholdCpu {basis}m)")?,
            _ => write!(f, " for {duration} (threshold {threshold_percent}%)")?,
        }
        write!(f, ", throttled in {}% of periods", self.throttled_percent)?;
        self.hottest_container.iter().try_for_each(|name| write!(f, ", hottest container {name}"))
    }
}
