//! The queries that sum up an hour.

use crate::replay::prometheus::metric::{Metric, NAMES, USAGE};

pub const HOUR: i64 = 3_600_000;

/// Every name that the labels for a pod, a container and a run of a container can have.
const POD: &str = "namespace,pod,uid,pod_name,exported_namespace,exported_pod,exported_uid";
const CONTAINER: &str = "container,container_name,exported_container";
const RUN: &str = "id,name";
/// It leaves out the pods' own cgroups and their pause containers, which are most of the series.
const OF_A_CONTAINER: &str = r#"container!="""#;

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Summary {
    /// A container's highest use between two samples, in cores.
    Peak,
    /// How many samples of its use a pod has.
    Samples,
    /// The lowest of a container's values.
    Quota,
    Limit,
    Request,
    Shares,
    /// The highest.
    Period,
    /// Only their labels matter.
    Owner,
    PodLabels,
}

impl Summary {
    /// Each with the name of a metric, and the matcher that it needs.
    pub fn all(with_requests: bool, with_labels: bool) -> Vec<(Summary, &'static str, &'static str)> {
        let of_gauge = |(metric, name): (Metric, &'static str)| {
            let summary = match metric {
                Metric::Quota => Summary::Quota,
                Metric::Period => Summary::Period,
                Metric::Limit | Metric::InitLimit => Summary::Limit,
                Metric::Request | Metric::InitRequest if with_requests => Summary::Request,
                Metric::Shares if with_requests => Summary::Shares,
                Metric::Owner => Summary::Owner,
                Metric::PodLabels if with_labels => Summary::PodLabels,
                _ => return None,
            };
            Some((summary, name, if summary == Summary::Period { OF_A_CONTAINER } else { metric.matcher() }))
        };
        let of_use = [(Summary::Peak, USAGE, OF_A_CONTAINER), (Summary::Samples, USAGE, "")];
        of_use.into_iter().chain(NAMES.into_iter().filter_map(of_gauge)).collect()
    }

    /// For the hour up to the time of the query.
    pub fn query(self, selector: &str) -> String {
        match self {
            // cAdvisor reads a cgroup at most every 10 s, so this step leaves out no pair of its readings.
            Summary::Peak => format!(
                "max by ({POD},{CONTAINER},{RUN}) (sum without (cpu) (max_over_time(irate({selector}[10m])[1h:10s])))"
            ),
            Summary::Samples => format!("max by ({POD}) (count_over_time({selector}[1h]))"),
            Summary::Quota | Summary::Limit | Summary::Request | Summary::Shares => {
                format!("min by ({POD},{CONTAINER}) (min_over_time({selector}[1h]))")
            }
            Summary::Period => format!("max by ({POD}) (max_over_time({selector}[1h]))"),
            Summary::Owner => format!("max by ({POD},owner_kind,owner_name) (max_over_time({selector}[1h]))"),
            Summary::PodLabels => format!("max_over_time({selector}[1h])"),
        }
    }
}
