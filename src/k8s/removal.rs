//! Eviction and deletion, and what each answer means.

use http::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Failure, KubeCluster, escape, pods_path};
use crate::api::spec::Action;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::model::units::ServerTime;
use crate::remediate::Reply;

impl KubeCluster {
    pub(super) async fn remove_pod(&self, pod: &Pod, version: Option<&str>, policy: &Policy, dry_run: bool) -> Reply {
        let options = json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "preconditions": {"uid": pod.uid, "resourceVersion": version},
            "gracePeriodSeconds": policy.spec.grace_period_seconds,
            "dryRun": dry_run.then_some(["All"]),
        });
        let path = format!("{}/{}", pods_path(&pod.namespace), escape(&pod.name));
        // Admission and the audit log see the query; a DELETE obeys only the body.
        let query = if dry_run { "?dryRun=All" } else { "" };
        let answer: Result<IgnoredAny, Failure> = match policy.spec.action {
            Action::Delete => self.api.call(Method::DELETE, &format!("{path}{query}"), Some(&options)).await,
            Action::Evict => {
                let metadata = json!({"name": pod.name, "namespace": pod.namespace});
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
                self.api.call(Method::POST, &format!("{path}/eviction{query}"), Some(&eviction)).await
            }
        };
        match answer.map_err(meaning) {
            Ok(_) => {}
            Err(Reply::Unknown(error)) if dry_run => return Reply::Failed(error),
            Err(reply) => return reply,
        }
        self.api.server_time().map_or_else(|failure| Reply::Unknown(failure.into()), |now| Reply::Done(ServerTime(now)))
    }
}

fn meaning(failure: Failure) -> Reply {
    let refused = |reason| Reply::Refused(Hold::new(reason, failure.message.clone()));
    match failure.code {
        Some(429) if failure.causes.iter().any(|cause| cause == "DisruptionBudget") => {
            refused(Reason::DisruptionBudget)
        }
        Some(500) if failure.message.contains("more than one PodDisruptionBudget") => {
            refused(Reason::ConflictingBudgets)
        }
        Some(404) => Reply::Gone,
        Some(409) => Reply::Changed,
        // Admission webhooks deny with 400 unless they choose otherwise.
        Some(400 | 403 | 422) => refused(Reason::Denied),
        // Among them a 429 with no cause: the server is shedding load, and says when to come back.
        Some(300..500) => Reply::Failed(failure.into()),
        Some(500) if failure.message.contains("failed calling webhook") => Reply::Failed(failure.into()),
        _ => Reply::Unknown(failure.into()),
    }
}
