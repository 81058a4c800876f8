//! What the policies of one namespace need from a search.

use crate::api::spec::{Action, Spare};
use crate::model::pod::Pod;
use crate::replay::prometheus::selection::PolicySelection;

/// Use is near a threshold from this share of it on. The rule allows 4%, and a kernel tick. A sample that is dated by its
/// scrape can be 20 s old, so two that are dated 80 s apart may hold only 60 s of use, which reads as 75%.
const NEAR: f64 = 0.75;

/// Each field is that of the policy that needs the most. Times are in milliseconds.
#[derive(Clone, Copy)]
pub struct Needs {
    /// Use is near a threshold from this share of a limit on, or from this many cores.
    pub near_share: f64,
    pub near_cores: f64,
    /// Whether a request stands in for a missing limit.
    pub counts_requests: bool,
    /// Whether even a workload's first reap depends on its other replicas.
    pub counts_replicas: bool,
    pub window: i64,
    pub stretch: i64,
    pub grace: i64,
}

impl Needs {
    /// `swept` is the lowest `thresholdPercent` that a sweep tries.
    pub fn new(selections: &[PolicySelection], namespace: &str, swept: Option<i64>) -> Needs {
        let mut needs = Needs {
            near_share: f64::MAX,
            near_cores: f64::MAX,
            counts_requests: false,
            counts_replicas: false,
            window: 0,
            stretch: 0,
            grace: 0,
        };
        for PolicySelection { policy, .. } in
            selections.iter().filter(|selection| selection.namespaces.contains(namespace))
        {
            let spec = &policy.spec;
            let percents = spec.containers.iter().filter_map(|container| container.threshold_percent);
            let lowest = percents.map(|percent| percent.0).chain(swept).fold(spec.threshold_percent.0, i64::min);
            let timing = policy.timing(&Pod::default());
            needs = Needs {
                near_share: needs.near_share.min(NEAR * lowest as f64 / 100.0),
                near_cores: policy.threshold_cpu.map_or(f64::MAX, |cpu| NEAR * cpu.cores()).min(needs.near_cores),
                counts_requests: needs.counts_requests || !spec.require_limits,
                counts_replicas: needs.counts_replicas
                    || spec.budget.max_hot_percent.is_some()
                    || policy.spared().contains(&Spare::LastReady)
                    || spec.action == Action::Replace,
                window: needs.window.max((timing.window / 1_000_000) as i64),
                // `timing` cuts the check interval down to `forSeconds`, but a sweep tries longer values.
                stretch: needs.stretch.max(spec.check_interval_seconds.0 * 1000),
                grace: needs.grace.max(spec.startup_grace_seconds.0 * 1000),
            };
        }
        needs
    }
}
