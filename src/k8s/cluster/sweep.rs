//! Deletes the Leases that no longer matter.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::ListParams;
use tokio::time::{Instant, sleep_until};

use super::kube_cluster::KubeCluster;
use super::leases::{LABEL, expires, hot_replicas};
use crate::api::units::Seconds;
use crate::k8s::requests::connection::get;
use crate::k8s::requests::retry::Backoff;
use crate::remediate::{ApiError, HotMarker};

impl KubeCluster {
    /// Never returns. Deletes each Lease that this agent was the last to write, when the Lease expires. At the start,
    /// and then every hour or two, it also deletes the expired Leases that other agents left, and gives this node's
    /// markers to `adopt`.
    pub async fn sweep(&self, adopt: impl Fn(HotMarker)) {
        let (mut next_round, mut backoff, mut failing) = (Instant::now(), Backoff::default(), false);
        loop {
            let result = if next_round <= Instant::now() {
                let swept = self.sweep_all(&adopt).await;
                swept.map(|()| next_round = Instant::now() + Duration::from_secs(fastrand::u64(3600..7200)))
            } else {
                self.sweep_own().await
            };
            if let Err(failure) = result {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!(namespace = self.namespace, cause = failure.to_string(), "cannot sweep Leases");
                }
                backoff.wait(&failure).await;
                continue;
            }
            (backoff, failing) = (Backoff::default(), false);
            let soonest = self.written.borrow().values().min().copied().zip(self.connection.server_time().ok());
            let own = soonest.map(|(expires, now)| {
                Instant::now() + (expires - now + Seconds(1)).clamp(Seconds(1), Seconds(7200)).duration()
            });
            tokio::select! {
                () = sleep_until(own.map_or(next_round, |own| own.min(next_round))) => {}
                () = self.wrote.notified() => {}
            }
        }
    }

    async fn sweep_all(&self, adopt: &impl Fn(HotMarker)) -> Result<(), ApiError> {
        let mut expired = Vec::new();
        let each = |lease: Lease| {
            hot_replicas(&lease).markers_of(&lease.name_any(), &self.node).into_iter().for_each(adopt);
            expired.extend(self.has_expired(&lease).then(|| (lease.name_any(), lease.resource_version())));
        };
        self.connection.list::<Lease, _>(Some(&self.namespace), &ListParams::default().labels(LABEL), each).await?;
        for (name, version) in expired {
            self.delete_lease(&name, version).await?;
        }
        Ok(())
    }

    async fn sweep_own(&self) -> Result<(), ApiError> {
        let now = self.connection.server_time()?;
        let due: Vec<String> =
            self.written.borrow().iter().filter(|(_, expires)| **expires < now).map(|(name, _)| name.clone()).collect();
        for name in due {
            // If the Lease has not expired, another agent has written it since, and that agent will delete it.
            if let Some(lease) = get(&self.leases(), &name).await?.filter(|lease| self.has_expired(lease)) {
                self.delete_lease(&name, lease.resource_version()).await?;
            }
            self.written.borrow_mut().retain(|other, expires| *other != name || *expires >= now);
        }
        Ok(())
    }

    fn has_expired(&self, lease: &Lease) -> bool {
        expires(lease).zip(self.connection.server_time().ok()).is_some_and(|(expires, now)| expires < now)
    }
}
