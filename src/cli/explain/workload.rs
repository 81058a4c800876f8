//! `explain deploy/NAME`: a workload's report, which a namespace's `view` role can read.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use kube::core::ApiResource;
use serde::Serialize;

use crate::api::diagnosis::Verdict;
use crate::api::evidence::Evidence;
use crate::api::report::{Incident, Recovery, ReportStatus};
use crate::api::stack::StackGroup;
use crate::cli::output;
use crate::client::past;
use crate::k8s::{Connection, get};
use crate::objects::meta::Object;
use crate::text::{count, span};

#[derive(Serialize)]
pub struct Explanation {
    namespace: String,
    workload: String,
    #[serde(flatten)]
    status: ReportStatus,
}

/// The kind of workload that kubectl knows by this word, such as `deploy`, `Deployment` or `deployments.apps`.
pub fn kind(word: &str) -> Option<ApiResource> {
    let kinds = [
        ("deploy", ApiResource::erase::<Deployment>(&())),
        ("sts", ApiResource::erase::<StatefulSet>(&())),
        ("ds", ApiResource::erase::<DaemonSet>(&())),
        ("rs", ApiResource::erase::<ReplicaSet>(&())),
        ("cj", ApiResource::erase::<CronJob>(&())),
        ("job", ApiResource::erase::<Job>(&())),
    ];
    let (word, group) = word.split_once('.').map_or((word, None), |(word, group)| (word, Some(group)));
    let is_meant = |(short, kind): &(&str, ApiResource)| {
        [short, &*kind.kind, &kind.plural].iter().any(|name| name.eq_ignore_ascii_case(word))
            && group.is_none_or(|group| group == kind.group)
    };
    kinds.into_iter().find(is_meant).map(|(_, kind)| kind)
}

/// Only for a `built_in` kind can it tell why there is no report.
pub async fn gather(
    api: &Connection,
    namespace: &str,
    kind: &str,
    built_in: Option<&ApiResource>,
    name: &str,
) -> Result<Explanation> {
    let workload = format!("{kind}/{name}");
    let report = match past::report(api, namespace, kind, name).await {
        Err(failure) if failure.is(404) => bail!("there are no reports, as the CpuReaperReport CRD is not installed"),
        Err(failure) if failure.is(403) => {
            bail!("cannot read the report of {workload}: {failure}; the role view in namespace {namespace} allows it")
        }
        found => found.with_context(|| format!("cannot read the report of {workload}"))?,
    };
    if let Some(resource) = built_in.filter(|_| report.is_none()) {
        let found = get(&api.slim::<Object>(resource, Some(namespace)), name).await;
        let Some(found) = found.with_context(|| format!("cannot read {workload}"))? else {
            bail!("there is no {workload} in namespace {namespace}, and a report goes with its workload");
        };
        let above = found.object.metadata.controller().filter(|_| ["ReplicaSet", "Job"].contains(&kind));
        if let Some(top) = above {
            bail!("the report of {workload} is that of {}/{}, which controls it", top.kind, top.name);
        }
    }
    let status = report.and_then(|report| report.status).unwrap_or_default();
    Ok(Explanation { namespace: namespace.into(), workload, status })
}

impl Explanation {
    pub fn paragraphs(&self) -> Vec<Vec<String>> {
        let Explanation { namespace, workload, status } = self;
        if *status == ReportStatus::default() {
            return vec![vec![
                format!(
                    "{workload} in namespace {namespace} has no report: none of its pods has been reaped, reported by a \
                 dry run, or held while stuck, a suspect or undiagnosed."
                ),
                "For a pod that is hot now, run `top`, or `explain` with the pod's name.".into(),
            ]];
        }
        let totals = format!(
            "{workload} in namespace {namespace}: {} reaped, {} that a dry run would have reaped, {}, {} undiagnosed, and {} \
             of a stuck pod. The latest, newest first:",
            count(status.reaps, "pod"),
            status.dry_runs,
            count(status.suspects, "suspect"),
            status.undiagnosed,
            count(status.stuck_holds, "hold"),
        );
        let lists = [("stuck", &status.longest_recoveries), ("suspect", &status.longest_suspect_recoveries)];
        let recoveries = Vec::from_iter(lists.into_iter().flat_map(|(verdict, list)| {
            list.iter().map(move |Recovery { time, pod, sign, seconds }| {
                let lasted = span(seconds.0 as f64);
                format!("Pod {pod} was called {verdict} ({sign}), and calmed down by itself after {lasted}, at {time}.")
            })
        }));
        let recoveries = Some(recoveries).filter(|lines| !lines.is_empty());
        let places = Vec::from_iter(status.stacks.iter().map(|StackGroup { incidents, last_time, frames }| {
            let place = Vec::from_iter(frames.iter().take(2).map(String::as_str)).join(", called by ");
            format!("{} in {place}, the latest at {last_time}.", count(*incidents, "incident"))
        }));
        let places = Some(places).filter(|lines| !lines.is_empty());
        places
            .into_iter()
            .chain([vec![totals]])
            .chain(status.incidents.iter().map(paragraph))
            .chain(recoveries)
            .collect()
    }
}

fn paragraph(incident: &Incident) -> Vec<String> {
    let Incident { time, pod, policy, action, node, evidence, hold, .. } = incident;
    let verb = match (hold, incident.dry_run) {
        _ if incident.verdict_if_held_in_doubt() == Some(Verdict::Suspect) => "was a suspect, and held,",
        _ if incident.verdict_if_held_in_doubt().is_some() => "stayed hot, and was held undiagnosed,",
        (Some(_), true) => "was stuck, and held in a dry run,",
        (Some(_), false) => "was stuck, and held,",
        (None, true) => "would have been reaped in a dry run",
        (None, false) => "was reaped",
    };
    let mut lines = vec![format!("Pod {pod} {verb} at {time} by policy {policy} ({action}) on node {node}.")];
    if let Some(hold) = hold {
        lines.push(format!("  Hold:    {}: {}.", hold.reason, hold.detail.trim_end_matches('.')));
        lines.push(format!("  Advice:  {}", hold.advice));
    }
    lines.extend(evidence_lines(evidence));
    lines
}

pub fn evidence_lines(evidence: &Evidence) -> Vec<String> {
    let remedy = evidence.remedy.iter().map(|remedy| format!("  Remedy:  {remedy}"));
    let diagnosis = evidence.diagnosis.iter().flat_map(output::diagnosis);
    [format!("  Evidence: it {evidence}.")].into_iter().chain(remedy).chain(diagnosis).collect()
}
