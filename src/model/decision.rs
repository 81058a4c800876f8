//! What the agent did about a candidate, or why it did nothing.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::report::{Incident, IncidentHold, Recovery, Restart};
use crate::api::status::{Reap, whole_second};
use crate::model::candidate::{Candidate, HotPeriodEnding};
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Exit, Workload};
use crate::text::{span, truncate};

/// An Event lasts an hour, and its write can be put off by ten minutes.
pub const REPEAT_EVENT_AFTER: Duration = Duration::from_secs(45 * 60);

/// The `result` label of `cpu_reaper_reaps_total`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReapResult {
    Done,
    DryRun,
    Refused,
    Failed,
}

impl ReapResult {
    pub const ALL: [ReapResult; 4] = [ReapResult::Done, ReapResult::DryRun, ReapResult::Refused, ReapResult::Failed];

    pub fn name(self) -> &'static str {
        match self {
            ReapResult::Done => "done",
            ReapResult::DryRun => "dry_run",
            ReapResult::Refused => "refused",
            ReapResult::Failed => "failed",
        }
    }
}

/// The log line, the Event, the metric, the status entry and the report's entry are all made from this.
#[derive(Clone, Debug)]
pub struct Decision {
    pub candidate: Candidate,
    /// Absent if the pod was held before its workload was looked up.
    pub workload: Option<Workload>,
    pub dry_run: bool,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Reaped {
        /// How many replacements of reaped pods have been reaped in a row, this pod included.
        replacements: u32,
    },
    WouldReap,
    /// A hold began.
    Held(Hold),
    /// A hold that was reported before. It only gets another Event, for users who cannot ask the agent.
    StillHeld(Hold),
    /// The API server refused to remove the pod.
    Refused,
    /// The request to remove the pod went wrong.
    Failed,
    /// The pod went back to its ReplicaSet, for this reason.
    SwapUndone(Hold),
    /// Its hot period ended without a reap.
    Ended(HotPeriodEnding),
}

/// The kubelet stops a container whose liveness probe fails with SIGTERM, and then with SIGKILL.
fn exit_words(exit: Option<Exit>) -> String {
    match exit {
        None => "its exit code is not known".into(),
        Some(Exit { is_out_of_memory: true, .. }) => "it ran out of memory".into(),
        Some(Exit { code: code @ (137 | 143), .. }) => {
            format!("it was killed (exit code {code}), as when a liveness probe fails")
        }
        Some(Exit { code, .. }) => format!("it ended with exit code {code}"),
    }
}

impl From<&Hold> for IncidentHold {
    fn from(hold: &Hold) -> IncidentHold {
        IncidentHold { reason: hold.reason.name().into(), detail: hold.detail.clone(), advice: hold.advice.into() }
    }
}

impl Decision {
    /// What came of the request to remove the pod, if one was sent.
    pub fn result(&self) -> Option<ReapResult> {
        match self.outcome {
            Outcome::Reaped { .. } => Some(ReapResult::Done),
            Outcome::WouldReap => Some(ReapResult::DryRun),
            Outcome::Refused => Some(ReapResult::Refused),
            Outcome::Failed => Some(ReapResult::Failed),
            Outcome::Held(_) | Outcome::StillHeld(_) | Outcome::SwapUndone(_) | Outcome::Ended(_) => None,
        }
    }

    /// Whether the pod was reaped, for real or in a dry run.
    pub fn is_reap(&self) -> bool {
        matches!(self.outcome, Outcome::Reaped { .. } | Outcome::WouldReap)
    }

    /// The hold that has begun.
    pub fn hold(&self) -> Option<&Hold> {
        if let Outcome::Held(hold) = &self.outcome { Some(hold) } else { None }
    }

    /// Why the pod is held, or why its swap was undone.
    pub fn cause(&self) -> Option<&Hold> {
        match &self.outcome {
            Outcome::Held(hold) | Outcome::StillHeld(hold) | Outcome::SwapUndone(hold) => Some(hold),
            _ => None,
        }
    }

