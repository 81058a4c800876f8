//! `explain POD` for someone who cannot ask the pod's agent, as with a namespace's `view` role alone.

use anyhow::{Context, Result};
use serde::Serialize;

use crate::api::report::IncidentHold;
use crate::client::past::{self, HoldEvent};
use crate::k8s::ApiConnection;
use crate::model::pod::Pod;
use crate::remediate::swap_hold;

/// What the agents have written to the API server about a pod that is still there.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredHolds {
    namespace: String,
    pod: String,
    /// If it is being replaced, or is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    swap: Option<IncidentHold>,
    hold_events: Vec<HoldEvent>,
}

pub async fn gather(api: &ApiConnection, pod: &Pod) -> Result<StoredHolds> {
    let hold_events =
        past::hold_events(api, std::slice::from_ref(pod)).await.context("cannot read the pod's Events")?;
    let swap = swap_hold(pod).as_ref().map(IncidentHold::from);
    Ok(StoredHolds { namespace: pod.namespace.clone(), pod: pod.name.clone(), swap, hold_events })
}

impl StoredHolds {
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("Pod {}/{}, from its Events and annotations:", self.namespace, self.pod)];
        if let Some(IncidentHold { reason, detail, advice }) = &self.swap {
            lines.push(format!("  It is held ({reason}): {detail}. {advice}"));
        } else if self.hold_events.is_empty() {
            lines.push(
                "  No Event says that it is held. A hold begins once a pod has been hot for forSeconds, and in a large \
                 workload its Event can take ten minutes more."
                    .into(),
            );
        } else {
            lines.extend(self.hold_events.iter().map(|event| format!("  {}: {}", event.time, event.message)));
            lines.push(
                "  A hold that lasts is written again every 45 minutes. Nothing is written when one ends.".into(),
            );
        }
        lines
    }
}
