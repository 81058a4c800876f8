//! `replay -o html`: what goes on the page, and in which words.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use askama::Template;

use super::card::Card;
use super::template::{HtmlPage, HtmlTable, MAX_WORKLOADS};
use super::words::{duration, policy_title, sentence, text, time, title, verbatim_sentence};
use crate::api::diagnosis::Verdict;
use crate::cli::replay::report::ReplayReport;
use crate::cli::replay::sweep::Cell;
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::model::units::seconds;
use crate::replay::findings::{Findings, ReplayFinding};
use crate::text::{count, first_few};

/// With the limits of the template, these keep the page under 5 MB.
const CHART_BYTES: usize = 3_000_000;
const YAML_BYTES: usize = 300_000;
/// So many fit a phone, and a sheet of paper.
const DURATIONS_IN_A_TABLE: usize = 4;

pub fn render(report: &ReplayReport, policies: &[Arc<Policy>]) -> Result<String> {
    let ReplayReport { findings, episodes, workloads, .. } = report;
    let ended = episodes.iter().filter(|each| each.is_needless_reap()).map(|each| &each.pod.uid);
    let needless = BTreeSet::from_iter(ended.chain(findings.working_reaps().map(|reap| &reap.uid))).len();
    let most_reaps = workloads.first().map_or(0, |first| first.reaps).max(1);
    let reaped_in = Vec::from_iter(workloads.iter().filter(|each| each.reaps > 0).map(|each| title(&each.name)));
    let pods = |findings: &[ReplayFinding]| BTreeSet::from_iter(findings.iter().map(|finding| finding.uid.clone()));
    let yaml = Vec::from_iter(report.suggestions.iter().map(|each| each.yaml.as_str())).join("---\n");
    let misses_many = report.pods_evaluated * 10 < report.pods_selected * 9;
    let cards = cards(report)?;
    let first_cards = BTreeMap::from_iter(cards.iter().rev().map(|card| (&card.finding.counted_under, card.number)));
    let (warnings, notes) = notes(report, misses_many);
    let page = HtmlPage {
        headline: headline(report, reaped_in.len(), misses_many),
        misses_many,
        warnings,
        notes,
        reaped_in: first_few(&reaped_in),
        verdicts: verdicts(&findings.reaps),
        scope: scope(findings, policies),
        needless,
        held: pods(&findings.holds).difference(&pods(&findings.reaps)).count(),
        most_reaps,
        yaml: Some(yaml).filter(|yaml| yaml.len() <= YAML_BYTES),
        rows: workloads.iter().take(MAX_WORKLOADS).map(|row| (row, first_cards.get(&row.name).copied())).collect(),
        cards,
        sweep: sweep_tables(&report.sweep, report.sweep_columns),
        has_ranges: report.sweep.iter().any(|cell| cell.undiagnosed > 0),
        report,
    };
    Ok(page.render()?)
}

/// Those for the top of the page, and the others.
fn notes(report: &ReplayReport, misses_many: bool) -> (Vec<String>, Vec<String>) {
    let first = report.warnings.len() + if misses_many { report.not_evaluated.len() } else { 0 };
    let (mut top, mut others) = (Vec::new(), Vec::new());
    for (index, note) in report.notes.iter().enumerate() {
        let list = if index < first || report.verdict_notes.contains(note) { &mut top } else { &mut others };
        list.push(if report.obstacles.contains(note) { verbatim_sentence(note) } else { sentence(note) });
    }
    (top, others)
}

/// As in `3 stuck, 2 working`. Empty if the history gave no verdict.
fn verdicts(reaps: &[ReplayFinding]) -> String {
    if reaps.iter().all(|reap| reap.verdict() == Verdict::Unknown) {
        return String::new();
    }
    let share = |verdict: Verdict| {
        let pods = reaps.iter().filter(|reap| reap.verdict() == verdict).count();
        (pods > 0).then(|| format!("{pods} {}", verdict.name()))
    };
    let all = [Verdict::Stuck, Verdict::Suspect, Verdict::Working, Verdict::Unknown];
    Vec::from_iter(all.into_iter().filter_map(share)).join(", ")
}

