//! Whether RBAC lets the agents carry out an action.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::Api;
use kube::api::PostParams;

use crate::api::spec::Action;
use crate::k8s::requests::connection::{ApiConnection, call};
use crate::remediate::ApiError;

/// An empty `namespace` asks about all namespaces.
pub async fn may(connection: &ApiConnection, action: Action, namespace: &str) -> Result<bool, ApiError> {
    let needed: &[(&str, Option<&str>)] = match action {
        Action::Evict => &[("create", Some("eviction"))],
        Action::Delete => &[("delete", None)],
        Action::Replace => &[("patch", None), ("create", Some("eviction"))],
    };
    for (verb, subresource) in needed {
        let attributes = ResourceAttributes {
            namespace: Some(namespace.into()),
            resource: Some("pods".into()),
            subresource: subresource.map(String::from),
            verb: Some((*verb).into()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        match call(Api::all(connection.client.clone()).create(&PostParams::default(), &review)).await {
            Ok(answer) if !answer.status.as_ref().is_some_and(|status| status.allowed) => return Ok(false),
            // A cluster can withhold the right to ask, and the status must be written all the same.
            Err(failure) if !failure.is(403) => return Err(failure),
            _ => {}
        }
    }
    Ok(true)
}
