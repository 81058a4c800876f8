//! Why a workload's replicas are short of CPU, from their use and throttling in the last minute.

use crate::api::diagnosis::{Diagnosis, Verdict};
use crate::telemetry::state::PodState;
use crate::text::{count, first_few};

/// A container that uses this much of its limit has no room left.
const FULL_PERCENT: u64 = 80;
/// If a container is throttled in fewer of its periods than this, few requests are delayed.
const THROTTLED_PERCENT: u64 = 10;

/// Each percentage is the highest among its containers.
struct ReplicaLoad<'a> {
    name: &'a str,
    limit_percent: u64,
    throttled_percent: u64,
}

impl<'a> ReplicaLoad<'a> {
    /// None unless it has a limit, and has been measured for over a minute. Most programs are throttled as they start.
    fn new(pod: &'a PodState) -> Option<ReplicaLoad<'a>> {
        let load = pod.recent_load.filter(|_| pod.earliest_load.is_some())?;
        Some(ReplicaLoad {
            name: &pod.pod,
            limit_percent: load.limit_percent?,
            throttled_percent: load.throttled_percent,
        })
    }

    fn is_short_of_cpu(&self) -> bool {
        self.limit_percent >= FULL_PERCENT || self.throttled_percent >= THROTTLED_PERCENT
    }
}

/// `unanswered` is the number of further replicas, for which no agent has answered. Returns None if no agent answered.
pub fn advice(pods: &[PodState], unanswered: usize) -> Option<String> {
    pods.first()?;
    let replicas = Vec::from_iter(pods.iter().filter_map(ReplicaLoad::new));
    let left_out = count(pods.len() + unanswered - replicas.len(), "replica");
    let why = "with no enforced CPU limit, less than a minute of measurements, or no answer from an agent";
    for_loops(pods).or(Some(match for_load(&replicas, pods) {
        None => format!("The load cannot be judged, as there are only replicas {why}."),
        Some(advice) if replicas.len() == pods.len() + unanswered => advice,
        Some(advice) => format!("Leaving out {left_out} {why}: {advice}"),
    }))
}

fn for_load(replicas: &[ReplicaLoad], pods: &[PodState]) -> Option<String> {
    let idlest = replicas.iter().min_by_key(|replica| replica.limit_percent)?;
    let Some(busiest) = replicas.iter().filter(|it| it.is_short_of_cpu()).max_by_key(|it| it.limit_percent) else {
        return Some(
            "No replica is near its CPU limit or often throttled, so the limit is not what makes it slow.".into(),
        );
    };
    let ReplicaLoad { name, limit_percent: percent, throttled_percent } = busiest;
    let (other, least) = (idlest.name, idlest.limit_percent);
    Some(if 2 * least < *percent {
        format!(
            "The load is uneven: {name} uses {percent}% of its CPU limit, and {other} only {least}%. More replicas will not help \
             until it is spread. Look for long-lived connections, session affinity, or one busy key or partition."
        )
    } else if least >= FULL_PERCENT {
        format!(
            "Every replica is at or near its CPU limit. Add replicas, or raise the limit.{}",
            change(pods).unwrap_or_default()
        )
    } else if *percent >= FULL_PERCENT {
        format!("The replicas use {least}% to {percent}% of their CPU limit. Add replicas, or raise the limit.")
    } else {
        format!(
            "Short bursts are throttled under a low mean: {name} uses {percent}% of its CPU limit, but is throttled in \
             {throttled_percent}% of its periods. Raise the limit, or run fewer threads at once. More replicas would help little."
        )
    })
}

/// A loop says nothing about the load.
fn for_loops(pods: &[PodState]) -> Option<String> {
    let with = |test: fn(&Diagnosis) -> bool| {
        let names =
            Vec::from_iter(pods.iter().filter(|pod| pod.diagnosis.as_ref().is_some_and(test)).map(|pod| &pod.pod));
        (!names.is_empty()).then(|| first_few(&names))
    };
    let stuck = with(|it| it.verdict == Verdict::Stuck)
        .map(|names| format!("More CPU will not help a stuck pod ({names}). If it is held, delete it by hand."));
    let suspect = with(|it| it.verdict == Verdict::Suspect).map(|names| {
        format!("A suspect ({names}) either loops, or computes with no input or output. Ask its owner which, and delete it if it loops.")
    });
    let not_yet_judged = with(|it| it.verdict == Verdict::Unknown && it.sign.is_some()).map(|names| {
        format!("A pod ({names}) may be stuck, but has not looked so for all of forSeconds yet. Check where it runs before you add CPU.")
    });
    stuck.or(suspect).or(not_yet_judged)
}

/// Replicas come and go, so only those with a past are compared.
fn change(pods: &[PodState]) -> Option<String> {
    let pairs =
        pods.iter().filter_map(|pod| Some((pod.earliest_load?.usage_millicores, pod.recent_load?.usage_millicores)));
    let (then, now) = pairs.reduce(|sum, pair| (sum.0.saturating_add(pair.0), sum.1.saturating_add(pair.1)))?;
    (then < now - now / 5).then(|| format!(" Together they used {then} millicores earlier, and use {now} now."))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Each replica is given by the percent of its limit that it uses, and the percent of its periods that are throttled.
    fn advice_for(replicas: &[(u64, u64)], diagnosis: Value, unanswered: usize) -> String {
        let pods = replicas.iter().map(|(used, throttled)| {
            json!({
                "pod": format!("web-{used}"), "diagnosis": diagnosis, "earliestLoad": {"usageMillicores": 50},
                "recentLoad": {"usageMillicores": 2 * used, "limitPercent": used, "throttledPercent": throttled},
            })
        });
        advice(&serde_json::from_value::<Vec<PodState>>(pods.collect()).unwrap(), unanswered).unwrap_or_default()
    }

    #[test]
    fn each_shape_of_load_gets_its_own_advice() {
        for (replicas, words) in [
            (&[(100, 95), (2, 0)][..], "uneven: web-100 uses 100% of its CPU limit, and web-2 only 2%."),
            (&[(100, 95), (90, 60)], "or raise the limit. Together they used 100 millicores earlier, and use 380 now."),
            (&[(100, 95)], "Every replica"),
            (&[(85, 30), (45, 5)], "The replicas use 45% to 85%"),
            (&[(30, 40), (25, 35)], "Short bursts are throttled under a low mean: web-30 uses 30%"),
            (&[(50, 2), (3, 0)], "No replica is near"),
        ] {
            let advice = advice_for(replicas, json!({"verdict": "working"}), 0);
            assert!(advice.contains(words) && !advice.contains("Leaving out"), "{advice}");
        }
        assert!(advice_for(&[(3, 0)], Value::Null, 2).starts_with("Leaving out 2 replicas"));
        assert_eq!(advice_for(&[], Value::Null, 2), "");
        let unmeasured = serde_json::from_value(json!({"pod": "web"})).unwrap();
        assert!(advice(&[unmeasured], 2).unwrap().starts_with("The load cannot be judged, as there are only replicas"));
    }

    #[test]
    fn a_pod_that_may_loop_gets_no_advice_on_its_load() {
        for verdict in ["stuck", "suspect", "unknown"] {
            let advice = advice_for(&[(100, 95)], json!({"verdict": verdict, "sign": "repeats"}), 0);
            assert!(advice.contains("(web-100)") && !advice.contains("Add replicas"), "{advice}");
        }
    }
}
