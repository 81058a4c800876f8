//! Why a pod that may be a runaway stays under a policy's threshold, and what would catch it.

use crate::detect::basis::Unknown;
use crate::telemetry::state::{PodState, PolicyState};

/// The use of one busy thread, with a little from the rest of its pod, in millicores.
const ONE_THREAD: std::ops::RangeInclusive<u64> = 900..=1200;
/// A pod that waits for a CPU this much of the time is starved.
const STARVED_PERCENT: u64 = 20;
/// The kernel counts throttling as waiting too. So a pod that is throttled in this share of periods,
/// or was just at this share of its limit, may be waiting for its own quota.
const THROTTLED_PERCENT: u64 = 10;
const AT_LIMIT_PERCENT: u16 = 90;
/// The waiting is an average that forgets within about this many seconds.
const PRESSURE_SECONDS: f64 = 20.0;

pub fn hints(pod: &PodState, policy: &PolicyState) -> Vec<String> {
    let has_no_basis = policy.utilization.unknown.as_deref() == Some(Unknown::NoBasis.name());
    let is_under = policy.over_seconds == 0.0 && (policy.utilization.unknown.is_none() || has_no_basis);
    let Some(used) = policy.utilization.usage_millicores.filter(|_| is_under) else { return Vec::new() };
    let hot_at =
        policy.utilization.basis_millicores.map(|basis| (basis as f64 * policy.hot_percent() / 100.0).round() as u64);
    let safeguard = if policy.only_if_stuck { "" } else { "; add onlyIfStuck: true to spare pods that are only busy" };

    let mut hints = Vec::new();
    if let Some(waited) = starved_percent(pod, policy).filter(|_| used >= 20) {
        let needed = match (policy.only_if_stuck, hot_at.is_none_or(|hot_at| hot_at > 1000)) {
            (false, false) => "That needs onlyIfStuck: true",
            (false, true) => "That needs onlyIfStuck: true, and a thresholdCpu of 900m",
            (true, true) => "To be hot by that, it needs a thresholdCpu of 900m",
            (true, false) => "This pod waits too little for that, or its threads sleep",
        };
        hints.push(format!(
            "It waited for a CPU {waited}% of the last 10s (its CPU pressure), and its limit was not the cause. A busy loop \
             that a full node starves can count as using one core. {needed}."
        ));
    }
    match hot_at {
        Some(hot_at) if ONE_THREAD.contains(&used) && hot_at > 1000 => hints.push(format!(
            "It uses about one core, which is all that one busy thread can use, and the threshold is at {hot_at}m. \
             A thresholdCpu of 900m would catch a stuck thread{safeguard}."
        )),
        None => hints.push(format!(
            "Only thresholdCpu can make it hot. A value of 900m would catch one busy thread{safeguard}."
        )),
        Some(_) => {}
    }
    hints
}

fn starved_percent(pod: &PodState, policy: &PolicyState) -> Option<u64> {
    let throttled = pod.utilization.throttled_percent.is_some_and(|percent| percent >= THROTTLED_PERCENT);
    let recent_columns = (PRESSURE_SECONDS / policy.plot_seconds * policy.plot.len() as f64).ceil() as usize;
    let mut recent = policy.plot.iter().rev().take(recent_columns).flatten();
    let was_at_limit = matches!(policy.utilization.basis_source.as_deref(), Some("quota" | "pod_limit"))
        && recent.any(|percent| *percent >= AT_LIMIT_PERCENT);
    pod.pressure_percent.filter(|percent| *percent >= STARVED_PERCENT && !throttled && !was_at_limit)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// For a pod that uses 300m of a 2-core quota, unless `changes` say otherwise.
    fn hinted(changes: Value) -> String {
        let mut state = json!({
            "usageMillicores": 300, "basisMillicores": 2000, "basisSource": "quota", "throttledPercent": 0,
            "thresholdPercent": 100, "plot": vec![15; 30], "plotSeconds": 60,
        });
        state.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        hints(&serde_json::from_value(state.clone()).unwrap(), &serde_json::from_value(state).unwrap()).join("\n")
    }

    #[test]
    fn a_starved_pod_is_told_from_one_that_waits_for_its_own_quota() {
        let hint = hinted(json!({"pressurePercent": 70}));
        assert!(hint.contains("70%") && hint.contains("onlyIfStuck: true, and a thresholdCpu of 900m"), "{hint}");
        let under_one_core = hinted(json!({"pressurePercent": 70, "basisMillicores": 1000, "onlyIfStuck": true}));
        assert!(under_one_core.ends_with("or its threads sleep."), "{under_one_core}");
        let burst_at = |column: usize| (0..30).map(|at| if at == column { 100 } else { 15 }).collect::<Vec<_>>();
        assert_eq!(hinted(json!({"pressurePercent": 70, "plot": burst_at(3)})), hint);
        for changes in [
            json!({}),
            json!({"pressurePercent": 5}),
            json!({"pressurePercent": 70, "throttledPercent": 60}),
            json!({"pressurePercent": 70, "plot": burst_at(27)}),
            json!({"pressurePercent": 70, "usageMillicores": 2}),
            json!({"pressurePercent": 70, "overSeconds": 4}),
            json!({"pressurePercent": 70, "unknown": "startup_grace"}),
        ] {
            assert_eq!(hinted(changes.clone()), "", "{changes}");
        }
    }

    #[test]
    fn one_busy_thread_gets_a_hint_only_where_the_threshold_is_above_one_core() {
        for (changes, expected) in [
            (json!({"usageMillicores": 995}), true),
            (json!({"usageMillicores": 995, "thresholdPercent": 60}), true),
            (json!({"usageMillicores": 995, "basisMillicores": null, "unknown": "no_basis"}), true),
            (json!({"usageMillicores": 920, "basisMillicores": 1000}), false),
            (json!({"usageMillicores": 600}), false),
            (json!({"usageMillicores": 1600}), false),
        ] {
            let hint = hinted(changes.clone());
            assert_eq!(
                hint.contains("one busy thread") && hint.contains("thresholdCpu"),
                expected,
                "{changes}: {hint}"
            );
        }
    }
}
