//! Ledgers and censuses, kept in the annotations of Leases.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{Failure, KubeCluster, escape};
use crate::k8s::watch::pause;
use crate::model::units::ServerTime;
use crate::remediate::budget::{decode, encode};
use crate::remediate::{ApiError, HotMarker, HotReplicas, Stored};

const LABEL: &str = "reaper.cpu.limit.check/ledger";
const STATE: &str = "reaper.cpu.limit.check/state";
/// Unix seconds after which any agent may delete the Lease.
const EXPIRES: &str = "reaper.cpu.limit.check/expires";
/// The prefix of a census's marks. It is short, as there is one for each hot replica.
const MARK: &str = "hot/";
/// A census is deleted with its last mark. This is for one whose nodes have all died.
const CENSUS_LIFE: i64 = 24 * 3600;

#[derive(Deserialize)]
struct Lease {
    metadata: LeaseMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeaseMeta {
    name: String,
    resource_version: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

impl Lease {
    fn expires(&self) -> Option<i64> {
        self.metadata.annotations.get(EXPIRES)?.parse().ok()
    }

    fn hot_replicas(&self) -> HotReplicas {
        let annotations = self.metadata.annotations.iter();
        let markers = annotations.filter_map(|(key, value)| Some((key.strip_prefix(MARK)?.into(), value.clone())));
        HotReplicas { markers: markers.collect(), expires_soon: false }
    }
}

fn lease(name: &str, version: Option<&str>, annotations: &Value) -> Value {
    let labels = json!({LABEL: "true", "app.kubernetes.io/managed-by": "cpu-reaper"});
    let metadata = json!({"name": name, "resourceVersion": version, "labels": labels, "annotations": annotations});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
}

impl KubeCluster {
    fn leases(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", escape(&self.namespace))
    }

    fn lease_path(&self, name: &str) -> String {
        format!("{}/{}", self.leases(), escape(name))
    }

    pub(super) async fn load_lease(&self, name: &str) -> Result<Stored, ApiError> {
        let lease: Option<Lease> = self.api.get(&self.lease_path(name)).await?;
        // A Lease that has lost its state reads as unreadable, not as a fresh budget.
        let read = |Lease { mut metadata }| {
            (metadata.annotations.remove(STATE).unwrap_or_default(), metadata.resource_version)
        };
        let (text, version) = lease.map(read).unzip();
        Ok(Stored { text, version, now: ServerTime(self.api.server_time()?) })
    }

    pub(super) async fn store_lease(
        &self,
        name: &str,
        over: &Stored,
        text: String,
        expires: i64,
    ) -> Result<Option<String>, ApiError> {
        let body = lease(name, over.version.as_deref(), &json!({STATE: text, EXPIRES: expires.to_string()}));
        let written: Result<Lease, Failure> = match &over.version {
            Some(version) if expires < over.now.0 => {
                return Ok(self.delete_lease(name, version).await?.then(String::new));
            }
            Some(_) => self.api.call(Method::PUT, &self.lease_path(name), Some(&body)).await,
            None => self.api.call(Method::POST, &self.leases(), Some(&body)).await,
        };
        match written {
            Ok(lease) => {
                self.written.borrow_mut().insert(name.into(), expires);
                self.wrote.notify_one();
                Ok(Some(lease.metadata.resource_version))
            }
            Err(failure) if failure.is(409) => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }

    /// False if someone has written it since `version`.
    async fn delete_lease(&self, name: &str, version: &str) -> Result<bool, Failure> {
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"resourceVersion": version}});
        match self.api.call::<IgnoredAny>(Method::DELETE, &self.lease_path(name), Some(&options)).await {
            Err(failure) if failure.is(409) => Ok(false),
            Err(failure) if !failure.is(404) => Err(failure),
            _ => Ok(true),
        }
    }

    pub(super) async fn load_census(&self, name: &str) -> Result<HotReplicas, ApiError> {
        let Some(lease) = self.api.get::<Lease>(&self.lease_path(name)).await? else {
            return Ok(HotReplicas::default());
        };
        let state = lease.metadata.annotations.get(STATE).map_or("", String::as_str);
        decode::<IgnoredAny>(state).map_err(|why| ApiError::new(format!("cannot read the Lease {name}: {why}")))?;
        Ok(HotReplicas {
            expires_soon: lease.expires() < Some(self.api.server_time()? + CENSUS_LIFE / 2),
            ..lease.hot_replicas()
        })
    }

