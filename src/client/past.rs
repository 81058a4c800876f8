//! What the API server remembers of reaps and holds: reports, the policies' status, and Events.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;

use crate::api::report::{CpuReaperReport, Incident, Restart, report_name};
use crate::api::spec::{ClusterCpuReaperPolicy, CpuReaperPolicy};
use crate::api::status::Reap;
use crate::k8s::{ApiConnection, POLICY_ANNOTATION};
use crate::model::pod::Pod;
use crate::objects::policy::PolicyObject;
use crate::remediate::ApiError;
use crate::telemetry::PastReap;

/// It is listed, not got, so that a 404 can only mean that the CRD is missing.
pub async fn report(
    api: &ApiConnection,
    namespace: &str,
    kind: &str,
    name: &str,
) -> Result<Option<CpuReaperReport>, ApiError> {
    let (params, mut found) =
        (ListParams::default().fields(&format!("metadata.name={}", report_name(kind, name))), None);
    api.list::<CpuReaperReport, _>(Some(namespace), &params, |report| found = Some(report)).await?;
    Ok(found)
}

/// Whether they are one reap. Its time can differ by a second between the places that remember it.
pub fn is_same_reap(one: &PastReap, other: &PastReap) -> bool {
    (&one.reap.uid, &one.policy, &one.reap.result) == (&other.reap.uid, &other.policy, &other.reap.result)
}

/// The reaps of this pod. The user may have no right to some of the places, and the agents remember too.
pub async fn reaps(api: &ApiConnection, namespace: &str, pod: &str) -> Vec<PastReap> {
    let (mut found, all): (Vec<PastReap>, _) = (Vec::new(), ListParams::default());
    let mut add = |policy: String, reap: Reap| {
        let is_here = reap.pod == pod && reap.pod_namespace.as_ref().is_none_or(|theirs| theirs == namespace);
        let past = PastReap { namespace: namespace.into(), policy, reap };
        if is_here && !found.iter().any(|known| is_same_reap(known, &past)) {
            found.push(past);
        }
    };
    let mut of_policy = |policy: PolicyObject| {
        policy.status().unwrap_or_default().recent_reaps.into_iter().for_each(|reap| add(policy.id().name, reap));
    };
    let _ = api.list::<CpuReaperPolicy, _>(Some(namespace), &all, &mut of_policy).await;
    let _ = api.list::<ClusterCpuReaperPolicy, _>(None, &all, &mut of_policy).await;
    let of_report = |report: CpuReaperReport| {
        for incident in report.status.unwrap_or_default().incidents.into_iter().filter(|one| one.hold.is_none()) {
            let Incident { time, result, policy, pod, uid, node, action, evidence, .. } = incident;
            let workload = report.spec.workload.clone();
            add(policy, Reap { time, pod_namespace: None, pod, uid, node, workload, action, result, evidence });
        }
    };
    let _ = api.list::<CpuReaperReport, _>(Some(namespace), &all, of_report).await;
    found
}

/// The restarts of this pod that the reports have, newest first. There are none if the user has no right to those.
pub async fn restarts(api: &ApiConnection, namespace: &str, pod: &str) -> Vec<Restart> {
    let mut found = Vec::new();
    let of_report = |report: CpuReaperReport| {
        found.extend(report.status.unwrap_or_default().last_restarts.into_iter().filter(|it| it.pod == pod));
    };
    let _ = api.list::<CpuReaperReport, _>(Some(namespace), &ListParams::default(), of_report).await;
    found
}

/// The time and text of this pod's `Reaped` Events.
pub async fn reap_events(api: &ApiConnection, namespace: &str, pod: &str) -> Result<Vec<String>, ApiError> {
    let params =
        ListParams::default().fields(&format!("involvedObject.kind=Pod,involvedObject.name={pod},reason=Reaped"));
    let mut found = Vec::new();
    let each = |event: serde_json::Value| {
        let text = |field: &str| event[field].as_str().unwrap_or_default();
        found.push(format!("{}: {}", text("lastTimestamp"), text("message")));
    };
    api.list::<Event, _>(Some(namespace), &params, each).await?;
    Ok(found)
}

/// A `ReapHeld` Event.
#[derive(Serialize)]
pub struct HoldEvent {
    pub time: Timestamp,
    pub message: String,
}

/// The latest for each of these pods of one namespace and each policy that has held it, newest first.
pub async fn hold_events(api: &ApiConnection, pods: &[Pod]) -> Result<Vec<HoldEvent>, ApiError> {
    let (Some(namespace), mut found) = (pods.first().map(|pod| &pod.namespace), Vec::new()) else {
        return Ok(Vec::new());
    };
    let each = |event: Event| {
        let uid = event.related.as_ref().and_then(|related| related.uid.clone());
        let is_of_pod = pods.iter().any(|pod| uid.as_deref() == Some(&pod.uid));
        let subject = (uid, event.annotations().get(POLICY_ANNOTATION).cloned());
        // Times are whole seconds. Within one, the Event that was stored later is the later.
        let stored = event.resource_version().and_then(|version| version.parse::<u64>().ok());
        if let Some((time, message)) = event.last_timestamp.zip(event.message).filter(|_| is_of_pod) {
            found.push((stored, subject, HoldEvent { time: time.0, message }));
        }
    };
    api.list::<Event, _>(Some(namespace), &ListParams::default().fields("reason=ReapHeld"), each).await?;
    found.sort_by_key(|(stored, _, event)| (event.time, *stored));
    let mut latest = Vec::from_iter(
        BTreeMap::from_iter(found.into_iter().map(|(_, subject, event)| (subject, event))).into_values(),
    );
    latest.sort_by_key(|event| std::cmp::Reverse(event.time));
    Ok(latest)
}
