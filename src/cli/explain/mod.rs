//! `explain`

mod events;
mod hints;
mod protection;
mod suspect;
mod workload;

use anyhow::{Context, Result, bail};
use kube::core::ApiResource;
use serde::Serialize;

use self::events::StoredHolds;
use self::hints::hints;
use self::protection::add_protections;
use self::workload::evidence_lines;
use super::connect::{self, AgentClient};
use super::flags::Output;
use super::output::{self, figure, sparkline};
use crate::api::names::is_dns_label;
use crate::client::agents;
use crate::client::past;
use crate::k8s::protections;
use crate::telemetry::PastReap;
use crate::telemetry::state::{Filter, PodState, PolicyState, UtilizationState};
use crate::text::span;

#[derive(clap::Args)]
pub struct Args {
    /// A pod as NAME, pod/NAME or NAMESPACE/NAME; or a workload as deploy/NAME, sts/NAME, ds/NAME, cronjob/NAME or Kind/NAME
    #[arg(value_name = "POD_OR_WORKLOAD")]
    pod: String,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    client: connect::Flags,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    /// More than one only when no namespace was named.
    pods: Vec<PodState>,
    reaps: Vec<PastReap>,
    /// The text of its `Reaped` Events, when nothing else remembers.
    events: Vec<String>,
    /// Only if the pod's agent could not be asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    stored_holds: Option<StoredHolds>,
}

pub async fn main(args: Args) -> Result<()> {
    let client = args.client.connect().await?;
    let explanation = match args.pod.split_once('/') {
        Some(("pod" | "pods" | "po" | "Pod", name)) => gather(&client, client.namespace(None), name).await?,
        Some((word, name)) if let Some(kind) = workload::kind(word) => {
            // A namespace can have such a name too, and NAMESPACE/POD comes first.
            let may_be_namespace = client.flags.namespace.is_none() && is_dns_label(word);
            let as_pod = if may_be_namespace { of_namespace_if_any(&client, word, name).await? } else { None };
            match as_pod {
                Some(explanation) => explanation,
                None => return of_workload(&client, &kind.kind, Some(&kind), name, args.output).await,
            }
        }
        // Alerts name any controller in this way, and no namespace has a capital letter.
        Some((kind, name)) if kind.starts_with(char::is_uppercase) => {
            return of_workload(&client, kind, None, name, args.output).await;
        }
        Some((namespace, name)) => gather(&client, Some(namespace.into()), name).await?,
        None => gather(&client, client.namespace(None), &args.pod).await?,
    };
    if args.output == Output::Json {
        return output::json(&explanation);
    }
    let mut paragraphs: Vec<Vec<String>> = explanation.pods.iter().flat_map(present).collect();
    paragraphs.extend(explanation.stored_holds.iter().map(StoredHolds::lines));
    paragraphs.extend(explanation.reaps.iter().map(|reap| past_reap(reap, &explanation.pods)));
    paragraphs.extend(explanation.events.iter().map(|event| vec![event.clone()]));
    output::lines(&paragraphs.join(&String::new()))
}

async fn of_namespace_if_any(client: &AgentClient, namespace: &str, pod: &str) -> Result<Option<Explanation>> {
    let gathered = gather(client, Some(namespace.into()), pod);
    let Some(api) = &client.cluster else { return Ok(gathered.await.ok()) };
    match agents::read_pod(api, namespace, pod).await {
        Ok(found) if found.is_some() || !past::reaps(api, namespace, pod).await.is_empty() => gathered.await.map(Some),
        _ => Ok(None),
    }
}

async fn of_workload(
    client: &AgentClient,
    kind: &str,
    built_in: Option<&ApiResource>,
    name: &str,
    format: Output,
) -> Result<()> {
    let (api, namespace) = (client.cluster.as_deref().zip(client.namespace(None)))
        .context("a workload's report is kept in the cluster, so --url cannot reach it; name one of its pods")?;
    let explanation = workload::gather(api, &namespace, kind, built_in, name).await?;
    match format {
        Output::Json => output::json(&explanation),
        Output::Text => output::lines(&explanation.paragraphs().join(&String::new())),
    }
}