fn headline(report: &ReplayReport, workloads: usize, misses_many: bool) -> String {
    let ReplayReport { pods_selected: selected, pods_evaluated: evaluated, pods_undiagnosed: undiagnosed, .. } =
        *report;
    let only = format!("{evaluated} of {selected} pods could be evaluated");
    let found = match (report.findings.reaps.len(), undiagnosed) {
        (reaps @ 1.., _) => {
            format!("{} in {} would have been reaped", count(reaps, "pod"), count(workloads, "workload"))
        }
        (0, 1..) => format!("Up to {} would have been reaped, if found stuck", count(undiagnosed, "pod")),
        _ if report.pods_suspect > 0 => {
            format!("No reaps, but {} would have been held", count(report.pods_suspect, "suspect"))
        }
        _ if selected == 0 => return "No pod was selected".into(),
        _ if evaluated == 0 => return "No pod could be evaluated".into(),
        _ if misses_many => return format!("Only {only}, with no reaps"),
        _ if evaluated < selected => format!("{only}, with no reaps"),
        _ if !report.obstacles.is_empty() => "No reaps, but a setting may prevent all reaps".into(),
        _ if !report.warnings.is_empty() => "No reaps were found, but some may be missing".into(),
        _ => "No pod would have been reaped".into(),
    };
    if misses_many { format!("{found}, but only {only}") } else { found }
}

/// `cells` go row by row.
fn sweep_tables(cells: &[Cell], columns: usize) -> Vec<HtmlTable> {
    let reaps = |cell: &Cell| match cell.undiagnosed {
        _ if cell.longer_than_history => "history too short".into(),
        0 => cell.reaps.to_string(),
        undiagnosed => format!("{} to {}", cell.reaps, cell.reaps + undiagnosed),
    };
    let table = |first: usize| {
        let shown = first..columns.min(first + DURATIONS_IN_A_TABLE);
        let durations = cells[shown.clone()].iter().map(|cell| format!("For {}", duration(cell.for_seconds as f64)));
        let row = |row: &[Cell]| {
            [format!("{}%", row[0].threshold_percent)].into_iter().chain(row[shown.clone()].iter().map(reaps)).collect()
        };
        HtmlTable {
            headings: ["Threshold".into()].into_iter().chain(durations).collect(),
            rows: cells.chunks(columns).map(row).collect(),
        }
    };
    (0..columns).step_by(DURATIONS_IN_A_TABLE).map(table).collect()
}

fn scope(findings: &Findings, policies: &[Arc<Policy>]) -> String {
    let rule = |policy: &Policy| {
        let cpu = policy.threshold_cpu.map(|cpu| format!(" or {cpu}")).unwrap_or_default();
        let stuck = if policy.spec.is_only_if_stuck() { ", only if stuck" } else { "" };
        let window = duration(seconds(policy.timing(&Pod::default()).window));
        format!(
            "{} ({}%{cpu} for {window}{stuck})",
            policy_title(&policy.id.to_string()),
            policy.spec.threshold_percent.0
        )
    };
    let rules = first_few(&Vec::from_iter(policies.iter().map(|policy| rule(policy))));
    let policies = if policies.len() == 1 { "policy" } else { "policies" };
    let period = match findings.from.zip(findings.to) {
        Some((from, to)) => {
            format!("{} of history from {}", duration(to.duration_since(from).as_secs_f64()), time(&from))
        }
        None => "a history with no samples".into(),
    };
    format!("A rehearsal of the {policies} {} on {period}. No real pod was touched.", text(&rules))
}

/// Reaps get their charts first, then held pods that looked stuck, then the other holds. Within each of those, a workload
/// gets one before any gets its second.
fn cards(report: &ReplayReport) -> Result<Vec<Card<'_>>> {
    let rows = BTreeMap::from_iter(report.workloads.iter().enumerate().map(|(row, each)| (&each.name, row)));
    let class = |finding: &ReplayFinding| match (finding.reason, finding.verdict()) {
        (None, _) => 0,
        (_, Verdict::Stuck | Verdict::Suspect) => 1,
        _ => 2,
    };
    let place = |finding: &ReplayFinding| (class(finding), rows.get(&finding.counted_under).copied());
    let mut all = Vec::from_iter(report.episodes.iter().filter_map(|episode| Some((episode, episode.main_finding()?))));
    all.sort_by_key(|(episode, finding)| (place(finding), Reverse(episode.length), finding.time, &finding.uid));
    let groups = all.chunk_by(|(_, a), (_, b)| place(a) == place(b));
    let mut ranked = Vec::from_iter(groups.flat_map(|group| group.iter().enumerate()).enumerate());
    ranked.sort_by_key(|(_, (rank, (_, finding)))| (class(finding), *rank));
    let (mut cards, mut bytes) = (Vec::new(), 0);
    for (number, (_, (episode, finding))) in ranked {
        let card = Card::new(number, episode, finding)?;
        bytes += card.render()?.len();
        if bytes > CHART_BYTES {
            break;
        }
        cards.push(card);
    }
    cards.sort_by_key(|card| card.number);
    Ok(cards)
}
