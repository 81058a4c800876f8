//! A replay's report for a terminal.

use super::report::Report;
use crate::api::status::whole_second;
use crate::cli::output::{self, Table, Tone};
use crate::replay::findings::Finding;
use crate::replay::suggestion::{Suggestion, comment};
use crate::replay::workloads::WorkloadSummary;
use crate::text::{count, printable, span};

pub fn render(report: &Report) -> String {
    let mut text = summary(report);
    if !report.workloads.is_empty() {
        text.extend(["\nBy workload:\n", &workloads(&report.workloads).render()]);
    }
    if let Some((headings, rows)) = report.grid.split_first() {
        let mut table = Table::new(headings.iter().map(|heading| match heading.split_once(' ') {
            Some((word, duration)) => format!("{} {duration}", word.to_uppercase()),
            None => heading.to_uppercase(),
        }));
        rows.iter().for_each(|row| table.row(Tone::Plain, row.clone()));
        text.extend(["\nReaps under other settings:\n", &table.render()]);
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
        table.row(Tone::Plain, names.into_iter().chain(counts).chain([each.longest()]));
    }
    table
}

/// A YAML document. What is said about it is in comments, so that it can be copied whole.
fn suggested_policy(suggestion: &Suggestion) -> String {
    let heading = format!("Suggested for {}: {}.", suggestion.policy, suggestion.advice(span));
    let comments: String = [heading].iter().chain(&suggestion.reasons(span)).map(|line| comment(line)).collect();
    format!("\n---\n{comments}{}", suggestion.yaml)
}

fn summary(Report { findings, pods_selected, pods_evaluated, .. }: &Report) -> String {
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
    let mut all: Vec<&Finding> = findings.holds.iter().chain(&findings.reaps).collect();
    all.sort_by_key(|finding| finding.time);
    let mut table = Table::new(["TIME", "NAMESPACE", "POD", "POLICY", "VERDICT", "WHY"]);
    for finding in &all {
        let (tone, verdict) =
            finding.reason.map_or((Tone::Alarm, "reap".into()), |reason| (Tone::Warning, format!("hold: {reason}")));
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
        // A replay with no readings of threads or traffic would only repeat that for every pod.
        let diagnosis =
            finding.evidence.diagnosis.iter().filter(|diagnosis| diagnosis.hot_sent_bytes_per_second.is_some());
        for lines in diagnosis.map(output::diagnosis) {
            let heading = format!("Pod {}/{} at {}", finding.namespace, finding.pod, whole_second(finding.time));
            text.extend([heading].iter().chain(&lines).map(|line| format!("\n{}", printable(line))));
            text.push('\n');
        }
    }
    text
}