async fn gather(client: &AgentClient, namespace: Option<String>, name: &str) -> Result<Explanation> {
    let mut explanation = Explanation::default();
    let in_cluster = client.cluster.as_deref().zip(namespace.as_deref());
    let mut pod = None;
    if let Some((api, namespace)) = in_cluster {
        pod = agents::read_pod(api, namespace, name).await.context("cannot read the pod")?;
        if pod.as_ref().is_some_and(|pod| pod.node.is_none()) {
            bail!("pod {namespace}/{name} is on no node yet, so no agent measures it");
        }
        explanation.reaps = past::reaps(api, namespace, name).await;
    }
    let node = pod.as_ref().and_then(|pod| pod.node.clone());
    let mut unanswered = None;
    if node.is_some() || explanation.reaps.is_empty() {
        match client.ask(node.as_deref(), &Filter { namespace: namespace.clone(), pod: Some(name.into()) }).await {
            Ok((states, silent)) => {
                connect::warn_of(&silent);
                for mut state in states {
                    state.reaps.retain(|reap| !explanation.reaps.iter().any(|known| past::is_same_reap(known, reap)));
                    explanation.pods.extend(state.pods);
                    explanation.reaps.extend(state.reaps);
                }
            }
            Err(error) if let Some((api, pod)) = client.cluster.as_deref().zip(pod.as_ref()) => {
                output::remark(&format!("warning: its present use is not shown: {error:#}"));
                explanation.stored_holds = Some(events::gather(api, pod).await?);
            }
            Err(error) => unanswered = Some(error),
        }
    }
    let mut policies = Vec::from_iter(explanation.pods.iter_mut().flat_map(|pod| &mut pod.policies));
    if let Some((api, pod)) = client.cluster.as_deref().zip(pod.as_ref()).filter(|_| !policies.is_empty()) {
        match protections(api, pod).await {
            Ok(found) => policies.iter_mut().for_each(|policy| add_protections(policy, &found)),
            Err(error) => {
                output::remark(&format!("warning: its workload's annotations are not taken into account: {error}"))
            }
        }
    }
    if let Some((api, namespace)) = in_cluster.filter(|_| explanation.pods.is_empty() && explanation.reaps.is_empty()) {
        explanation.events = past::reap_events(api, namespace, name).await.unwrap_or_default();
    }
    let Explanation { pods, reaps, events, stored_holds } = &explanation;
    if pods.is_empty() && reaps.is_empty() && events.is_empty() && stored_holds.is_none() {
        let place = namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        match (unanswered, node) {
            (Some(error), _) => return Err(error),
            (_, Some(node)) => {
                bail!("the agent on {node} does not measure pod {name}{place}: it has finished, or only just arrived")
            }
            _ => bail!("there is no pod {name}{place}, and no record of one being reaped"),
        }
    }
    explanation.reaps.sort_by_key(|past| std::cmp::Reverse(past.reap.time));
    Ok(explanation)
}

fn usage(utilization: &UtilizationState) -> String {
    match (utilization.basis_millicores, utilization.usage_millicores) {
        (None, None) => format!("not measured: {}", utilization.note),
        (None, Some(used)) => format!("{used}m; {}", utilization.note),
        (Some(basis), None) => format!("not known yet; its basis is {basis}m, {}", utilization.note),
        (Some(basis), Some(used)) => format!(
            "{used}m, {} of {basis}m ({}), throttled in {} of periods",
            figure(utilization.usage_percent, "%"),
            utilization.note,
            figure(utilization.throttled_percent, "%")
        ),
    }
}

fn present(pod: &PodState) -> Vec<Vec<String>> {
    let mut paragraphs = vec![vec![
        format!("Pod {}/{} on node {}", pod.namespace, pod.pod, pod.node),
        format!("  Use:     {}", usage(&pod.utilization)),
    ]];
    // A diagnosis shows its own.
    let stack = pod.stack.iter().filter(|_| pod.diagnosis.is_none());
    paragraphs[0].extend(stack.flat_map(|stack| output::stack(stack, "  Stack:   ")));
    paragraphs.extend(pod.policies.iter().map(|policy| selected(pod, policy)));
    paragraphs.extend(pod.diagnosis.as_ref().and_then(|it| suspect::commands(&pod.namespace, &pod.pod, it)));
    let passed =
        pod.passed_over.iter().map(|passed| format!("Policy {} does not select it: {}.", passed.policy, passed.why));
    let verdict = match (pod.policies.len(), pod.passed_over.len()) {
        (0, 0) => Some(format!("There is no policy in namespace {}, so it will not be reaped.", pod.namespace)),
        (0, _) => Some("No policy selects it, so it will not be reaped.".into()),
        _ => None,
    };
    paragraphs.push(passed.chain(verdict).collect());
    paragraphs.retain(|lines| !lines.is_empty());
    paragraphs
}

