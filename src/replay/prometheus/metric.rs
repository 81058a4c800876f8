//! The metrics that a replay reads, and how each is asked for.

pub const USAGE: &str = "container_cpu_usage_seconds_total";
pub const LIMITS: &str = "kube_pod_container_resource_limits";
pub const NAMESPACE_LABELS: &str = "kube_namespace_labels";
pub const POD_LABELS: &str = "kube_pod_labels";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    // From cAdvisor.
    Usage,
    Periods,
    ThrottledPeriods,
    ThrottledSeconds,
    Quota,
    Period,
    Shares,
    StartTime,
    // From kube-state-metrics.
    Limit,
    Request,
    InitLimit,
    InitRequest,
    Overhead,
    Running,
    Owner,
    PodLabels,
}

/// In the order in which they are asked for.
pub const NAMES: [(Metric, &str); 18] = [
    (Metric::Usage, USAGE),
    (Metric::Periods, "container_cpu_cfs_periods_total"),
    (Metric::ThrottledPeriods, "container_cpu_cfs_throttled_periods_total"),
    (Metric::ThrottledSeconds, "container_cpu_cfs_throttled_seconds_total"),
    (Metric::Quota, "container_spec_cpu_quota"),
    (Metric::Period, "container_spec_cpu_period"),
    (Metric::Shares, "container_spec_cpu_shares"),
    (Metric::StartTime, "container_start_time_seconds"),
    (Metric::Limit, LIMITS),
    (Metric::Request, "kube_pod_container_resource_requests"),
    // The names before kube-state-metrics 2.
    (Metric::Limit, "kube_pod_container_resource_limits_cpu_cores"),
    (Metric::Request, "kube_pod_container_resource_requests_cpu_cores"),
    // A native sidecar is an init container.
    (Metric::InitLimit, "kube_pod_init_container_resource_limits"),
    (Metric::InitRequest, "kube_pod_init_container_resource_requests"),
    (Metric::Overhead, "kube_pod_overhead_cpu_cores"),
    (Metric::Running, "kube_pod_container_status_running"),
    (Metric::Owner, "kube_pod_owner"),
    (Metric::PodLabels, POD_LABELS),
];

impl Metric {
    /// This one is not asked for once series of that one have been found.
    pub fn needless_after(self) -> Metric {
        if self == Metric::ThrottledSeconds { Metric::ThrottledPeriods } else { self }
    }

    /// Whether its highest value in each page is enough. The others are read sample by sample, because
    /// a query with steps repeats old values, which reads as a pause and then a spike.
    pub fn is_summarized(self) -> bool {
        use Metric::*;
        matches!(self, Period | Shares | StartTime | Overhead | Running | Owner)
    }

    pub fn matcher(self) -> &'static str {
        match self {
            Metric::Limit | Metric::Request | Metric::InitLimit | Metric::InitRequest => r#"resource=~"|cpu""#,
            _ => "",
        }
    }

    pub fn is_counter(self) -> bool {
        use Metric::*;
        matches!(self, Usage | Periods | ThrottledPeriods | ThrottledSeconds)
    }

    /// Whether a `container` label on it would be that of kube-state-metrics itself.
    pub fn describes_whole_pod(self) -> bool {
        matches!(self, Metric::Overhead | Metric::Owner | Metric::PodLabels)
    }
}
