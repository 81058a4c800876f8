//! Why a workload's replicas are short of CPU, from their use and throttling in the last minute.

use crate::api::diagnosis::Verdict;
use crate::telemetry::state::PodState;
use crate::text::first_few;

/// Of its limit. A replica that uses this much has no room left.
const FULL: f64 = 0.8;
/// The load is uneven if one replica uses less than this share of what another does.
const UNEVEN: f64 = 0.5;
/// Of its periods. With fewer, few requests are delayed.
const THROTTLED_PERCENT: u64 = 10;

struct Replica<'a> {
    name: &'a str,
    millicores: u64,
    share_of_limit: f64,
    throttled_percent: u64,
}

impl<'a> Replica<'a> {
    /// None unless it has a limit, and has been measured for over a minute. Most programs are throttled as they start.
    fn new(pod: &'a PodState) -> Option<Replica<'a>> {
        let is_a_limit = matches!(pod.utilization.basis_source.as_deref(), Some("quota" | "limit" | "pod_limit"));
        let limit = pod.utilization.basis_millicores.filter(|limit| is_a_limit && *limit > 0);
        let load = pod.recent_load.filter(|_| pod.earliest_load.is_some())?;
        let share_of_limit = limit.map(|limit| load.usage_millicores as f64 / limit as f64)?;
        Some(Replica {
            name: &pod.pod,
            millicores: load.usage_millicores,
            share_of_limit,
            throttled_percent: load.throttled_percent,
        })
    }

    fn is_short_of_cpu(&self) -> bool {
        self.share_of_limit >= FULL || self.throttled_percent >= THROTTLED_PERCENT
    }
}

/// None if there is no replica.
pub fn advice(pods: &[PodState]) -> Option<String> {
    if let Some(advice) = for_loops(pods) {
        return Some(advice);
    }
    let replicas = Vec::from_iter(pods.iter().filter_map(Replica::new));
    let Some(idlest) = replicas.iter().min_by_key(|replica| replica.millicores) else {
        let why = "There is none on the load, as no replica has run under a CPU limit for over a minute.";
        return pods.first().map(|_| why.into());
    };
    let Some(busiest) = replicas.iter().filter(|it| it.is_short_of_cpu()).max_by_key(|it| it.millicores) else {
        return Some(
            "No replica is near its CPU limit, and none is throttled often. If it is slow, its limit is not the cause."
                .into(),
        );
    };
    let Replica { name, millicores, throttled_percent, .. } = busiest;
    let percent = (busiest.share_of_limit * 100.0).round();
    Some(if (idlest.millicores as f64) < UNEVEN * *millicores as f64 {
        format!(
            "The load is uneven: {name} uses {millicores}m, and {} only {}m. More replicas will not help until it is spread. \
             Look for long-lived connections, session affinity, or one busy key or partition.",
            idlest.name, idlest.millicores
        )
    } else if replicas.iter().all(|replica| replica.share_of_limit >= FULL) {
        format!(
            "Every replica is at or near its CPU limit. Add replicas, or raise the limit.{}",
            change(pods).unwrap_or_default()
        )
    } else if busiest.share_of_limit >= FULL {
        format!(
            "{name} uses {percent}% of its CPU limit, and the others have little more room. Add replicas, or raise the limit."
        )
    } else {
        format!(
            "Short bursts are throttled under a low mean: {name} uses {percent}% of its CPU limit, but is throttled in \
             {throttled_percent}% of its periods. Raise the limit, or run fewer threads at once. More replicas would help little."
        )
    })
}

/// A loop says nothing about the load.
fn for_loops(pods: &[PodState]) -> Option<String> {
    let with = |verdict| {
        let has_it = |pod: &&PodState| pod.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.verdict == verdict);
        Some(Vec::from_iter(pods.iter().filter(has_it).map(|pod| &pod.pod)))
            .filter(|it| !it.is_empty())
            .map(|it| first_few(&it))
    };
    let stuck = with(Verdict::Stuck).map(|names| {
        format!("More CPU will not help a stuck pod ({names}). If a guard holds it, delete it by hand, or see explain on that pod.")
    });
    stuck.or(with(Verdict::Suspect).map(|names| {
        format!("A suspect ({names}) is either in a loop or doing silent work. Ask its owner which, and delete it if it loops.")
    }))
}

/// Replicas come and go, so only those with a past are compared.
fn change(pods: &[PodState]) -> Option<String> {
    let pairs =
        pods.iter().filter_map(|pod| Some((pod.earliest_load?.usage_millicores, pod.recent_load?.usage_millicores)));
    let (then, now) = pairs.reduce(|sum, pair| (sum.0 + pair.0, sum.1 + pair.1))?;
    ((then as f64) < FULL * now as f64).then(|| format!(" The same replicas used {then}m earlier, and use {now}m now."))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each replica has a limit of 200m, and is given by its millicores and its throttled percent.
    fn advice_for(replicas: &[(u64, u64)], verdict: &str) -> String {
        let pods = replicas.iter().map(|(used, throttled)| {
            json!({
                "pod": format!("web-{used}"), "basisMillicores": 200, "basisSource": "quota", "diagnosis": {"verdict": verdict},
                "recentLoad": {"seconds": 60, "usageMillicores": used, "throttledPercent": throttled},
                "earliestLoad": {"seconds": 60, "usageMillicores": 50},
            })
        });
        advice(&serde_json::from_value::<Vec<PodState>>(pods.collect()).unwrap()).unwrap_or_default()
    }

    #[test]
    fn each_shape_of_load_gets_its_own_advice() {
        for (replicas, start) in [
            (&[(200, 95), (4, 0)][..], "The load is uneven: web-200 uses 200m, and web-4 only 4m."),
            (
                &[(200, 95), (180, 60)],
                "Every replica is at or near its CPU limit. Add replicas, or raise the limit. The same replicas used 100m",
            ),
            (&[(200, 95)], "Every replica"),
            (&[(170, 30), (140, 5)], "web-170 uses 85% of its CPU limit, and the others"),
            (&[(60, 40), (50, 35)], "Short bursts are throttled under a low mean: web-60 uses 30%"),
            (&[(100, 2), (3, 0)], "No replica is near"),
        ] {
            assert!(advice_for(replicas, "working").starts_with(start), "{}", advice_for(replicas, "working"));
        }
        assert_eq!(advice_for(&[], "working"), "");
        assert!(advice_for(&[(200, 95)], "stuck").starts_with("More CPU will not help a stuck pod (web-200)."));
        assert!(advice_for(&[(200, 95)], "suspect").starts_with("A suspect (web-200)"));
    }
}
