//! A workload's replicas as their agents measure them now.

use std::cmp::Reverse;

use anyhow::{Context, Result};
use serde::Serialize;

use super::load_advice::advice;
use super::suspect;
use crate::cli::connect::{self, AgentClient};
use crate::cli::output::{self, Diagnoses, Table, Tone, figure};
use crate::client::agents;
use crate::client::past::{self, HoldEvent};
use crate::detect::load::Load;
use crate::k8s::ApiConnection;
use crate::model::pod::Pod;
use crate::telemetry::state::{Filter, PodState};
use crate::text::count;

/// Of more replicas than this, the busiest and the idlest are shown.
const ROWS: usize = 20;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    /// The busiest first.
    replicas: Vec<PodState>,
    /// How many more there are, for which no agent has answered.
    unmeasured_replicas: usize,
    /// The latest holds of the replicas for which no agent has answered.
    hold_events: Vec<HoldEvent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

pub async fn gather(client: &AgentClient, api: &ApiConnection, namespace: &str, workload: &str) -> Result<Replicas> {
    let mut pods = agents::pods_of(api, namespace, workload).await.context("cannot list its pods")?;
    let mut replicas = measure(client, namespace, &pods).await.unwrap_or_else(|error| {
        output::remark(&format!("warning: its replicas' present use is not shown: {error:#}"));
        Vec::new()
    });
    replicas
        .sort_by_key(|replica| (Reverse(replica.recent_load.map(|load| load.usage_millicores)), replica.pod.clone()));
    pods.retain(|pod| !replicas.iter().any(|replica| *replica.uid == *pod.uid));
    let hold_events = past::hold_events(api, &pods).await.context("cannot read its Events")?;
    Ok(Replicas { advice: advice(&replicas, pods.len()), replicas, unmeasured_replicas: pods.len(), hold_events })
}

async fn measure(client: &AgentClient, namespace: &str, pods: &[Pod]) -> Result<Vec<PodState>> {
    if pods.is_empty() {
        return Ok(Vec::new());
    }
    let mut links = client.agents(None).await?;
    links.retain(|link| pods.iter().any(|pod| pod.node.as_ref() == Some(&link.name)));
    let (states, silent) =
        agents::ask(&links, &Filter { namespace: Some(namespace.into()), pod: None }, client.timeout()).await;
    connect::warn_of(&silent);
    let measured = states.into_iter().flat_map(|state| state.pods);
    Ok(measured.filter(|state| pods.iter().any(|pod| *pod.uid == *state.uid)).collect())
}

impl Replicas {
    pub fn is_empty(&self) -> bool {
        self.replicas.is_empty() && self.unmeasured_replicas == 0
    }

    pub fn paragraphs(&self, diagnoses: &mut Diagnoses) -> Vec<Vec<String>> {
        let mut unmeasured = Vec::from_iter(self.hold_events.iter().map(|it| format!("  {}: {}", it.time, it.message)));
        if self.unmeasured_replicas > 0 {
            let written =
                if unmeasured.is_empty() { "No Event says that one is held." } else { "The agents have written:" };
            unmeasured.insert(
                0,
                format!("No agent has answered for {}. {written}", count(self.unmeasured_replicas, "replica")),
            );
        }
        let commands =
            self.replicas.iter().find_map(|it| suspect::commands(&it.namespace, &it.pod, it.diagnosis.as_ref()?));
        let advice = Vec::from_iter(self.advice.iter().map(|advice| format!("Advice: {advice}")));
        let paragraphs = [self.table(), self.busiest_code(diagnoses), advice, commands.unwrap_or_default(), unmeasured];
        paragraphs.into_iter().filter(|lines| !lines.is_empty()).collect()
    }

    fn table(&self) -> Vec<String> {
        let mut table = Table::new(["REPLICA", "USE", "BASIS", "THROTTLED", "EARLIER", "DIAGNOSIS", "HOLD"]);
        let left_out = ROWS / 2..self.replicas.len().saturating_sub(ROWS / 2);
        for (_, replica) in self.replicas.iter().enumerate().filter(|(index, _)| !left_out.contains(index)) {
            let earlier = |load: Load| {
                format!("{}m, {} ago", load.usage_millicores, count(load.began_seconds_ago / 60, "minute"))
            };
            let policy =
                replica.policies.iter().filter(|policy| policy.hold.is_some()).min_by_key(|policy| policy.dry_run);
            let cells = [
                Some(replica.pod.clone()),
                Some(figure(replica.recent_load.map(|load| load.usage_millicores), "m")),
                Some(figure(replica.utilization.basis_millicores, "m")),
                Some(figure(replica.recent_load.map(|load| load.throttled_percent), "%")),
                replica.earliest_load.map(earlier),
                replica.diagnosis.as_ref().map(|diagnosis| diagnosis.verdict.name().into()),
                policy.and_then(|policy| Some(policy.hold.as_ref()?.reason.clone())),
            ];
            table.row(Tone::Plain, cells.map(|cell| cell.unwrap_or_else(|| "-".into())));
        }
        let more = (!left_out.is_empty())
            .then(|| format!("The {} between these are left out.", count(left_out.len(), "replica")));
        let heading =
            "Its replicas, with their mean CPU use in millicores and their throttled periods in the last minute:"
                .into();
        [heading].into_iter().chain(table.plain_lines()).chain(more).filter(|_| !self.replicas.is_empty()).collect()
    }

    /// Only a hot pod is inspected.
    fn busiest_code(&self, diagnoses: &mut Diagnoses) -> Vec<String> {
        let Some(replica) = self.replicas.iter().find(|it| it.stack.is_some() || it.diagnosis.is_some()) else {
            return Vec::new();
        };
        let mut lines = vec![format!("Where the CPU time of {} goes:", replica.pod)];
        match (&replica.diagnosis, &replica.stack) {
            (Some(diagnosis), _) => lines.extend(diagnoses.lines(diagnosis)),
            (None, stack) => lines.extend(stack.iter().flat_map(|stack| output::stack(stack, "  Stack:   "))),
        }
        lines
    }
}
