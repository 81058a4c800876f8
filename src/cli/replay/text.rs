//! A replay's report for a terminal.

use std::collections::HashSet;

use super::report::ReplayReport;
use super::sweep::Cell;
use crate::api::status::whole_second;
use crate::cli::output::{self, Table, Tone};
use crate::replay::episodes::Episode;
use crate::replay::findings::ReplayFinding;
use crate::replay::suggestion::{Suggestion, comment};
use crate::replay::workloads::WorkloadSummary;
use crate::text::{count, printable, span};

pub fn render(report: &ReplayReport) -> String {
    let mut text = summary(report);
    if !report.workloads.is_empty() {
        text.extend(["\nBy workload:\n", &workloads(&report.workloads).render()]);
    }
    if !report.sweep.is_empty() {
        text.extend(["\nReaps under other settings:\n", &sweep(&report.sweep, report.sweep_columns).render()]);
    }
    text.push('\n');
    text.extend(report.notes.iter().map(|note| format!("Note: {}.\n", printable(note))));
    text.extend(report.suggestions.iter().map(suggested_policy));
    text
}

fn workloads(workloads: &[WorkloadSummary]) -> Table {
    let mut table =
        Table::new(["NAMESPACE", "WORKLOAD", "REAPS", "HOLDS", "EPISODES", "ENDED-BY-THEMSELVES", "LONGEST"]);
    for each in workloads {
        let names = [each.name.namespace.clone(), each.name.workload.clone()];
        let counts = [each.reaps, each.holds, each.episodes, each.ended_by_themselves].map(|number| number.to_string());
        table.row(Tone::Plain, names.into_iter().chain(counts).chain([span(each.longest_seconds as f64)]));
    }
    table
}

fn sweep(cells: &[Cell], columns: usize) -> Table {
    let durations = cells.iter().take(columns).map(|cell| format!("FOR {}", span(cell.for_seconds as f64)));
    let mut table = Table::new(["THRESHOLD".into()].into_iter().chain(durations));
    for row in cells.chunks(columns) {
        let counts = row.iter().map(|cell| match cell.undiagnosed {
            _ if cell.longer_than_history => "history too short".into(),
            0 => cell.reaps.to_string(),
            undiagnosed => format!("{} (+{undiagnosed} undiagnosed)", cell.reaps),
        });
        table.row(Tone::Plain, [format!("{}%", row[0].threshold_percent)].into_iter().chain(counts));
    }
    table
}

/// A YAML document. What is said about it is in comments, so that it can be copied whole.
fn suggested_policy(suggestion: &Suggestion) -> String {
    let heading = format!("Suggested for {}: {}.", suggestion.policy, suggestion.advice());
    let comments: String = [heading].iter().chain(&suggestion.reasons()).map(|line| comment(line)).collect();
    format!("\n---\n{comments}{}", suggestion.yaml)
}

fn summary(ReplayReport { findings, episodes, pods_selected, pods_evaluated, .. }: &ReplayReport) -> String {
    let pods = format!("{} selected and {pods_evaluated} evaluated", count(*pods_selected, "pod"));
    let Some((from, to)) = findings.from.zip(findings.to) else {
        return format!("There are no samples to replay, with {pods}.\n");
    };
    let mut text = format!(
        "Over {} from {}, with {pods}: {} and {}.\n",
        span(to.duration_since(from).as_secs_f64()),
        whole_second(from),
        count(findings.reaps.len(), "reap"),
        count(findings.holds.len(), "hold"),
    );
    let mut all: Vec<&ReplayFinding> = findings.holds.iter().chain(&findings.reaps).collect();
    let listed = HashSet::<_>::from_iter(all.iter().map(|finding| (&finding.uid, finding.time)));
    let is_listed = |finding: &ReplayFinding| listed.contains(&(&finding.uid, finding.time));
    let unlisted = episodes.iter().filter(|episode| !episode.is_listed).filter_map(Episode::main_finding);
    all.extend(unlisted.filter(|hold| !is_listed(hold)));
    all.sort_by_key(|finding| finding.time);
    let mut table = Table::new(["TIME", "NAMESPACE", "POD", "POLICY", "VERDICT", "WHY"]);
    for finding in &all {
        let (tone, verdict) = match finding.shown_reason() {
            None => (Tone::Alarm, "reap".into()),
            Some(reason) if is_listed(finding) => (Tone::Warning, format!("hold: {reason}")),
            Some(reason) => (Tone::Warning, format!("another hold: {reason}")),
        };
        let why = finding.detail.clone().unwrap_or_else(|| finding.evidence.to_string());
        let why = finding.evidence.remedy.iter().fold(why, |why, remedy| format!("{why}. {remedy}"));
        table.row(
            tone,
            [
                whole_second(finding.time).to_string(),
                finding.namespace.clone(),
                finding.pod.clone(),
                finding.policy.clone(),
                verdict,
                why,
            ],
        );
    }
    if !all.is_empty() {
        text.extend(["\n", &table.render()]);
    }
    for finding in &all {
        if let Some(mut lines) = finding.diagnosis().map(output::diagnosis) {
            lines.extend(finding.advice.map(|advice| format!("  What to do: {advice}")));
            let heading = format!("Pod {}/{} at {}", finding.namespace, finding.pod, whole_second(finding.time));
            text.extend([heading].iter().chain(&lines).map(|line| format!("\n{}", printable(line))));
            text.push('\n');
        }
    }
    text
}
