//! `explain`

mod events;
mod hints;
mod load_advice;
mod pod_text;
mod protection;
mod replicas;
mod restarts;
mod suspect;
mod workload;

use anyhow::{Context, Result, bail};
use kube::core::ApiResource;
use serde::Serialize;

use self::events::StoredHolds;
use self::pod_text::{past_reap, present};
use self::protection::add_protections;
use super::connect::{self, AgentClient};
use super::flags::Output;
use super::output::{self, Diagnoses};
use crate::api::names::is_dns_label;
use crate::api::report::Restart;
use crate::client::agents;
use crate::client::past;
use crate::k8s::protections;
use crate::telemetry::PastReap;
use crate::telemetry::state::{Filter, PodState};

#[derive(clap::Args)]
pub struct Args {
    /// A pod as NAME, pod/NAME or NAMESPACE/NAME; or a workload as NAME, deploy/NAME, sts/NAME, ds/NAME, cronjob/NAME or Kind/NAME
    #[arg(value_name = "POD_OR_WORKLOAD")]
    pod: String,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    client: connect::ConnectFlags,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct PodExplanation {
    /// More than one only when no namespace was named.
    pods: Vec<PodState>,
    reaps: Vec<PastReap>,
    /// The times that it restarted while hot, as far as its report has them.
    restarts: Vec<Restart>,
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
        None => match gather(&client, client.namespace(None), &args.pod).await {
            Err(_) if let Some(kind) = workload::kind_of_namesake(&client, &args.pod).await => {
                return of_workload(&client, &kind.kind, Some(&kind), &args.pod, args.output).await;
            }
            found => found?,
        },
    };
    if args.output == Output::Json {
        return output::json(&explanation);
    }
    let diagnoses = &mut Diagnoses::default();
    let mut paragraphs = Vec::from_iter(explanation.pods.iter().flat_map(|pod| present(pod, diagnoses)));
    paragraphs.extend(explanation.stored_holds.iter().map(StoredHolds::lines));
    paragraphs.extend(explanation.reaps.iter().map(|reap| past_reap(reap, &explanation.pods, diagnoses)));
    paragraphs.extend(explanation.restarts.iter().map(|restart| restarts::paragraph(restart, diagnoses)));
    paragraphs.extend(explanation.events.iter().map(|event| vec![event.clone()]));
    output::lines(&paragraphs.join(&String::new()))
}

async fn of_namespace_if_any(client: &AgentClient, namespace: &str, pod: &str) -> Result<Option<PodExplanation>> {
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
    let mut explanation = workload::gather(api, &namespace, kind, built_in, name).await?;
    match replicas::gather(client, api, &namespace, &format!("{kind}/{name}")).await {
        Ok(replicas) => explanation.replicas = replicas,
        Err(error) => output::remark(&format!("warning: its replicas are not shown: {error:#}")),
    }
    match format {
        Output::Json => output::json(&explanation),
        Output::Text => output::lines(&explanation.paragraphs().join(&String::new())),
    }
}

async fn gather(client: &AgentClient, namespace: Option<String>, name: &str) -> Result<PodExplanation> {
    let mut explanation = PodExplanation::default();
    let in_cluster = client.cluster.as_deref().zip(namespace.as_deref());
    let mut pod = None;
    if let Some((api, namespace)) = in_cluster {
        pod = agents::read_pod(api, namespace, name).await.context("cannot read the pod")?;
        if pod.as_ref().is_some_and(|pod| pod.node.is_none()) {
            bail!("pod {namespace}/{name} is on no node yet, so no agent measures it");
        }
        explanation.reaps = past::reaps(api, namespace, name).await;
        explanation.restarts = past::restarts(api, namespace, name).await;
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
    let PodExplanation { pods, reaps, restarts, events, stored_holds } = &explanation;
    if pods.is_empty() && reaps.is_empty() && restarts.is_empty() && events.is_empty() && stored_holds.is_none() {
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
