//! `replay -o html`: what goes on the page, and in which words.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use askama::Template;
use jiff::Timestamp;

use super::chart;
use super::template::{Advice, Card, Page, Row, Shown};
use crate::cli::replay::report::Report;
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::model::units::seconds;
use crate::replay::episodes::{Episode, EpisodeEnd};
use crate::replay::findings::{Finding, Findings, WorkloadName};
use crate::replay::suggestion::Suggestion;
use crate::replay::workloads::WorkloadSummary;
use crate::text::{count, first_few, printable, span, truncate};

// These keep the page under 5 MB.
const CHART_BYTES: usize = 3_000_000;
const MAX_WORKLOADS: usize = 500;
const MAX_SUGGESTIONS: usize = 10;
const MAX_EXCEPTIONS: usize = 100;
const MAX_TEXT_BYTES: usize = 700;

pub fn render(report: &Report, policies: &[Arc<Policy>]) -> Result<String> {
    let Report { findings, episodes, workloads, suggestions, .. } = report;
    let needless = episodes.iter().filter(|each| each.reap().is_some() && each.ending == EpisodeEnd::ByItself).count();
    let most_reaps = workloads.first().map_or(0, |first| first.reaps).max(1);
    let reaped_in = Vec::from_iter(workloads.iter().filter(|each| each.reaps > 0).map(|each| title(&each.name)));
    let pods = |findings: &[Finding]| BTreeSet::from_iter(findings.iter().map(|finding| finding.uid.clone()));
    let page = Page {
        headline: headline(report, reaped_in.len()),
        reaped_in: first_few(&reaped_in),
        scope: scope(findings, policies),
        warnings: report.warnings.iter().map(|warning| sentence(warning)).collect(),
        reaps: findings.reaps.len(),
        needless,
        held: pods(&findings.holds).difference(&pods(&findings.reaps)).count(),
        evaluated: report.pods_evaluated,
        selected: report.pods_selected,
        advice: Shown::first(suggestions, MAX_SUGGESTIONS, advice),
        workloads: Shown::first(workloads, MAX_WORKLOADS, |workload| row(workload, most_reaps)),
        grid: report.grid.clone(),
        cards: cards(episodes)?,
        notes: report.notes.iter().skip(report.warnings.len()).map(|note| sentence(note)).collect(),
    };
    Ok(page.render()?)
}

/// The template escapes markup. This spells out what would reorder or hide the text around it.
fn text(outside: &str) -> String {
    let more = if outside.len() > MAX_TEXT_BYTES { "…" } else { "" };
    printable(truncate(outside, MAX_TEXT_BYTES)) + more
}

/// A first word that may be a field's name, such as `forSeconds`, keeps its spelling.
fn sentence(phrase: &str) -> String {
    let mut sentence = text(phrase.trim_end_matches('.')) + ".";
    if sentence.split(' ').next().is_some_and(|word| word.bytes().all(|byte| byte.is_ascii_lowercase())) {
        sentence.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    }
    sentence
}

fn time(at: Timestamp) -> String {
    at.strftime("%-d %b %Y, %H:%M:%S UTC").to_string()
}

fn headline(report: &Report, workloads: usize) -> String {
    match (report.pods_selected, report.pods_evaluated, report.findings.reaps.len()) {
        (_, _, reaps @ 1..) => {
            format!("{} in {} would have been reaped", count(reaps, "pod"), count(workloads, "workload"))
        }
        (0, ..) => "No pod was selected".into(),
        (_, 0, _) => "No pod could be evaluated".into(),
        _ => "No pod would have been reaped".into(),
    }
}

fn scope(findings: &Findings, policies: &[Arc<Policy>]) -> String {
    let rule = |policy: &Policy| {
        let cpu = policy.threshold_cpu.map(|cpu| format!(" or {cpu}")).unwrap_or_default();
        let stuck = if policy.spec.only_if_stuck == Some(true) { ", only if stuck" } else { "" };
        let window = span(seconds(policy.timing(&Pod::default()).window));
        format!("{} ({}%{cpu} for {window}{stuck})", policy.id, policy.spec.threshold_percent.0)
    };
    let rules = first_few(&Vec::from_iter(policies.iter().map(|policy| rule(policy))));
    let policies = if policies.len() == 1 { "policy" } else { "policies" };
    let period = match findings.from.zip(findings.to) {
        Some((from, to)) => format!("{} of history from {}", span(to.duration_since(from).as_secs_f64()), time(from)),
        None => "a history with no samples".into(),
    };
    format!("A rehearsal of the {policies} {} on {period}. No real pod was touched.", text(&rules))
}

