//! `replay -o html`: what goes on the page, and in which words.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use askama::Template;

use super::chart;
use super::template::{Card, Page, text, time, title};
use crate::cli::replay::report::Report;
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::model::units::seconds;
use crate::replay::episodes::{Episode, EpisodeEnd};
use crate::replay::findings::{Finding, Findings, WorkloadName};
use crate::text::{count, first_few, span};

/// With the limits of the template, these keep the page under 5 MB.
const CHART_BYTES: usize = 3_000_000;
const YAML_BYTES: usize = 300_000;

pub fn render(report: &Report, policies: &[Arc<Policy>]) -> Result<String> {
    let Report { findings, episodes, workloads, .. } = report;
    let needless = episodes.iter().filter(|each| each.is_needless_reap()).count();
    let most_reaps = workloads.first().map_or(0, |first| first.reaps).max(1);
    let reaped_in = Vec::from_iter(workloads.iter().filter(|each| each.reaps > 0).map(|each| title(&each.name)));
    let pods = |findings: &[Finding]| BTreeSet::from_iter(findings.iter().map(|finding| finding.uid.clone()));
    let yaml = Vec::from_iter(report.suggestions.iter().map(|each| each.yaml.as_str())).join("---\n");
    let page = Page {
        headline: headline(report, reaped_in.len()),
        reaped_in: first_few(&reaped_in),
        scope: scope(findings, policies),
        needless,
        held: pods(&findings.holds).difference(&pods(&findings.reaps)).count(),
        most_reaps,
        yaml: Some(yaml).filter(|yaml| yaml.len() <= YAML_BYTES),
        cards: cards(episodes)?,
        report,
    };
    Ok(page.render()?)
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
        Some((from, to)) => format!("{} of history from {}", span(to.duration_since(from).as_secs_f64()), time(&from)),
        None => "a history with no samples".into(),
    };
    format!("A rehearsal of the {policies} {} on {period}. No real pod was touched.", text(&rules))
}

/// While there is room, each workload gets one chart before any gets its second. Reaps come before holds.
fn cards(episodes: &[Episode]) -> Result<Vec<Card<'_>>> {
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
    for (_, episode, finding) in ranked {
        let card = card(episode, finding)?;
        bytes += card.render()?.len();
        if bytes > CHART_BYTES {
            break;
        }
        cards.push((order(episode), card));
    }
    cards.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(cards.into_iter().map(|(_, card)| card).collect())
}

fn card<'a>(episode: &'a Episode, last: &'a Finding) -> Result<Card<'a>> {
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
        .filter_map(|finding| Some(format!("held as {}: {}", finding.reason?, finding.detail.as_ref()?)));
    let mut facts = Vec::from_iter([format!("it {}", last.evidence)].into_iter().chain(holds));
    // A replay with no readings of threads or traffic would only repeat that for every pod.
    if let Some(diagnosis) = last.evidence.diagnosis.as_ref().filter(|it| it.hot_sent_bytes_per_second.is_some()) {
        facts.push(format!("Diagnosis: {}, as {}", diagnosis.verdict.name(), diagnosis.reason));
        facts.extend(diagnosis.threads.first().map(|thread| format!("hottest thread: {thread}")));
    }
    Ok(Card {
        last,
        ended_by_itself: episode.ending == EpisodeEnd::ByItself,
        ending,
        facts,
        svg: chart::render(episode)?,
    })
}