fn selected(pod: &PodState, policy: &PolicyState) -> Vec<String> {
    let or_cpu = policy.threshold_cpu_millicores.map(|millis| format!(" or {millis}m")).unwrap_or_default();
    let (threshold, window) = (format!("{}%{or_cpu}", policy.threshold_percent.round()), span(policy.for_seconds));
    let mode = if policy.dry_run { ", as a dry run" } else { "" };
    let or_suspect = policy.suspect_for_seconds.map(|seconds| format!(" or has been a suspect for {}", span(seconds)));
    let condition = policy.only_if_stuck.then(|| format!(", only if it is stuck{}", or_suspect.unwrap_or_default()));
    let condition = condition.unwrap_or_default();
    let mut lines = vec![format!(
        "Policy {} selects it: {} at {threshold} for {window}{condition}{mode}.",
        policy.policy, policy.action
    )];
    if policy.container.is_some() || policy.utilization != pod.utilization {
        let container = policy.container.as_ref().map(|name| format!("container {name}: ")).unwrap_or_default();
        lines.push(format!("  Use:     {container}{}", usage(&policy.utilization)));
    }
    if policy.plot.iter().any(Option::is_some) {
        let full = policy.hot_percent().round().max(100.0);
        lines.push(format!(
            "  Window:  {}  the last {}, from 0 to {full}%",
            sparkline(&policy.plot, 1, full),
            span(policy.plot_seconds)
        ));
    }
    let over = format!("over the threshold for {}", span(policy.over_seconds));
    let consequence = match (&policy.would_hold, policy.dry_run) {
        (Some(_), _) => "violates the policy",
        (None, true) => "is reported by this dry run",
        (None, false) if policy.only_if_stuck => "is reaped, provided that it is stuck,",
        (None, false) => "is reaped",
    };
    let verdict = match (&policy.hold, policy.seconds_left) {
        (Some(hold), _) if policy.over_seconds == 0.0 => {
            format!("held ({}): {}", hold.reason, hold.detail.trim_end_matches('.'))
        }
        (Some(hold), _) => format!("{over}, but held ({}): {}", hold.reason, hold.detail.trim_end_matches('.')),
        _ if policy.violating => format!("{over}, and being checked against the guards now"),
        (None, Some(left)) => format!("{over}; if that lasts it {consequence} in {}", span(left)),
        _ if policy.utilization.unknown.is_some() && policy.utilization.usage_millicores.is_some() => {
            "this use does not count, so it is not reaped for it".into()
        }
        _ if policy.utilization.unknown.is_some() => "what is not measured is never reaped".into(),
        (None, None) => format!("under the threshold; it {consequence} only after {window} at {threshold} or more"),
    };
    lines.push(format!("  Verdict: {verdict}."));
    lines.extend(
        policy.would_hold.iter().map(|hold| format!("  Guard:   it would be held ({}): {}.", hold.reason, hold.detail)),
    );
    lines.extend(policy.hold.iter().chain(&policy.would_hold).map(|hold| format!("  Advice:  {}", hold.advice)));
    lines.extend(hints(pod, policy).into_iter().map(|hint| format!("  Hint:    {hint}")));
    lines.extend(policy.diagnosis.iter().flat_map(output::diagnosis));
    lines
}

fn past_reap(PastReap { namespace, policy, reap }: &PastReap, living: &[PodState]) -> Vec<String> {
    let namesake = living.iter().any(|pod| pod.namespace == *namespace && pod.uid != reap.uid);
    let subject = if namesake { "An earlier pod of this name".into() } else { format!("Pod {namespace}/{}", reap.pod) };
    let verb = if reap.is_dry_run() { "would have been reaped in a dry run" } else { "was reaped" };
    let heading =
        format!("{subject} {verb} at {} by policy {policy} ({}) on node {}.", reap.time, reap.action, reap.node);
    [heading].into_iter().chain(evidence_lines(&reap.evidence)).collect()
}
