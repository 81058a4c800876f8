//! A decision as Kubernetes Events.

use http::Method;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Failure, KubeCluster, escape};
use crate::api::spec::{API_VERSION, KIND};
use crate::api::status::whole_second;
use crate::model::decision::Decision;
use crate::model::pod::Owner;
use crate::remediate::ClusterReader;
use crate::text::{digest, slug, truncate};

const MAX_MESSAGE_BYTES: usize = 1024;

/// A hold goes on the workload. A reap goes on the pod, the workload and the policy, which outlive it.
pub async fn write(cluster: &KubeCluster, decision: &Decision, at: Timestamp) -> Result<(), Failure> {
    let Some((reason, message)) = decision.event() else { return Ok(()) };
    let (pod, policy) = (&decision.candidate.pod, &decision.candidate.policy);
    let subject = |api_version: &str, kind: &str, name: &str, uid: &str| Owner {
        api_version: api_version.into(),
        kind: kind.into(),
        name: name.into(),
        uid: uid.into(),
    };
    let itself = subject("v1", "Pod", &pod.name, &pod.uid);
    let workload = match &decision.workload {
        Some(workload) => Some(workload.clone()),
        None => cluster.workload(pod).await.ok(),
    };
    // A static pod's controller is its Node, which is in no namespace.
    let mut subjects =
        vec![workload.filter(|_| !pod.is_static).map_or_else(|| itself.clone(), |workload| workload.top)];
    if decision.is_reap() {
        subjects.extend([itself.clone(), subject(API_VERSION, KIND, &policy.id.name, &policy.uid)]);
        subjects.dedup();
    }
    let reference = |subject: &Owner| -> Value {
        json!({"apiVersion": subject.api_version, "kind": subject.kind, "namespace": pod.namespace, "name": subject.name, "uid": subject.uid})
    };
    let at = whole_second(at).to_string();
    for subject in &subjects {
        // The same name on a retry, so that a lost answer makes no second Event.
        let name = format!("{}-{:016x}", slug(&subject.name, 200), digest(&[&subject.kind, &pod.uid, &message, &at]));
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name.trim_start_matches('-')},
            "involvedObject": reference(subject),
            "related": reference(&itself),
            "type": "Warning",
            "reason": reason,
            "action": policy.spec.action.name(),
            "message": truncate(&message, MAX_MESSAGE_BYTES),
            "count": 1,
            "firstTimestamp": at,
            "lastTimestamp": at,
            "source": {"component": "cpu-reaper", "host": cluster.node},
            "reportingComponent": "cpu-reaper",
            "reportingInstance": truncate(&cluster.node, 128),
        });
        let path = format!("/api/v1/namespaces/{}/events", escape(&pod.namespace));
        match cluster.api.call::<IgnoredAny>(Method::POST, &path, Some(&event)).await {
            Err(failure) if failure.causes.iter().any(|cause| cause == "NamespaceTerminating") => return Ok(()),
            Err(failure) if !failure.is(409) && !failure.is(404) => return Err(failure),
            _ => {}
        }
    }
    Ok(())
}
