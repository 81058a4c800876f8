//! Eviction and deletion, and what each answer means.

use async_trait::async_trait;
use k8s_openapi::api::core::v1 as core;
use kube::api::{DeleteParams, PostParams, Preconditions};
use serde::de::IgnoredAny;
use serde_json::json;

use super::kube_cluster::KubeCluster;
use crate::api::spec::Action;
use crate::api::units::Seconds;
use crate::k8s::requests::connection::call;
use crate::k8s::requests::transport::add_query;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::objects::meta::Object;
use crate::remediate::{ApiError, Claim, Ending, PodActuator, Reply};

#[async_trait(?Send)]
impl PodActuator for KubeCluster {
    async fn try_removal(&self, pod: &Pod, policy: &Policy) -> Reply {
        self.reply(
            pod,
            self.send_removal(pod, None, policy.spec.action, pod.grace_period(policy.spec.grace_period_seconds), true)
                .await,
            true,
        )
    }

    async fn remove(&self, claim: &Claim, version: Option<&str>) -> Reply {
        let (Candidate { pod, policy, .. }, dry_run) = (&claim.turn().candidate, claim.turn().dry_run);
        let version = self.precondition(pod, version, claim.turn().replacement_wait.is_some());
        let grace = pod.grace_period(policy.spec.grace_period_seconds);
        self.reply(pod, self.send_removal(pod, version, policy.spec.action, grace, dry_run).await, dry_run)
    }
}

impl KubeCluster {
    /// The resource version that the request demands, if any. Its UID rules out another pod either way. A request that
    /// ends a swap always demands one, since a pod that has just gone back to its ReplicaSet may lose its replacement.
    pub(in crate::k8s) fn precondition<'a>(
        &self,
        pod: &Pod,
        version: Option<&'a str>,
        ends_swap: bool,
    ) -> Option<&'a str> {
        version.filter(|_| ends_swap || !self.updates.borrow().keeps_changing(&pod.uid))
    }

    pub(in crate::k8s) async fn send_removal(
        &self,
        pod: &Pod,
        version: Option<&str>,
        action: Action,
        grace: Seconds,
        dry_run: bool,
    ) -> Result<IgnoredAny, ApiError> {
        let pods = self.connection.read_as::<core::Pod, Object>(Some(&pod.namespace));
        let (uid, resource_version) = (Some(pod.uid.to_string()), version.map(str::to_owned));
        let grace = Some(grace.0).filter(|grace| *grace != i64::from(pod.grace_seconds));
        let options = DeleteParams {
            dry_run,
            grace_period_seconds: grace.and_then(|grace| grace.try_into().ok()),
            preconditions: Some(Preconditions { uid, resource_version }),
            ..DeleteParams::default()
        };
        match action {
            Action::Evict | Action::Replace => {
                // kube's own `evict` does not name the version of the Eviction.
                let metadata = json!({"name": pod.name, "namespace": pod.namespace});
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
                let params = PostParams { dry_run, field_manager: None };
                call(pods.create_subresource("eviction", &pod.name, &params, &eviction)).await
            }
            Action::Delete => {
                let mut request = kube::core::Request::new(pods.resource_url())
                    .delete(&pod.name, &options)
                    .map_err(kube::Error::BuildRequest)?;
                if dry_run {
                    // The server obeys only the body, but the audit log shows only the query.
                    add_query(&mut request, "dryRun=All")?;
                }
                call(self.connection.client.request(request)).await
            }
        }
    }

    pub(in crate::k8s) fn reply(&self, pod: &Pod, answer: Result<IgnoredAny, ApiError>, dry_run: bool) -> Reply {
        if answer.as_ref().is_err_and(|failure| failure.is(409)) {
            self.updates.borrow_mut().note_conflict(&pod.uid);
        }
        answer.and_then(|_| self.connection.server_time()).map_err(|failure| match meaning(failure) {
            Ending::Unknown(hold) if dry_run => Ending::Failed(hold),
            Ending::TakenOver(hold) if dry_run => Ending::Refused(hold),
            Ending::Refused(hold) if hold.reason == Reason::DisruptionBudget && !pod.ready => {
                Ending::Refused(hold.with_advice(
                    "It is not Ready: set unhealthyPodEvictionPolicy: AlwaysAllow in the PodDisruptionBudget.",
                ))
            }
            ending => ending,
        })
    }
}

fn meaning(failure: ApiError) -> Ending {
    let refused = |reason| Ending::Refused(Hold::new(reason, failure.message.clone()));
    match failure.code {
        Some(429) if failure.has_cause("DisruptionBudget") => refused(Reason::DisruptionBudget),
        Some(429) if failure.message.starts_with("admission webhook ") => Ending::TakenOver(
            Hold::new(Reason::Denied, failure.message)
                .with_advice("The webhook's controller may be moving it instead. If it stays hot, restart it by hand."),
        ),
        Some(500) if failure.message.contains("more than one PodDisruptionBudget") => {
            refused(Reason::ConflictingBudgets)
        }
        Some(404 | 409) => Ending::Stale,
        // Admission webhooks deny with 400 unless they choose otherwise.
        Some(400 | 403 | 422) => refused(Reason::Denied),
        // Among them a 429 with no cause: the server is shedding load, and says when to come back.
        Some(300..500) => Ending::Failed(failure.into()),
        Some(500) if failure.message.contains("failed calling webhook") => Ending::Failed(failure.into()),
        _ => Ending::Unknown(failure.into()),
    }
}
