//! Replays the suggested policies, all at once, so that each pod counts once.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::draft::Draft;
use crate::api::spec::MAX_FOR_SECONDS;
use crate::model::hold::Reason;
use crate::model::pod::{Annotation, Pod, Uid};
use crate::model::policy::{Policy, PolicyId};
use crate::replay::episodes::{Episode, Episodes};
use crate::replay::findings::{Findings, ReplayFinding, WorkloadName};
use crate::replay::rehearsal::Rehearsal;
use crate::replay::{HistoryEvent, StreamId};

/// What one policy did in a replay.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Promise {
    /// Its reaps, and how many of those pods calmed down by themselves later.
    pub caught: usize,
    pub needless: usize,
    /// How many of its reaps were diagnosed as working.
    pub working: usize,
    /// The pods that it would reap too if they were found stuck.
    pub undiagnosed: usize,
    /// The pods that it never reaps: those that met its hourly budget, the other suspects, and all others with a hold.
    pub held_by_hourly_budget: usize,
    pub held_as_suspects: usize,
    pub held_otherwise: usize,
    /// Its reaps once every exception has its annotation, if there are any exceptions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caught_with_exceptions: Option<usize>,
}

impl Promise {
    /// `episodes` are those with `findings`.
    pub fn new(policy: &PolicyId, findings: &Findings, episodes: &[Episode]) -> Promise {
        let mut counted = HashSet::<Uid>::from_iter(findings.undiagnosed.iter().map(|hold| hold.uid.clone()));
        let mut held = |is_wanted: &dyn Fn(&ReplayFinding) -> bool| {
            let holds = findings.first_holds(|hold| is_under(policy, hold) && is_wanted(hold));
            holds.into_iter().filter(|hold| counted.insert(hold.uid.clone())).count()
        };
        Promise {
            held_by_hourly_budget: held(&|hold| hold.reason == Some(Reason::HourlyBudget.name())),
            held_as_suspects: held(&findings.suspect_filter()),
            held_otherwise: held(&|_| true),
            caught: count_under(policy, &findings.reaps),
            needless: episodes.iter().filter(|each| each.policy.id == *policy && each.is_needless_reap()).count(),
            working: count_under(policy, findings.working_reaps()),
            undiagnosed: count_under(policy, &findings.undiagnosed),
            caught_with_exceptions: None,
        }
    }
}

fn count_under<'a>(policy: &PolicyId, findings: impl IntoIterator<Item = &'a ReplayFinding>) -> usize {
    findings.into_iter().filter(|finding| is_under(policy, finding)).count()
}

fn is_under(policy: &PolicyId, finding: &ReplayFinding) -> bool {
    finding.policy == policy.name && policy.may_cover(&finding.namespace)
}

pub struct Trial {
    policies: Vec<PolicyId>,
    plain: Rehearsal,
    /// In this one, the pods of the `exceptions` have their annotations.
    annotated: Option<Rehearsal>,
    /// Each workload's `forSeconds`.
    exceptions: BTreeMap<WorkloadName, i64>,
}

impl Trial {
    /// `policies` are those of the `drafts`, in the form in which this history needs them.
    pub fn new(drafts: &[Draft], policies: &[Arc<Policy>], last_moments: Option<Timestamp>) -> Trial {
        let mut exceptions = BTreeMap::new();
        for exception in drafts.iter().flat_map(|draft| &draft.choice.exceptions) {
            let longest = exceptions.entry(exception.name.clone()).or_default();
            *longest = exception.for_seconds.max(*longest);
        }
        let rehearsal = || Rehearsal::with_details(policies, Episodes::new(false, last_moments));
        Trial {
            policies: policies.iter().map(|policy| policy.id.clone()).collect(),
            plain: rehearsal(),
            annotated: (!exceptions.is_empty()).then(rehearsal),
            exceptions,
        }
    }

    pub fn play(&mut self, stream: StreamId, at: Timestamp, event: &HistoryEvent) {
        self.plain.play(stream, at, event);
        let Some(annotated) = &mut self.annotated else { return };
        match event {
            HistoryEvent::Pod(pod, namespace, then)
                if let Some(seconds) = self.exceptions.get(&WorkloadName::of(pod)) =>
            {
                let pod = match *seconds {
                    ..=MAX_FOR_SECONDS => Pod { for_seconds: Annotation::Set(*seconds as u32), ..Pod::clone(pod) },
                    _ => Pod { ignore: Annotation::Set(true), ..Pod::clone(pod) },
                };
                annotated.play(stream, at, &HistoryEvent::Pod(Arc::new(pod), namespace.clone(), *then));
            }
            _ => annotated.play(stream, at, event),
        }
    }

    /// One for each draft.
    pub fn finish(self) -> Vec<Promise> {
        let (findings, details) = self.plain.finish();
        let annotated = self.annotated.map(|rehearsal| rehearsal.finish().0);
        let promise = |policy: &PolicyId| Promise {
            caught_with_exceptions: annotated.as_ref().map(|findings| count_under(policy, &findings.reaps)),
            ..Promise::new(policy, &findings, &details.episodes.with_findings)
        };
        self.policies.iter().map(promise).collect()
    }
}
