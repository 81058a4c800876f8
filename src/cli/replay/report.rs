//! A replay while it runs, and the report that text, JSON and the page are all made from.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::sweep::{Cell, Sweep};
use crate::model::policy::Policy;
use crate::replay::coverage::{Coverage, NotEvaluated, policies_phrase};
use crate::replay::episodes::Episode;
use crate::replay::findings::Findings;
use crate::replay::policy_warnings::{self, obstacles, other_warnings};
use crate::replay::rehearsal::{Details, Rehearsal};
use crate::replay::suggestion::{Bounds, Draft, Promise, Suggestion};
use crate::replay::workloads::{WorkloadSummary, summarize};
use crate::replay::{HistoryEvent, StreamId};
use crate::text::{count, first_few};

/// What no history shows.
const ASSUMPTIONS: [&str; 2] = [
    "disruption budgets are not applied, so one could refuse a reap that is shown here",
    "history cannot show how a replacement would have behaved: each pod is reaped at most once, and its replacement is taken to be Ready and calm",
];

pub struct Replay {
    pub given: Rehearsal,
    pub sweep: Sweep,
    /// Why the history was not read whole.
    pub flaw: Option<String>,
    /// Why pods may be missing that a selector matches.
    pub untested_selectors: Vec<String>,
    /// Which evaluated pods had no known limit for a time.
    pub missing_limits: Option<String>,
    /// What the user should know about the history.
    pub notes: Vec<String>,
    /// The shortest `forSeconds` that the history is fine enough for.
    pub shortest_window: Duration,
}

impl Replay {
    pub fn new(given: Rehearsal, sweep: Sweep) -> Replay {
        Replay {
            given,
            sweep,
            flaw: None,
            untested_selectors: Vec::new(),
            missing_limits: None,
            notes: Vec::new(),
            shortest_window: Duration::ZERO,
        }
    }

    pub fn play(&mut self, stream: StreamId, at: Timestamp, entry: &HistoryEvent) {
        self.given.play(stream, at, entry);
        self.sweep.rehearsals.iter_mut().for_each(|(_, rehearsal)| rehearsal.play(stream, at, entry));
    }
}

/// `-o json` prints it as it is.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplayReport {
    #[serde(flatten)]
    pub findings: Findings,
    pub workloads: Vec<WorkloadSummary>,
    pub pods_selected: usize,
    pub pods_evaluated: usize,
    pub pods_undiagnosed: usize,
    pub pods_suspect: usize,
    pub not_evaluated: Vec<NotEvaluated>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    /// Row by row, with a row for each threshold.
    pub sweep: Vec<Cell>,
    /// One for each policy that selected a pod, those that change something first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<Suggestion>,
    /// Whether the history was read whole.
    complete: bool,
    pub notes: Vec<String>,
    /// Why reaps may be missing. The notes begin with these, and go on with one for each of `not_evaluated`.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// Those of them that say why a policy may never reap.
    #[serde(skip)]
    pub obstacles: Vec<String>,
    /// The first of the warnings that is about a selector.
    #[serde(skip)]
    pub untested_selector: Option<String>,
    /// The notes on pods that were reaped while working, or held as suspects.
    #[serde(skip)]
    pub verdict_notes: Vec<String>,
    /// Those with a reap or a hold.
    #[serde(skip)]
    pub episodes: Vec<Episode>,
    #[serde(skip)]
    pub sweep_columns: usize,
}