fn advice(suggestion: &Suggestion) -> Advice {
    Advice {
        policy: text(&suggestion.policy),
        advice: sentence(&suggestion.advice()),
        reasons: suggestion.reasons().join(" "),
        exceptions: Shown::first(&suggestion.exceptions, MAX_EXCEPTIONS, |exception| {
            (title(&exception.name), exception.annotation.clone())
        }),
        yaml: Vec::from_iter(suggestion.yaml.lines().map(printable)).join("\n"),
    }
}

fn title(name: &WorkloadName) -> String {
    text(&format!("{}/{}", name.namespace, name.workload))
}

fn row(workload: &WorkloadSummary, most_reaps: usize) -> Row {
    Row {
        namespace: text(&workload.name.namespace),
        workload: text(&workload.name.workload),
        reaps: workload.reaps,
        bar_percent: workload.reaps * 100 / most_reaps,
        holds: workload.holds,
        hold_reasons: Vec::from_iter(workload.hold_reasons.iter().copied()).join(", "),
        episodes: workload.episodes,
        ended_by_themselves: workload.ended_by_themselves,
        longest: span(workload.longest_seconds as f64),
    }
}

/// While there is room, each workload gets one chart before any gets its second. Reaps come before holds.
fn cards(episodes: &[Episode]) -> Result<Shown<Card>> {
    let order = |episode: &Episode| (episode.reap().is_none(), episode.began, episode.pod.uid.clone());
    let mut all = Vec::from_iter(episodes.iter().filter_map(|episode| Some((episode, episode.findings.last()?))));
    all.sort_by_key(|(episode, _)| (episode.reap().is_none(), Reverse(episode.length), order(episode)));
    let mut counts: BTreeMap<&WorkloadName, usize> = BTreeMap::new();
    let mut ranked = Vec::from_iter(all.into_iter().map(|(episode, finding)| {
        let rank = *counts.entry(&finding.counted_under).and_modify(|count| *count += 1).or_default();
        (rank, episode, finding)
    }));
    ranked.sort_by_key(|(rank, ..)| *rank);
    let (mut cards, mut bytes) = (Vec::new(), 0);
    for (_, episode, finding) in &ranked {
        let card = card(episode, finding)?;
        bytes += card.render()?.len();
        if bytes > CHART_BYTES {
            break;
        }
        cards.push((order(episode), card));
    }
    cards.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(Shown { left_out: ranked.len() - cards.len(), items: cards.into_iter().map(|(_, card)| card).collect() })
}

/// `last` is the episode's reap, or else its last hold.
fn card(episode: &Episode, last: &Finding) -> Result<Card> {
    let length = span(seconds(episode.length));
    let ending = match episode.ending {
        EpisodeEnd::ByItself => format!("Left alone, it calmed down by itself after {length}."),
        EpisodeEnd::Interrupted => {
            format!("Left alone, it stayed hot for {length}, until it went, restarted or was not measured.")
        }
        EpisodeEnd::StillHot => format!("Left alone, it was still hot after {length}, when its samples end."),
    };
    let holds = episode
        .findings
        .iter()
        .filter_map(|finding| Some(sentence(&format!("held as {}: {}", finding.reason?, finding.detail.as_ref()?))));
    let mut facts = Vec::from_iter([sentence(&format!("it {}", last.evidence))].into_iter().chain(holds));
    // A replay with no readings of threads or traffic would only repeat that for every pod.
    if let Some(diagnosis) = last.evidence.diagnosis.as_ref().filter(|it| it.hot_sent_bytes_per_second.is_some()) {
        facts.push(sentence(&format!("Diagnosis: {}, as {}", diagnosis.verdict.name(), diagnosis.reason)));
        facts.extend(diagnosis.threads.first().map(|thread| sentence(&format!("hottest thread: {thread}"))));
    }
    Ok(Card {
        pod: text(&last.pod),
        workload: title(&last.counted_under),
        policy: text(&last.policy),
        time: time(last.time),
        is_reap: last.reason.is_none(),
        ended_by_itself: episode.ending == EpisodeEnd::ByItself,
        ending,
        facts,
        svg: chart::render(episode)?,
    })
}
