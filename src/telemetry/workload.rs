//! The `workload` label, which has to be the same whether or not the pod's workload has been looked up.

use std::ops::Range;

use crate::model::pod::{Pod, ROLLOUT_HASH, Workload};

/// How long after its scheduled time a CronJob's pod may be created, allowing for skewed clocks.
const MINUTES_LATE: Range<i64> = -60..30 * 24 * 60;

/// As reports have it. Without `known`, it goes by the names that controllers give to what they create.
pub fn label(pod: &Pod, known: Option<&Workload>) -> String {
    let top = known.map_or_else(|| Workload::guess(&pod.before_swap()).subject(pod), |known| known.subject(pod));
    let above = top.name.rsplit_once('-').and_then(|(stem, suffix)| match top.kind.as_str() {
        "Job" if is_scheduled_time(suffix, pod) => Some(format!("CronJob/{stem}")),
        "ReplicaSet" if pod.labels.get(ROLLOUT_HASH)? == suffix => Some(format!("Rollout/{stem}")),
        _ => None,
    });
    above.unwrap_or_else(|| Workload::title_of(&top))
}

/// The name of a CronJob's Job ends in its scheduled time, in minutes since 1970.
fn is_scheduled_time(suffix: &str, pod: &Pod) -> bool {
    let times = pod.created.zip(suffix.parse::<u32>().ok());
    times.is_some_and(|(created, due)| MINUTES_LATE.contains(&(created.as_second() / 60 - i64::from(due))))
}
