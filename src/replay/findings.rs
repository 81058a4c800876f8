//! The reaps and holds of a rehearsal.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;

use crate::api::diagnosis::{Diagnosis, Verdict};
use crate::api::evidence::Evidence;
use crate::model::decision::Decision;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Pod, Uid, Workload};

/// What the summary counts a pod under.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct WorkloadName {
    pub namespace: String,
    /// As in `Deployment/web`.
    pub workload: String,
}

impl WorkloadName {
    pub fn of(pod: &Pod) -> WorkloadName {
        WorkloadName { namespace: pod.namespace.clone(), workload: Workload::label(pod, None) }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplayFinding {
    pub time: Timestamp,
    pub namespace: String,
    pub pod: String,
    pub uid: Uid,
    pub node: String,
    pub policy: String,
    pub workload: Option<String>,
    pub action: &'static str,
    pub evidence: Evidence,
    /// For a hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<&'static str>,
    #[serde(skip)]
    pub counted_under: WorkloadName,
}

impl ReplayFinding {
    pub fn new(decision: &Decision, node: &str, time: Timestamp) -> ReplayFinding {
        let (pod, policy) = (&decision.candidate.pod, &decision.candidate.policy);
        // The advice for such a hold is to wait, which does not apply to the past.
        let is_pending = decision.candidate.evidence.diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.is_pending);
        let awaits_verdict =
            |hold: &Hold| is_pending && (hold.reason.is_undiagnosed() || hold.reason == Reason::Working);
        ReplayFinding {
            time,
            namespace: pod.namespace.clone(),
            pod: pod.name.clone(),
            uid: pod.uid.clone(),
            node: pod.node.clone().unwrap_or_else(|| node.into()),
            policy: policy.id.name.clone(),
            workload: decision.workload.as_ref().map(Workload::title),
            action: policy.spec.action.name(),
            evidence: decision.candidate.evidence.clone(),
            reason: decision.hold().map(|hold| hold.reason.name()),
            detail: decision.hold().map(|hold| hold.detail.clone()),
            advice: decision.hold().filter(|hold| !awaits_verdict(hold)).map(|hold| hold.advice),
            counted_under: WorkloadName::of(pod),
        }
    }

    /// None if the history has no readings of threads or traffic, as every pod's would then say the same.
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        self.evidence.diagnosis.as_ref().filter(|it| {
            it.hot_sent_bytes_per_second.is_some() || it.sign.is_some() || it.stack.is_some() || !it.threads.is_empty()
        })
    }

    pub fn verdict(&self) -> Verdict {
        self.evidence.diagnosis.as_ref().map(|diagnosis| diagnosis.verdict).unwrap_or_default()
    }

    /// A hold's reason for people. Logs, metrics and JSON call a suspect's hold `undiagnosed`.
    pub fn shown_reason(&self) -> Option<&'static str> {
        let is_suspect = self.reason? == Reason::Undiagnosed.name() && self.verdict() == Verdict::Suspect;
        if is_suspect { Some(Verdict::Suspect.name()) } else { self.reason }
    }

    /// Whether it is a hold for want of a verdict. A suspect's hold has the same reason, and does not count.
    pub fn is_undiagnosed(&self) -> bool {
        self.reason == Some(Reason::Undiagnosed.name()) && self.verdict() == Verdict::Unknown
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub reaps: Vec<ReplayFinding>,
    /// The first of each pod, policy and reason, and also the first as a suspect and the first as stuck.
    pub holds: Vec<ReplayFinding>,
    /// A hold of each pod that only the lack of a diagnosis kept from being reaped, in order of name.
    #[serde(skip)]
    pub undiagnosed: Vec<ReplayFinding>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub pods_seen: u64,
}

impl Findings {
    pub fn working_reaps(&self) -> impl Iterator<Item = &ReplayFinding> {
        self.reaps.iter().filter(|reap| reap.verdict() == Verdict::Working)
    }

    /// The first hold as a suspect of each pod that was neither reaped nor held as stuck, in order of name.
    pub fn suspects(&self) -> Vec<&ReplayFinding> {
        self.first_holds(self.suspect_filter())
    }

    /// Accepts a hold as a suspect, unless the pod was also held as stuck.
    pub fn suspect_filter(&self) -> impl Fn(&ReplayFinding) -> bool {
        let stuck = self.holds.iter().filter(|hold| hold.verdict() == Verdict::Stuck);
        let stuck: HashSet<&Uid> = stuck.map(|hold| &hold.uid).collect();
        move |hold| hold.verdict() == Verdict::Suspect && !stuck.contains(&hold.uid)
    }

    /// The first wanted hold of each pod that was not reaped, in order of name.
    pub fn first_holds(&self, is_wanted: impl Fn(&ReplayFinding) -> bool) -> Vec<&ReplayFinding> {
        let mut counted: HashSet<&Uid> = self.reaps.iter().map(|finding| &finding.uid).collect();
        let mut holds = Vec::from_iter(self.holds.iter().filter(|hold| is_wanted(hold) && counted.insert(&hold.uid)));
        holds.sort_by_key(|hold| (&hold.namespace, &hold.pod));
        holds
    }

    /// From the first sample to the last.
    pub fn seconds(&self) -> Option<i64> {
        Some(self.to?.duration_since(self.from?).as_secs())
    }
}