impl ReplayReport {
    /// The drafts become its `suggestions` once they have been replayed.
    pub fn new(replay: Replay, policies: &[Arc<Policy>], suggests: bool) -> Result<(ReplayReport, Vec<Draft>)> {
        let Replay { given, sweep, flaw, untested_selectors, missing_limits, notes, shortest_window } = replay;
        let (findings, Details { coverage, episodes, .. }) = given.finish();
        let (complete, untested_selector) = (flaw.is_none(), untested_selectors.first().cloned());
        let warnings = [flaw, coverage.undecided_warning(), coverage.refused_warning(), undiagnosed_note(&findings)];
        let obstacles = policy_warnings::notes(policies, obstacles);
        let warnings = warnings.into_iter().flatten().chain(untested_selectors).chain(missing_limits);
        let warnings = Vec::from_iter(obstacles.iter().cloned().chain(warnings));
        let not_evaluated = coverage.not_evaluated();
        let verdict_notes = Vec::from_iter([working_note(&findings), suspects_note(&findings)].into_iter().flatten());
        let notes = (warnings.iter().cloned())
            .chain(not_evaluated.iter().map(NotEvaluated::sentence))
            .chain(verdict_notes.iter().cloned())
            .chain(unused_policies_note(policies, &coverage))
            .chain(policy_warnings::notes(policies, other_warnings))
            .chain(notes)
            .chain(ASSUMPTIONS.map(String::from))
            .collect();
        let history = findings.seconds().unwrap_or(0);
        let bounds = Bounds { shortest: shortest_window.as_secs() as i64, longest: sweep.longest(), history };
        let tested =
            policies.iter().filter(|policy| suggests && coverage.evaluated() > 0 && coverage.is_used(&policy.id));
        let drafts = Draft::all(&Vec::from_iter(tested), &episodes, bounds)?;
        let report = ReplayReport {
            workloads: summarize(&findings, &episodes),
            pods_selected: coverage.selected(),
            pods_evaluated: coverage.evaluated(),
            pods_undiagnosed: findings.undiagnosed.len(),
            pods_suspect: findings.suspects().len(),
            not_evaluated,
            sweep: sweep.cells(),
            suggestions: Vec::new(),
            untested_selector,
            verdict_notes,
            complete,
            notes,
            warnings,
            obstacles,
            episodes: episodes.with_findings,
            sweep_columns: sweep.columns,
            findings,
        };
        Ok((report, drafts))
    }

    /// For one that showed only when the history was read again.
    pub fn add_flaw(&mut self, flaw: String) {
        if std::mem::take(&mut self.complete) {
            self.warnings.insert(0, flaw.clone());
            self.notes.insert(0, flaw);
        }
    }

    /// What the drafts promise, if they are all as given, so that this report already shows it.
    pub fn promises(&self, drafts: &[Draft]) -> Option<Vec<Promise>> {
        let promise = |draft: &Draft| Promise::new(&draft.policy.id, &self.findings, &self.episodes);
        drafts.iter().map(|draft| draft.is_as_given().then(|| promise(draft))).collect()
    }
}

fn undiagnosed_note(findings: &Findings) -> Option<String> {
    let holds = Some(&findings.undiagnosed).filter(|holds| !holds.is_empty())?;
    let pods = Vec::from_iter(holds.iter().map(|hold| format!("{}/{}", hold.namespace, hold.pod)));
    Some(format!(
        "{} ({}) stayed hot and could not be diagnosed from this history; any that an agent finds stuck would be reaped too",
        count(pods.len(), "pod"),
        first_few(&pods)
    ))
}

fn working_note(findings: &Findings) -> Option<String> {
    let pods = Vec::from_iter(findings.working_reaps().map(|reap| format!("{}/{}", reap.namespace, reap.pod)));
    (!pods.is_empty()).then(|| {
        format!(
            "{} ({}) would have been reaped while diagnosed as working; set onlyIfStuck: true to hold such pods",
            count(pods.len(), "pod"),
            first_few(&pods)
        )
    })
}

fn suspects_note(findings: &Findings) -> Option<String> {
    let holds = Some(findings.suspects()).filter(|holds| !holds.is_empty())?;
    let pods = Vec::from_iter(holds.iter().map(|hold| format!("{}/{}", hold.namespace, hold.pod)));
    Some(format!(
        "{} ({}) looked stuck and would have been held, as honest work can look the same; suspectForSeconds reaps a suspect that no other guard holds",
        count(pods.len(), "pod"),
        first_few(&pods)
    ))
}

fn unused_policies_note(policies: &[Arc<Policy>], coverage: &Coverage) -> Option<String> {
    let unused = Vec::from_iter(policies.iter().filter(|policy| !coverage.is_used(&policy.id)));
    let cause = unused.first()?.missing_selector();
    let cause = cause.filter(|_| unused.iter().all(|policy| policy.missing_selector() == cause));
    let names = policies_phrase(unused.iter().map(|policy| &policy.id));
    Some(format!("no pod was selected by {names}; {}", cause.unwrap_or("check the namespace and the selector")))
}