    /// Whether both decisions hold the same pod for the same reason, even under different policies.
    pub fn is_same_hold(&self, other: &Decision) -> bool {
        self.candidate.pod.uid == other.candidate.pod.uid
            && self.dry_run == other.dry_run
            && self.cause().zip(other.cause()).is_some_and(|(ours, theirs)| ours.reason.name() == theirs.reason.name())
    }

    /// Whether it belongs among the incidents of the workload's report.
    pub fn is_incident(&self) -> bool {
        // Where a dry run and an enforced policy hold the same pod, that is one incident.
        let hold = self.hold().filter(|_| !self.candidate.is_also_enforced);
        self.is_reap() || hold.is_some_and(|hold| self.candidate.passes_diagnosis() || self.is_undiagnosed(hold))
    }

    /// Most pods that are spared or ignored are hot on purpose. One with no owner is spared whatever it does.
    fn is_undiagnosed(&self, hold: &Hold) -> bool {
        let is_unowned = hold.reason == Reason::Spared && self.candidate.pod.owner.is_none();
        let lacks_diagnosis = self.candidate.diagnosis_hold().is_some_and(|hold| hold.reason.is_undiagnosed());
        lacks_diagnosis && !self.candidate.is_pending() && (hold.reason.is_undiagnosed() || is_unowned)
    }

    /// The entry for the recoveries of the workload's report.
    pub fn recovery(&self, time: Timestamp) -> Option<Recovery> {
        let (pod, seconds) = (&self.candidate.pod, self.candidate.stuck_for()?);
        (self.outcome == Outcome::Ended(HotPeriodEnding::Recovered)).then(|| Recovery {
            time: whole_second(time),
            pod: pod.name.clone(),
            sign: self.candidate.sign().into(),
            seconds,
        })
    }

    pub fn is_restart(&self) -> bool {
        matches!(self.outcome, Outcome::Ended(HotPeriodEnding::Restarted { .. }))
    }

    /// The entry for the restarts of the workload's report.
    pub fn restart(&self, node: &str, time: Timestamp) -> Option<Restart> {
        let Outcome::Ended(HotPeriodEnding::Restarted { container, exit }) = &self.outcome else { return None };
        Some(Restart {
            time: whole_second(time),
            pod: self.candidate.pod.name.clone(),
            node: node.into(),
            container: container.clone(),
            exit: exit_words(*exit),
            evidence: self.candidate.evidence.clone(),
        })
    }

    /// The count of [`Outcome::Reaped`], if this pod was itself the replacement of a reaped one.
    pub fn replacements_reaped(&self) -> Option<u32> {
        if let Outcome::Reaped { replacements: count @ 1.. } = self.outcome { Some(count) } else { None }
    }

