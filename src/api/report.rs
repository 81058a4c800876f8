//! What has happened to one workload. The doc comments are the CRD's descriptions.

#![expect(clippy::duplicated_attributes, reason = "printer columns share their types")]

use jiff::{SignedDuration, Timestamp};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::diagnosis::Verdict;
use crate::api::evidence::Evidence;
use crate::api::names::is_dns_subdomain;
use crate::api::stack::{StackGroup, add_to_groups};
use crate::api::units::Seconds;
use crate::text::{digest, slug};

pub const REPORT_KIND: &str = "CpuReaperReport";
const INCIDENTS: usize = 10;
const RECOVERIES: usize = 10;
const RESTARTS: usize = 3;
const RECOVERY_COUNTS_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What the report is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "reaper.cpu.limit.check", version = "v1alpha1", kind = "CpuReaperReport", namespaced)]
#[kube(shortname = "crr", status = "ReportStatus", schema = "disabled")]
#[kube(
    printcolumn(name = "Workload", type_ = "string", json_path = ".spec.workload"),
    printcolumn(name = "Reaps", type_ = "integer", json_path = ".status.reaps"),
    printcolumn(name = "Dry-Runs", type_ = "integer", json_path = ".status.dryRuns"),
    printcolumn(name = "Stuck-Holds", type_ = "integer", json_path = ".status.stuckHolds"),
    printcolumn(name = "Suspects", type_ = "integer", json_path = ".status.suspects"),
    printcolumn(name = "Undiagnosed", type_ = "integer", json_path = ".status.undiagnosed"),
    printcolumn(name = "Recoveries", type_ = "integer", json_path = ".status.recoveries"),
    printcolumn(name = "Restarts", type_ = "integer", json_path = ".status.restarts"),
    printcolumn(name = "Last-Incident", type_ = "date", json_path = ".status.incidents[0].time"),
    printcolumn(name = "Outcome", type_ = "string", json_path = ".status.incidents[0].summary"),
    printcolumn(name = "Diagnosis", type_ = "string", json_path = ".status.incidents[0].evidence.diagnosis.verdict"),
    printcolumn(name = "Policy", type_ = "string", json_path = ".status.incidents[0].policy"),
    printcolumn(name = "Location", type_ = "string", json_path = ".status.stacks[0].frames[0]", priority = 1),
    printcolumn(
        name = "Sign",
        type_ = "string",
        json_path = ".status.incidents[0].evidence.diagnosis.sign",
        priority = 1
    ),
    printcolumn(
        name = "Recovered-After",
        type_ = "integer",
        json_path = ".status.longestRecoveries[0].seconds",
        priority = 1
    ),
    printcolumn(
        name = "Restarted-In",
        type_ = "string",
        json_path = ".status.lastRestarts[0].evidence.diagnosis.stack.location",
        priority = 1
    ),
    printcolumn(name = "Pod", type_ = "string", json_path = ".status.incidents[0].pod", priority = 1),
    printcolumn(
        name = "Thread",
        type_ = "string",
        json_path = ".status.incidents[0].evidence.diagnosis.threads[0].name",
        priority = 1
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase", default)]
pub struct ReportSpec {
    /// The pods' top controller, as Kind/name.
    pub workload: String,
}

/// What has happened since the report was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ReportStatus {
    /// How many of the workload's pods were reaped.
    pub reaps: u64,
    /// How many a dry run would have reaped.
    pub dry_runs: u64,
    /// How often a stuck pod was held.
    pub stuck_holds: u64,
    /// How often a suspect was held.
    pub suspects: u64,
    /// How often a pod stayed hot under onlyIfStuck, and its verdict was unknown.
    pub undiagnosed: u64,
    /// How often a pod that was called stuck calmed down by itself.
    pub recoveries: u64,
    /// How often a suspect calmed down by itself.
    pub suspect_recoveries: u64,
    /// How often a container was killed or crashed while it was hot, as when its liveness probe failed.
    pub restarts: u64,
    /// The last three of those, newest first.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub last_restarts: Vec<Restart>,
    /// The last ten, newest first. Undiagnosed pods make room first, then suspects, and then other holds.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub incidents: Vec<Incident>,
    /// Up to ten recoveries, longest first. Each counts for 30 days.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub longest_recoveries: Vec<Recovery>,
    /// The longest episodes of suspects that calmed down. They lengthen only suspectForSeconds.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub longest_suspect_recoveries: Vec<Recovery>,
    /// The incidents by where in the code they were: up to five places, the latest first. This needs the inspector.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub stacks: Vec<StackGroup>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recovery {
    /// When the pod had calmed down.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// The pod's name.
    pub pod: String,
    /// The sign by which it was called stuck or a suspect.
    pub sign: String,
    /// For how long it had been so.
    pub seconds: Seconds,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restart {
    /// When the agent learnt of it.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// The pod's name.
    pub pod: String,
    /// The pod's node.
    pub node: String,
    /// The container's name.
    pub container: String,
    /// How the container ended, in words.
    pub exit: String,
    /// What the agent last saw of it.
    pub evidence: Evidence,
}

impl Recovery {
    fn counts_at(&self, now: Timestamp) -> bool {
        now.duration_since(self.time) < RECOVERY_COUNTS_FOR
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    /// When it happened.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// done, dry_run or held.
    pub result: String,
    /// Whether the policy or the agent was set to a dry run.
    pub dry_run: bool,
    /// The result in words.
    pub summary: String,
    /// The policy's name, or cluster/NAME.
    pub policy: String,
    /// The pod's name.
    pub pod: String,
    /// The pod's UID.
    pub uid: String,
    /// The pod's node.
    pub node: String,
    /// Evict, Delete or Replace.
    pub action: String,
    /// Why the pod was held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<IncidentHold>,
    /// What the verdict rested on.
    pub evidence: Evidence,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IncidentHold {
    /// The hold's reason, in a word.
    pub reason: String,
    /// The same in a sentence.
    pub detail: String,
    /// What a person can change.
    pub advice: String,
}

/// `deployment-web`. Agents of every release must agree on it.
pub fn report_name(kind: &str, name: &str) -> String {
    let plain = format!("{}-{name}", kind.to_ascii_lowercase());
    if is_dns_subdomain(&plain) { plain } else { format!("w{}-{:016x}", slug(&plain, 200), digest(&[kind, name])) }
}

impl CpuReaperReport {
    /// None if this is the report of an earlier workload of the same name, which is about to be collected.
    pub fn status_of(&self, workload_uid: &str) -> Option<&ReportStatus> {
        self.status.as_ref().filter(|_| self.owner_references().iter().all(|owner| owner.uid == workload_uid))
    }
}

impl Incident {
    /// The verdict on a pod that was held without being known to be stuck.
    pub fn verdict_if_held_in_doubt(&self) -> Option<Verdict> {
        let verdict = self.hold.as_ref().and(self.evidence.diagnosis.as_ref())?.verdict;
        matches!(verdict, Verdict::Suspect | Verdict::Unknown).then_some(verdict)
    }

    /// A pod can stay hot and undiagnosed many times in its life. An agent that has restarted counts its heat anew, but
    /// has then not seen it calm.
    fn is_later_episode_than(&self, earlier: &Incident) -> bool {
        let was_calm = self.evidence.diagnosis.as_ref().is_some_and(|it| it.calm_sent_bytes_per_second.is_some());
        let began_later = self.time.duration_since(earlier.time).as_secs_f64() > self.evidence.duration_seconds as f64;
        self.verdict_if_held_in_doubt().is_some() && was_calm && began_later
    }
}

impl ReportStatus {
    /// The longest that counts for a pod with this verdict. A suspect's recovery says nothing about a stuck pod.
    pub fn longest_recovery(&self, verdict: Verdict, now: Timestamp) -> Option<(Verdict, &Recovery)> {
        let of_stuck = self.longest_recoveries.iter().map(|known| (Verdict::Stuck, known));
        let of_suspects = self.longest_suspect_recoveries.iter().map(|known| (Verdict::Suspect, known));
        let all = of_stuck.chain(of_suspects.filter(|_| verdict == Verdict::Suspect));
        all.filter(|(_, known)| known.counts_at(now)).max_by_key(|(_, known)| known.seconds)
    }

    pub fn record_recovery(&mut self, verdict: Verdict, recovery: &Recovery) {
        let (count, longest) = match verdict {
            Verdict::Suspect => (&mut self.suspect_recoveries, &mut self.longest_suspect_recoveries),
            _ => (&mut self.recoveries, &mut self.longest_recoveries),
        };
        if longest.contains(recovery) {
            return;
        }
        *count = count.saturating_add(1);
        longest.retain(|known| known.counts_at(recovery.time));
        // The newest always stays, as it is the last to stop counting.
        longest.truncate(RECOVERIES - 1);
        longest.push(recovery.clone());
        longest.sort_by_key(|known| std::cmp::Reverse(known.seconds));
    }

    pub fn record_restart(&mut self, restart: &Restart) {
        if !self.last_restarts.iter().any(|known| (known.time, &known.pod) == (restart.time, &restart.pod)) {
            self.restarts = self.restarts.saturating_add(1);
            self.last_restarts.insert(0, restart.clone());
            self.last_restarts.truncate(RESTARTS);
        }
    }

    /// Counts an incident once, even if its write is repeated, or an agent that restarts finds the same hold.
    pub fn record(&mut self, incident: &Incident) {
        fn identity(incident: &Incident) -> impl PartialEq + '_ {
            let reason = incident.hold.as_ref().map(|hold| &hold.reason);
            let time = reason.is_none().then_some(incident.time);
            (&incident.uid, &incident.result, incident.dry_run, reason, incident.verdict_if_held_in_doubt(), time)
        }
        if self
            .incidents
            .iter()
            .any(|known| identity(known) == identity(incident) && !incident.is_later_episode_than(known))
        {
            return;
        }
        let count = match (&incident.hold, incident.dry_run) {
            _ if incident.verdict_if_held_in_doubt() == Some(Verdict::Suspect) => &mut self.suspects,
            _ if incident.verdict_if_held_in_doubt().is_some() => &mut self.undiagnosed,
            (Some(_), _) => &mut self.stuck_holds,
            (None, true) => &mut self.dry_runs,
            (None, false) => &mut self.reaps,
        };
        *count = count.saturating_add(1);
        if let Some(stack) = incident.evidence.diagnosis.as_ref().and_then(|diagnosis| diagnosis.stack.as_ref()) {
            add_to_groups(&mut self.stacks, stack, incident.time);
        }
        // When every replica is stuck, their holds would push out the reaps that the owner came to read about.
        if self.incidents.len() >= INCIDENTS {
            let oldest =
                |verdict| self.incidents.iter().rposition(|known| known.verdict_if_held_in_doubt() == Some(verdict));
            let doubtful = oldest(Verdict::Unknown).or(oldest(Verdict::Suspect));
            let oldest_hold = doubtful.or(self.incidents.iter().rposition(|known| known.hold.is_some()));
            self.incidents.remove(oldest_hold.unwrap_or(self.incidents.len() - 1));
        }
        self.incidents.insert(0, incident.clone());
        self.incidents.sort_by_key(|known| std::cmp::Reverse(known.time));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::diagnosis::Diagnosis;

    fn incident(second: i64, result: &str) -> Incident {
        let hold = (result == "held").then(|| json!({"reason": "cooldown"}));
        serde_json::from_value(json!({
            "time": Timestamp::from_second(second).unwrap(), "result": result, "dryRun": result == "dry_run", "hold": hold,
            "uid": second.to_string(), "summary": "", "policy": "", "pod": "", "node": "", "action": "", "evidence": {},
        }))
        .unwrap()
    }

    #[test]
    fn holds_never_push_out_a_reap_and_nothing_counts_twice() {
        let mut status = ReportStatus::default();
        let holds = (2..30).map(|second| incident(second, "held"));
        for incident in [incident(1, "dry_run"), incident(0, "done")].into_iter().chain(holds) {
            status.record(&incident);
            status.record(&incident);
        }
        status.record(&Incident { time: Timestamp::MAX, ..incident(29, "held") });
        assert_eq!((status.reaps, status.dry_runs, status.stuck_holds), (1, 1, 28));
        let times = Vec::from_iter(status.incidents.iter().map(|incident| incident.time.as_second()));
        assert_eq!(times, [29, 28, 27, 26, 25, 24, 23, 22, 1, 0]);
    }

    #[test]
    fn an_undiagnosed_pod_counts_once_for_each_episode_and_makes_room_first() {
        const AFTER_A_RESTART: i64 = 900;
        let undiagnosed = |second: i64, hot_for: u64| {
            let calm_sent_bytes_per_second = (second != AFTER_A_RESTART).then_some(0);
            let diagnosis = Some(Diagnosis { calm_sent_bytes_per_second, ..Diagnosis::default() });
            let evidence = Evidence { duration_seconds: hot_for, diagnosis, ..Evidence::default() };
            Incident { uid: "one".into(), evidence, ..incident(second, "held") }
        };
        let mut status = ReportStatus::default();
        status.record(&incident(0, "held"));
        [(100, 60), (100, 60), (500, 460), (AFTER_A_RESTART, 60)]
            .iter()
            .for_each(|(at, hot_for)| status.record(&undiagnosed(*at, *hot_for)));
        assert_eq!((status.undiagnosed, status.stuck_holds), (1, 1));
        (1..=20).for_each(|hour| status.record(&undiagnosed(hour * 3600, 60)));
        assert_eq!((status.undiagnosed, status.incidents[INCIDENTS - 1].time.as_second()), (21, 0));
    }

    #[test]
    fn the_longest_recovery_counts_for_30_days() {
        let day = |day: i64| Timestamp::from_second(day * 86_400).unwrap();
        let mut status = ReportStatus::default();
        for (at, seconds) in [(0, 900)].into_iter().chain((1..20).map(|at| (at, 100 - at))) {
            let recovery = Recovery { time: day(at), pod: "a".into(), sign: "b".into(), seconds: Seconds(seconds) };
            status.record_recovery(Verdict::Stuck, &recovery);
            status.record_recovery(Verdict::Stuck, &recovery);
        }
        assert_eq!((status.recoveries, status.longest_recoveries.len()), (20, RECOVERIES));
        let job = Recovery { time: day(0), pod: "a".into(), sign: "b".into(), seconds: Seconds(14_400) };
        status.record_recovery(Verdict::Suspect, &job);
        let longest = |verdict, at| status.longest_recovery(verdict, day(at)).map(|(_, recovery)| recovery.seconds.0);
        assert_eq!([29, 30, 48, 49].map(|at| longest(Verdict::Stuck, at)), [Some(900), Some(99), Some(81), None]);
        assert_eq!([29, 30].map(|at| longest(Verdict::Suspect, at)), [Some(14_400), Some(99)]);
        assert_eq!((status.recoveries, status.suspect_recoveries), (20, 1));
    }

    #[test]
    fn every_workload_has_a_valid_name_of_its_own() {
        assert_eq!(report_name("StatefulSet", "db.v2"), "statefulset-db.v2");
        let odd = [report_name("Job", &"a".repeat(253)), report_name("Job", &"a".repeat(252)), report_name("-", "A:b")];
        assert!(odd.iter().all(|name| is_dns_subdomain(name)) && odd[0] != odd[1]);
    }
}
