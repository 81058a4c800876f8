//! `explain deploy/NAME`: a workload's replicas, and its report, which a namespace's `view` role can read.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use kube::core::ApiResource;
use serde::Serialize;

use super::replicas::Replicas;
use super::restarts;
use crate::api::diagnosis::Verdict;
use crate::api::report::{Incident, Recovery, ReportStatus, Restart};
use crate::api::stack::StackGroup;
use crate::cli::connect::AgentClient;
use crate::cli::output::Diagnoses;
use crate::client::{agents, past};
use crate::k8s::{ApiConnection, get};
use crate::objects::meta::Object;
use crate::text::{count, span};

#[derive(Serialize)]
pub struct WorkloadExplanation {
    namespace: String,
    workload: String,
    #[serde(flatten)]
    status: ReportStatus,
    #[serde(flatten)]
    pub replicas: Replicas,
}

/// With kubectl's short names.
fn kinds() -> [(&'static str, ApiResource); 6] {
    [
        ("deploy", ApiResource::erase::<Deployment>(&())),
        ("sts", ApiResource::erase::<StatefulSet>(&())),
        ("ds", ApiResource::erase::<DaemonSet>(&())),
        ("cj", ApiResource::erase::<CronJob>(&())),
        ("job", ApiResource::erase::<Job>(&())),
        ("rs", ApiResource::erase::<ReplicaSet>(&())),
    ]
}

/// The first kind of which the namespace has a workload with this name, if it has no such pod.
pub async fn kind_of_namesake(client: &AgentClient, name: &str) -> Option<ApiResource> {
    let (api, namespace) = client.cluster.as_deref().zip(client.namespace(None))?;
    agents::read_pod(api, &namespace, name).await.ok()?.is_none().then_some(())?;
    for (_, kind) in kinds() {
        if get(&api.slim::<Object>(&kind, Some(&namespace)), name).await.is_ok_and(|found| found.is_some()) {
            return Some(kind);
        }
    }
    None
}

/// The kind of workload that kubectl knows by this word, such as `deploy`, `Deployment` or `deployments.apps`.
pub fn kind(word: &str) -> Option<ApiResource> {
    let (word, group) = word.split_once('.').map_or((word, None), |(word, group)| (word, Some(group)));
    let is_meant = |(short, kind): &(&str, ApiResource)| {
        [short, &*kind.kind, &kind.plural].iter().any(|name| name.eq_ignore_ascii_case(word))
            && group.is_none_or(|group| group == kind.group)
    };
    kinds().into_iter().find(is_meant).map(|(_, kind)| kind)
}

/// Only for a `built_in` kind can it tell why there is no report.
pub async fn gather(
    api: &ApiConnection,
    namespace: &str,
    kind: &str,
    built_in: Option<&ApiResource>,
    name: &str,
) -> Result<WorkloadExplanation> {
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
    Ok(WorkloadExplanation { namespace: namespace.into(), workload, status, replicas: Replicas::default() })
}

enum Entry<'a> {
    Incident(&'a Incident),
    Restart(&'a Restart),
}

impl WorkloadExplanation {
    pub fn paragraphs(&self) -> Vec<Vec<String>> {
        let diagnoses = &mut Diagnoses::default();
        [
            vec![vec![format!("{} in namespace {}", self.workload, self.namespace)]],
            self.replicas.paragraphs(diagnoses),
            self.report(diagnoses),
        ]
        .concat()
    }

    fn report(&self, diagnoses: &mut Diagnoses) -> Vec<Vec<String>> {
        let status = &self.status;
        if *status == ReportStatus::default() && self.replicas.is_empty() {
            return vec![vec!["It has no report, and no running pod was found for it.".into()]];
        } else if *status == ReportStatus::default() {
            return vec![vec![
                "It has no report, as no pod of it has been reaped, has looked stuck, or has restarted while hot."
                    .into(),
            ]];
        }
        let totals = [
            (status.reaps, count(status.reaps, "pod") + " reaped"),
            (status.dry_runs, format!("{} that a dry run would have reaped", status.dry_runs)),
            (status.stuck_holds, count(status.stuck_holds, "hold") + " of a stuck pod"),
            (status.suspects, count(status.suspects, "suspect")),
            (status.undiagnosed, format!("{} undiagnosed", status.undiagnosed)),
            (status.restarts, count(status.restarts, "restart") + " while hot"),
        ];
        let totals = Vec::from_iter(totals.into_iter().filter(|(number, _)| *number > 0).map(|(_, words)| words));
        let totals = (!totals.is_empty())
            .then(|| vec![format!("Totals: {}. The latest incidents follow, newest first.", totals.join(", "))]);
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
        let incidents = status.incidents.iter().map(|incident| (incident.time, Entry::Incident(incident)));
        let mut latest =
            Vec::from_iter(incidents.chain(status.last_restarts.iter().map(|it| (it.time, Entry::Restart(it)))));
        latest.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        let latest = latest.into_iter().map(|(_, entry)| match entry {
            Entry::Incident(incident) => paragraph(incident, diagnoses),
            Entry::Restart(restart) => restarts::paragraph(restart, diagnoses),
        });
        places.into_iter().chain(totals).chain(latest).chain(recoveries).collect()
    }
}

fn paragraph(incident: &Incident, diagnoses: &mut Diagnoses) -> Vec<String> {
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
    lines.extend(diagnoses.with_evidence(evidence));
    lines
}
