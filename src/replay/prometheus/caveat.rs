//! What can be missing from a pod's series, or had to be assumed.

use crate::replay::coverage::Cause;

/// In order of importance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    NoUsage,
    NoLimitSeries,
    NoContainerUsage,
    PartialUsage,
    Gaps,
    Namesake,
    NoThrottling,
    LimitUnknown,
    RequestFromShares,
    OnlyPodTotal,
    CorrectedTimestamps,
    SmoothedTimestamps,
    OwnerFromName,
}

impl Caveat {
    /// For the caveats that can keep a pod from being evaluated.
    pub fn cause(self) -> Option<Cause> {
        let reason = match self {
            Caveat::NoUsage => "no_usage_series",
            Caveat::NoLimitSeries => "no_limit_series",
            Caveat::NoContainerUsage => "no_container_usage_series",
            Caveat::Gaps => "gaps",
            _ => return None,
        };
        Some(Cause { reason, detail: self.sentence(), is_missing_series: self != Caveat::Gaps })
    }

    pub fn sentence(self) -> &'static str {
        match self {
            Caveat::NoUsage => {
                "there is no container_cpu_usage_seconds_total, so either the pod did not run or its node's kubelet is not scraped"
            }
            Caveat::NoLimitSeries => {
                "no series gives the CPU limit of a container whose use is known; that takes the label container on the use, and container_spec_cpu_quota, kube_pod_container_resource_limits or, for a native sidecar, kube_pod_init_container_resource_limits"
            }
            Caveat::NoContainerUsage => {
                "kube-state-metrics lists a container that has no container_cpu_usage_seconds_total"
            }
            Caveat::PartialUsage => {
                "container_cpu_usage_seconds_total is absent for over ten minutes in which other series show the pod running, so that time was not evaluated"
            }
            Caveat::Gaps => "there are gaps of over four samples, or counter resets, and each restarts the window",
            Caveat::Namesake => {
                "two pods of one name ran at once, and only one was followed; if they are in different clusters, choose one with --match"
            }
            Caveat::NoThrottling => {
                "there is no container_cpu_cfs_throttled_periods_total, so use within 4% of the limit is taken to be throttled"
            }
            Caveat::LimitUnknown => {
                "use is compared with the request, though without container_spec_cpu_quota, kube_pod_container_resource_limits or throttling series there may be a limit"
            }
            Caveat::RequestFromShares => {
                "the request comes from container_spec_cpu_shares, which on cgroup v2 can be up to 25 millicores too low"
            }
            Caveat::OnlyPodTotal => "only the pod's total use is known, as under a sandboxed runtime",
            Caveat::CorrectedTimestamps => {
                "the samples carry the time of the scrape (honor_timestamps is off) and were dated again by container_cpu_cfs_periods_total, so a pause of up to 20s can be hidden"
            }
            Caveat::SmoothedTimestamps => {
                "the samples carry the time of the scrape (honor_timestamps is off) and there is no container_cpu_cfs_periods_total to date them by, so use is smoothed, and a pod that only just reaches the threshold or forSeconds can go either way"
            }
            Caveat::OwnerFromName => {
                "there is no kube_pod_owner, so the workload is guessed from the pod's name, and Jobs and DaemonSets are not recognized"
            }
        }
    }
}
