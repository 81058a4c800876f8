//! The budgets and the markers of hot replicas, kept in the annotations of Leases.

use std::collections::BTreeMap;

use async_trait::async_trait;
use backon::Retryable;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde::de::IgnoredAny;
use serde_json::json;

use super::kube_cluster::KubeCluster;
use crate::api::units::Seconds;
use crate::k8s::requests::connection::{call, get};
use crate::k8s::requests::retry::AFTER_CONFLICT;
use crate::model::units::ServerTime;
use crate::remediate::{ApiError, BudgetStore, HotReplicas, Stored};
use crate::remediate::{decode, encode};

pub const LABEL: &str = "reaper.cpu.limit.check/ledger";
const STATE: &str = "reaper.cpu.limit.check/state";
/// Unix seconds after which any agent may delete the Lease.
const EXPIRES: &str = "reaper.cpu.limit.check/expires";
/// The prefix is short, because a Lease has one annotation for each hot replica.
const MARKER_PREFIX: &str = "hot/";
/// A Lease of hot replicas is deleted with its last marker. This is for one whose nodes have all died.
const MARKERS_LAST: Seconds = Seconds(24 * 3600);

pub fn expires(lease: &Lease) -> Option<ServerTime> {
    lease.annotations().get(EXPIRES)?.parse().ok().map(ServerTime)
}

pub fn hot_replicas(lease: &Lease) -> HotReplicas {
    let markers = lease
        .annotations()
        .iter()
        .filter_map(|(key, value)| Some((key.strip_prefix(MARKER_PREFIX)?.into(), value.clone())));
    HotReplicas { markers: markers.collect(), expires_soon: false }
}

/// A Lease that has lost its state reads as unreadable, not as a fresh budget.
fn state(lease: &Lease) -> String {
    lease.annotations().get(STATE).cloned().unwrap_or_default()
}

fn lease(name: &str, resource_version: Option<String>, annotations: BTreeMap<String, String>) -> Lease {
    let labels = [(LABEL.into(), "true".into()), ("app.kubernetes.io/managed-by".into(), "cpu-reaper".into())];
    let metadata = ObjectMeta {
        name: Some(name.into()),
        resource_version,
        labels: Some(labels.into()),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    };
    Lease { metadata, spec: None }
}

impl KubeCluster {
    pub(in crate::k8s) fn leases(&self) -> Api<Lease> {
        self.connection.api(&self.namespace)
    }

    /// False if someone has written it since `resource_version`.
    pub(in crate::k8s) async fn delete_lease(
        &self,
        name: &str,
        resource_version: Option<String>,
    ) -> Result<bool, ApiError> {
        let params = DeleteParams::default().preconditions(Preconditions { resource_version, uid: None });
        match call(self.leases().delete(name, &params)).await {
            Err(failure) if failure.is(409) => Ok(false),
            Err(failure) if !failure.is(404) => Err(failure),
            _ => Ok(true),
        }
    }
}

#[async_trait(?Send)]
impl BudgetStore for KubeCluster {
    async fn load(&self, name: &str) -> Result<Stored, ApiError> {
        let lease = get(&self.leases(), name).await?;
        let version = lease.as_ref().and_then(Lease::resource_version);
        Ok(Stored { text: lease.as_ref().map(state), version, now: self.connection.server_time()? })
    }

    async fn store(
        &self,
        name: &str,
        over: &Stored,
        text: String,
        expires: ServerTime,
    ) -> Result<Option<String>, ApiError> {
        let lease =
            lease(name, over.version.clone(), [(STATE.into(), text), (EXPIRES.into(), expires.0.to_string())].into());
        let written = match &over.version {
            Some(_) if expires < over.now => {
                return Ok(self.delete_lease(name, over.version.clone()).await?.then(String::new));
            }
            Some(_) => call(self.leases().replace(name, &PostParams::default(), &lease)).await,
            None => call(self.leases().create(&PostParams::default(), &lease)).await,
        };
        match written {
            Ok(lease) => {
                self.written.borrow_mut().insert(name.into(), expires);
                self.wrote.notify_one();
                Ok(lease.resource_version())
            }
            Err(failure) if failure.is(409) => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    async fn hot_replicas(&self, name: &str) -> Result<HotReplicas, ApiError> {
        let Some(lease) = get(&self.leases(), name).await? else { return Ok(HotReplicas::default()) };
        decode::<IgnoredAny>(name, &state(&lease))?;
        let expires_soon = expires(&lease) < Some(self.connection.server_time()? + Seconds(MARKERS_LAST.0 / 2));
        Ok(HotReplicas { expires_soon, ..hot_replicas(&lease) })
    }

    async fn set_markers(&self, name: &str, markers: BTreeMap<String, Option<String>>) -> Result<(), ApiError> {
        let adds = markers.values().any(Option::is_some);
        let mut changes: BTreeMap<_, _> =
            markers.into_iter().map(|(tag, value)| (format!("{MARKER_PREFIX}{tag}"), value)).collect();
        if adds {
            changes.insert(EXPIRES.into(), Some((self.connection.server_time()? + MARKERS_LAST).0.to_string()));
        }
        let patch = Patch::Merge(json!({"metadata": {"annotations": changes}}));
        changes.insert(STATE.into(), Some(encode(&json!({}))));
        let fresh = lease(name, None, changes.into_iter().filter_map(|(key, value)| Some((key, value?))).collect());
        let patch_or_create = || async {
            match call(self.leases().patch(name, &PatchParams::default(), &patch)).await {
                Ok(lease) if hot_replicas(&lease).markers.is_empty() => {
                    self.delete_lease(name, lease.resource_version()).await.map(drop)
                }
                Err(failure) if failure.is(404) && adds => {
                    call(self.leases().create(&PostParams::default(), &fresh)).await.map(drop)
                }
                Err(failure) if !failure.is(404) => Err(failure),
                _ => Ok(()),
            }
        };
        patch_or_create.retry(AFTER_CONFLICT.with_max_times(2)).when(|failure| failure.is(409)).await
    }
}
