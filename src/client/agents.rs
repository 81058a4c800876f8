//! How the command line reaches agents: by a port-forward through the API server, or by URL.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use kube::client::Body;

use crate::k8s::{ApiConnection, escape};
use crate::model::pod::{Pod, Workload};
use crate::objects::pod::PodObject;
use crate::remediate::ApiError;
use crate::telemetry::state::{Filter, NodeState};

const AGENT_LABEL: &str = "app.kubernetes.io/name=cpu-reaper";
const AT_ONCE: usize = 64;

#[derive(Clone)]
pub struct AgentLink {
    /// Its node, or its URL.
    pub name: String,
    pub api: Rc<ApiConnection>,
}

impl AgentLink {
    /// Opens the stream of a recording.
    pub async fn record(&self, length: Duration, namespace: Option<&str>, timeout: Duration) -> Result<Body, ApiError> {
        let namespace = namespace.map(|namespace| format!("&namespace={}", escape(namespace))).unwrap_or_default();
        let path = format!("/v1/record?seconds={:.3}{namespace}", length.as_secs_f64());
        self.api.open(&path, timeout).await
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the agent on {agent} did not answer: {failure}{}", role_hint(failure))]
pub struct Silent {
    pub agent: String,
    pub failure: ApiError,
}

fn role_hint(failure: &ApiError) -> &'static str {
    let is_from_rbac = failure.is(403) && failure.message.contains("is forbidden");
    if is_from_rbac { "; ask to be bound to the Role cpu-reaper-inspect in the agents' namespace" } else { "" }
}

/// The agents' pods, on one node or on all. With no `namespace`, the usual one is tried first.
pub async fn discover(api: &Rc<ApiConnection>, namespace: Option<&str>, node: Option<&str>) -> Result<Vec<AgentLink>> {
    let on_node = node.map(|node| format!("spec.nodeName={node}")).unwrap_or_default();
    let params = ListParams::default().labels(AGENT_LABEL).fields(&on_node);
    let mut places = vec![Some(namespace.unwrap_or("cpu-reaper"))];
    places.extend(namespace.is_none().then_some(None));
    let mut refusal = None;
    for place in places {
        let mut agents = Vec::new();
        let each = |pod: serde_json::Value| {
            let text = |pointer: &str| pod.pointer(pointer).and_then(|value| value.as_str()).unwrap_or_default();
            let ports = pod["spec"]["containers"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|container| container["ports"].as_array());
            let port = ports
                .flatten()
                .find(|port| port["name"] == "http")
                .and_then(|port| port["containerPort"].as_u64()?.try_into().ok());
            if let Some(port) =
                port.filter(|_| pod["metadata"]["deletionTimestamp"].is_null() && !text("/spec/nodeName").is_empty())
            {
                let api = Rc::new(api.port_forward(text("/metadata/namespace"), text("/metadata/name"), port));
                agents.push(AgentLink { name: text("/spec/nodeName").into(), api });
            }
        };
        match api.list::<core::Pod, _>(place, &params, each).await {
            Ok(()) if agents.is_empty() => {}
            Ok(()) => return Ok(agents),
            Err(failure) if failure.is(403) => refusal = refusal.or(Some(failure)),
            Err(failure) => return Err(failure).context("cannot list the agents' pods"),
        }
    }
    let place = node.map(|node| format!(" on node {node}")).unwrap_or_default();
    if let Some(failure) = refusal {
        bail!(
            "cannot list the agents' pods: {failure}{}, and give --agent-namespace if that is not cpu-reaper",
            role_hint(&failure)
        );
    }
    bail!("found no agent{place}: no pod labelled {AGENT_LABEL} is visible; try --agent-namespace, or --url")
}

pub async fn ask(agents: &[AgentLink], filter: &Filter, timeout: Duration) -> (Vec<NodeState>, Vec<Silent>) {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(filter.namespace.iter().map(|namespace| ("namespace", namespace)));
    let query = query.extend_pairs(filter.pod.iter().map(|pod| ("pod", pod))).finish();
    let asking = agents.iter().map(async |agent| {
        let state = agent.api.fetch(&format!("/v1/state?{query}"), timeout).await;
        state.map_err(|failure| Silent { agent: agent.name.clone(), failure })
    });
    let (mut states, mut silent) = (Vec::new(), Vec::new());
    let mut answers = futures::stream::iter(asking).buffer_unordered(AT_ONCE);
    while let Some(answer) = answers.next().await {
        answer.map_or_else(|one| silent.push(one), |state| states.push(state));
    }
    silent.sort_by(|a, b| a.agent.cmp(&b.agent));
    (states, silent)
}

/// `None` if there is none of this name.
pub async fn read_pod(api: &ApiConnection, namespace: &str, name: &str) -> Result<Option<Pod>, ApiError> {
    Ok(api.get::<core::Pod, PodObject>(Some(namespace), name).await?.map(PodObject::into_pod))
}

/// The running pods of the workload that metrics and alerts give this title, as `Deployment/web`.
pub async fn pods_of(api: &ApiConnection, namespace: &str, workload: &str) -> Result<Vec<Pod>, ApiError> {
    let mut pods = Vec::new();
    let each = |object: PodObject| {
        let pod = object.into_pod();
        let is_its = Workload::label(&pod, None) == workload
            || pod.owner.as_ref().map(Workload::title_of).as_deref() == Some(workload);
        pods.extend((is_its && !pod.terminating).then_some(pod));
    };
    api.list::<core::Pod, _>(Some(namespace), &ListParams::default().fields("status.phase=Running"), each).await?;
    Ok(pods)
}
