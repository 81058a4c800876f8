//! The controllers above a pod, and our protective annotations on them.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use kube::core::ApiResource;

use crate::k8s::requests::connection::{ApiConnection, get};
use crate::model::pod::{Owner, Pod, Protection, Workload};
use crate::objects::meta::{Meta, Object};
use crate::objects::pod::protection;
use crate::remediate::ApiError;

/// Only the built-in kinds are read: the agent has no rights to any other.
pub fn built_in(owner: &Owner) -> Option<ApiResource> {
    let kinds = [
        ApiResource::erase::<ReplicaSet>(&()),
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<StatefulSet>(&()),
        ApiResource::erase::<DaemonSet>(&()),
        ApiResource::erase::<Job>(&()),
        ApiResource::erase::<CronJob>(&()),
    ];
    kinds.into_iter().find(|known| known.api_version == owner.api_version && known.kind == owner.kind)
}

async fn metadata(connection: &ApiConnection, namespace: &str, owner: &Owner) -> Result<Option<Meta>, ApiError> {
    let Some(resource) = built_in(owner) else { return Ok(None) };
    Ok(get(&connection.slim::<Object>(&resource, Some(namespace)), &owner.name).await?.map(|slim| slim.object.metadata))
}

/// The protective annotations of the pod's controllers, from the top: a Deployment's, and then its ReplicaSet's.
pub async fn protections(connection: &ApiConnection, pod: &Pod) -> Result<Vec<Protection>, ApiError> {
    let pod = pod.before_swap();
    let Some(owner) = &pod.owner else { return Ok(Vec::new()) };
    let mut direct = metadata(connection, &pod.namespace, owner).await?;
    let above = match &direct {
        Some(direct) => direct.controller(),
        // A rollout can delete the ReplicaSet that a swapped or kept pod came from.
        None => Some(Workload::guess(&pod).top).filter(|top| top != owner),
    };
    let mut found = Vec::new();
    if let Some(above) = above
        && let Some(top) = metadata(connection, &pod.namespace, &above).await?
    {
        found.push(protection(&above.kind, &top));
        direct.iter_mut().for_each(Meta::drop_copies_from_deployment);
    }
    found.extend(direct.map(|direct| protection(&owner.kind, &direct)));
    Ok(found)
}
