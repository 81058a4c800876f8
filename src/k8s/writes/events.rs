//! A decision as Kubernetes Events.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};

use crate::api::spec::{API_VERSION, KIND};
use crate::api::status::whole_second;
use crate::k8s::cluster::kube_cluster::KubeCluster;
use crate::k8s::requests::connection::call;
use crate::model::decision::Decision;
use crate::model::pod::Owner;
use crate::remediate::ApiError;
use crate::text::{digest, slug, truncate};

/// The annotation that names an Event's policy.
pub const POLICY_ANNOTATION: &str = "reaper.cpu.limit.check/policy";
const MAX_MESSAGE_BYTES: usize = 1024;

/// A hold goes on the workload, and a restart on the pod too. A reap goes on the pod, the workload and the policy, which outlive it.
pub async fn write(cluster: &KubeCluster, decision: &Decision, at: Timestamp) -> Result<(), ApiError> {
    let Some((reason, message)) = decision.event() else { return Ok(()) };
    let (pod, policy) = (&decision.candidate.pod, &decision.candidate.policy);
    let itself = pod.reference();
    let mut subjects =
        vec![decision.workload.as_ref().map_or_else(|| itself.clone(), |workload| workload.subject(pod))];
    subjects.extend((decision.is_reap() || decision.is_restart()).then(|| itself.clone()));
    if decision.is_reap() {
        // An Event in the pod's namespace cannot be about an object that is in none.
        subjects.extend((!policy.id.is_cluster()).then(|| Owner {
            api_version: API_VERSION.into(),
            kind: KIND.into(),
            name: policy.id.name.clone(),
            uid: policy.uid.to_string(),
        }));
    }
    subjects.dedup();
    let reference = |subject: &Owner| ObjectReference {
        api_version: Some(subject.api_version.clone()),
        kind: Some(subject.kind.clone()),
        namespace: Some(pod.namespace.clone()),
        name: Some(subject.name.clone()),
        uid: Some(subject.uid.clone()),
        ..ObjectReference::default()
    };
    let at = whole_second(at);
    for subject in &subjects {
        // The same name on a retry, so that a lost answer makes no second Event.
        let name = format!(
            "{}-{:016x}",
            slug(&subject.name, 200),
            digest(&[&subject.kind, &pod.uid, &message, &at.to_string()])
        );
        let event = Event {
            metadata: ObjectMeta {
                name: Some(name.trim_start_matches('-').into()),
                annotations: Some([(POLICY_ANNOTATION.into(), policy.id.name.clone())].into()),
                ..ObjectMeta::default()
            },
            involved_object: reference(subject),
            related: Some(reference(&itself)),
            type_: Some("Warning".into()),
            reason: Some(reason.into()),
            action: Some(policy.spec.action.name().into()),
            message: Some(truncate(&message, MAX_MESSAGE_BYTES).into()),
            count: Some(1),
            first_timestamp: Some(Time(at)),
            last_timestamp: Some(Time(at)),
            source: Some(EventSource { component: Some("cpu-reaper".into()), host: Some(cluster.node.clone()) }),
            reporting_component: Some("cpu-reaper".into()),
            reporting_instance: Some(truncate(&cluster.node, 128).into()),
            ..Event::default()
        };
        match call(cluster.connection.api(&pod.namespace).create(&PostParams::default(), &event)).await {
            Err(failure) if failure.has_cause("NamespaceTerminating") => return Ok(()),
            Err(failure) if !failure.is(409) && !failure.is(404) => return Err(failure),
            _ => {}
        }
    }
    Ok(())
}