    pub fn log_message(&self) -> &'static str {
        match self.outcome {
            Outcome::Reaped { .. } => "reaped",
            Outcome::WouldReap => "would reap",
            Outcome::Held(_) | Outcome::StillHeld(_) => "held",
            Outcome::Refused | Outcome::Failed => "not reaped",
            Outcome::SwapUndone(_) => "undid the swap",
            Outcome::Ended(HotPeriodEnding::Recovered) => "recovered",
            Outcome::Ended(HotPeriodEnding::Restarted { .. }) => "restarted while hot",
        }
    }

    /// The Event's reason and message. A refusal or a failure has none: the hold that follows it has.
    pub fn event(&self) -> Option<(&'static str, String)> {
        let Candidate { pod, policy, evidence, .. } = &self.candidate;
        let (pod, name, action) = (&pod.name, &policy.id.name, policy.spec.action.name());
        let policy = format!("{} {name}", if self.dry_run { "Dry run: policy" } else { "Policy" });
        let (reason, message) = match &self.outcome {
            Outcome::Refused | Outcome::Failed => return None,
            Outcome::WouldReap => ("WouldReap", format!("{policy} would reap pod {pod} ({action}): it {evidence}.")),
            Outcome::Reaped { .. } => {
                let repeated = |count| format!(" It had itself replaced a reaped pod (number {count} in a row).");
                let repeated = self.replacements_reaped().map(repeated).unwrap_or_default();
                ("Reaped", format!("{policy} reaped pod {pod} ({action}): it {evidence}.{repeated}"))
            }
            Outcome::SwapUndone(cause) => {
                let why = truncate(&cause.detail, 300).trim_end_matches('.');
                return Some(("SwapUndone", format!("{policy} gave pod {pod} back to its ReplicaSet: {why}.")));
            }
            Outcome::Ended(HotPeriodEnding::Restarted { container, exit }) => {
                let location = Some(self.candidate.location()).filter(|it| !it.is_empty());
                let (place, how) = (location.map(|it| format!(" in {it}")).unwrap_or_default(), exit_words(*exit));
                let message =
                    format!("Container {container} of pod {pod} restarted while hot{place}: {how}. It {evidence}.");
                ("RestartedWhileHot", message)
            }
            Outcome::Ended(HotPeriodEnding::Recovered) => {
                let (sign, time) = (self.candidate.sign(), span(self.candidate.stuck_for()?.0 as f64));
                let verdict = self.candidate.verdict().name();
                return Some((
                    "Recovered",
                    format!("{policy} called pod {pod} {verdict} ({sign}), but it calmed down by itself after {time}."),
                ));
            }
            Outcome::Held(hold) | Outcome::StillHeld(hold) => {
                let (reason, advice) = (hold.reason.name(), hold.advice);
                let detail = match hold.reason {
                    // Their detail is the diagnosis, which follows anyway.
                    reason if reason == Reason::Working || reason.is_undiagnosed() => "it is not known to be stuck",
                    _ => truncate(&hold.detail, 300).trim_end_matches('.'),
                };
                ("ReapHeld", format!("{policy} holds pod {pod} ({reason}): {detail}. {advice} It {evidence}."))
            }
        };
        let remedy = evidence.remedy.as_ref().map(|remedy| format!(" {remedy}"));
        let diagnosis = evidence.diagnosis.as_ref().map(|diagnosis| format!(" {diagnosis}"));
        Some((reason, message + &remedy.unwrap_or_default() + &diagnosis.unwrap_or_default()))
    }

    /// The entry for the workload's report.
    pub fn incident(&self, node: &str, time: Timestamp) -> Option<Incident> {
        let Candidate { pod, policy, evidence, .. } = &self.candidate;
        let summary = match (self.hold(), self.dry_run) {
            (Some(hold), true) => format!("dry run: held ({})", hold.reason.name()),
            (Some(hold), false) => format!("held ({})", hold.reason.name()),
            (None, true) => "dry run: would reap".into(),
            (None, false) => "reaped".into(),
        };
        self.is_incident().then(|| Incident {
            time: whole_second(time),
            result: self.result().map_or("held", ReapResult::name).into(),
            dry_run: self.dry_run,
            summary,
            policy: policy.id.name.clone(),
            pod: pod.name.clone(),
            uid: pod.uid.to_string(),
            node: node.into(),
            action: policy.spec.action.name().into(),
            hold: self.hold().map(IncidentHold::from),
            evidence: evidence.clone(),
        })
    }

    /// The entry for the policy's `status.recentReaps`.
    pub fn status_entry(&self, node: &str, time: Timestamp) -> Option<Reap> {
        let Candidate { pod, policy, evidence, .. } = &self.candidate;
        Some(Reap {
            result: self.result().filter(|_| self.is_reap())?.name().into(),
            time: whole_second(time),
            pod_namespace: policy.id.is_cluster().then(|| pod.namespace.clone()),
            pod: pod.name.clone(),
            uid: pod.uid.to_string(),
            node: node.into(),
            workload: self.workload.as_ref().map(Workload::title).unwrap_or_default(),
            action: policy.spec.action.name().into(),
            evidence: evidence.clone(),
        })
    }
}