    pub(super) async fn amend_census(
        &self,
        name: &str,
        markers: BTreeMap<String, Option<String>>,
    ) -> Result<(), ApiError> {
        let adds = markers.values().any(Option::is_some);
        let mut annotations: Value = markers.into_iter().map(|(tag, value)| (format!("{MARK}{tag}"), value)).collect();
        if adds {
            annotations[EXPIRES] = (self.api.server_time()? + CENSUS_LIFE).to_string().into();
        }
        let patch = json!({"metadata": {"annotations": annotations}});
        annotations[STATE] = encode(&json!({})).into();
        for _ in 0..3 {
            match self.api.call::<Lease>(Method::PATCH, &self.lease_path(name), Some(&patch)).await {
                Ok(lease) if lease.hot_replicas().markers.is_empty() => {
                    return Ok(self.delete_lease(name, &lease.metadata.resource_version).await.map(drop)?);
                }
                Ok(_) => return Ok(()),
                Err(failure) if failure.is(404) && !adds => return Ok(()),
                Err(failure) if failure.is(404) => {}
                Err(failure) => return Err(failure.into()),
            }
            match self
                .api
                .call::<IgnoredAny>(Method::POST, &self.leases(), Some(&lease(name, None, &annotations)))
                .await
            {
                Err(failure) if failure.is(409) => {}
                created => return Ok(created.map(drop)?),
            }
        }
        Err(ApiError::new(format!("the Lease {name} keeps being made and deleted")))
    }

    /// Never returns. Deletes the Leases that this agent wrote last as they expire; and at the start,
    /// then every hour or two, those that other agents left. `adopt` gets this node's census marks.
    pub async fn sweep(&self, adopt: impl Fn(HotMarker)) {
        let mut next_round = Instant::now();
        let mut failures = 0;
        loop {
            let result = if next_round <= Instant::now() {
                let swept = self.sweep_all(&adopt).await;
                swept.map(|()| next_round = Instant::now() + Duration::from_secs(fastrand::u64(3600..7200)))
            } else {
                self.sweep_own().await
            };
            if let Err(failure) = result {
                if failures == 0 {
                    tracing::warn!(namespace = self.namespace, cause = failure.to_string(), "cannot sweep Leases");
                }
                pause(failures, &failure).await;
                failures += 1;
                continue;
            }
            failures = 0;
            let soonest = self.written.borrow().values().min().copied().zip(self.api.server_time().ok());
            let own = soonest.map(|(expires, now)| {
                Instant::now() + Duration::from_secs((expires - now + 1).clamp(1, 7200).unsigned_abs())
            });
            tokio::select! {
                () = sleep_until(own.map_or(next_round, |own| own.min(next_round))) => {}
                () = self.wrote.notified() => {}
            }
        }
    }

    async fn sweep_all(&self, adopt: &impl Fn(HotMarker)) -> Result<(), Failure> {
        let mut expired = Vec::new();
        let each = |lease: Lease| {
            lease.hot_replicas().markers_of(&lease.metadata.name, &self.node).into_iter().for_each(adopt);
            expired.extend(self.has_expired(&lease).then_some((lease.metadata.name, lease.metadata.resource_version)));
        };
        self.api.list(&format!("{}?labelSelector={}", self.leases(), escape(LABEL)), each).await?;
        for (name, version) in expired {
            self.delete_lease(&name, &version).await?;
        }
        Ok(())
    }

    async fn sweep_own(&self) -> Result<(), Failure> {
        let now = self.api.server_time()?;
        let due: Vec<String> =
            self.written.borrow().iter().filter(|(_, expires)| **expires < now).map(|(name, _)| name.clone()).collect();
        for name in due {
            // If it has not expired, another agent has written it since, and will sweep it.
            if let Some(lease) = self.api.get(&self.lease_path(&name)).await?.filter(|lease| self.has_expired(lease)) {
                self.delete_lease(&name, &lease.metadata.resource_version).await?;
            }
            self.written.borrow_mut().retain(|other, expires| *other != name || *expires >= now);
        }
        Ok(())
    }

    fn has_expired(&self, lease: &Lease) -> bool {
        lease.expires().zip(self.api.server_time().ok()).is_some_and(|(expires, now)| expires < now)
    }
}
