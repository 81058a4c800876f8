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
use crate::replay::rehearsal::{Details, Rehearsal};
use crate::replay::suggestion::{Bounds, Suggestion};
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
pub struct Report {
    #[serde(flatten)]
    pub findings: Findings,
    pub workloads: Vec<WorkloadSummary>,
    pub pods_selected: usize,
    pub pods_evaluated: usize,
    pods_undiagnosed: usize,
    pub not_evaluated: Vec<NotEvaluated>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sweep: Vec<Cell>,
    /// One for each policy that selected a pod, those that change something first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<Suggestion>,
    /// Whether the history was read whole.
    complete: bool,
    pub notes: Vec<String>,
    /// Why reaps may be missing. The notes begin with these.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// Those with a reap or a hold.
    #[serde(skip)]
    pub episodes: Vec<Episode>,
    #[serde(skip)]
    pub grid: Vec<Vec<String>>,
}

impl Report {
    pub fn new(replay: Replay, policies: &[Arc<Policy>], suggests: bool) -> Result<Report> {
        let Replay { given, sweep, flaw, untested_selectors, notes, shortest_window } = replay;
        let (findings, Details { coverage, episodes, .. }) = given.finish();
        let complete = flaw.is_none();
        let warnings = [flaw, coverage.undecided_warning(), coverage.refused_warning(), undiagnosed_note(&findings)];
        let warnings = Vec::from_iter(warnings.into_iter().flatten().chain(untested_selectors));
        let not_evaluated = coverage.not_evaluated();
        let notes = (warnings.iter().cloned())
            .chain(not_evaluated.iter().map(NotEvaluated::sentence))
            .chain(unused_policies_note(policies, &coverage))
            .chain(notes)
            .chain(ASSUMPTIONS.map(String::from))
            .collect();
        let bounds = Bounds { shortest: shortest_window.as_secs() as i64, longest: sweep.longest() };
        let tested = policies.iter().filter(|policy| suggests && coverage.is_used(&policy.id));
        let mut suggestions = match coverage.evaluated() {
            0 => Vec::new(),
            _ => tested.map(|policy| Suggestion::new(policy, &episodes, bounds)).collect::<Result<_>>()?,
        };
        suggestions.sort_by_key(|each| each.for_seconds == each.given_for_seconds && each.exceptions.is_empty());
        Ok(Report {
            workloads: summarize(&findings, &episodes),
            pods_selected: coverage.selected(),
            pods_evaluated: coverage.evaluated(),
            pods_undiagnosed: findings.undiagnosed().len(),
            not_evaluated,
            sweep: sweep.cells(),
            suggestions,
            complete,
            notes,
            warnings,
            episodes: episodes.with_findings,
            grid: sweep.grid(),
            findings,
        })
    }
}

fn undiagnosed_note(findings: &Findings) -> Option<String> {
    let pods = Some(findings.undiagnosed()).filter(|pods| !pods.is_empty())?;
    Some(format!(
        "{} ({}) stayed hot and could not be diagnosed from this history; any that an agent finds stuck would be reaped too",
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
