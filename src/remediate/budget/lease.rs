//! The names of the Leases, and budgets read and written by compare-and-swap.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::workload::{decode, encode};
use crate::model::pod::Workload;
use crate::model::policy::Policy;
use crate::model::units::ServerTime;
use crate::remediate::cluster::error::ApiError;
use crate::remediate::cluster::store::{BudgetStore, Stored};
use crate::remediate::task::Mode;
use crate::text::{digest, slug};

/// Agents of every release must agree on these names.
fn name(kind: &str, dry_run: bool, parts: &[&str]) -> String {
    let dry = if dry_run { "dry-" } else { "" };
    format!("{dry}{kind}-{}-{:016x}", slug(&parts.join("-"), 80), digest(parts))
}

pub fn workload_budget_name(workload: &Workload, mode: Mode) -> String {
    let kind = if mode == Mode::ClusterDryRun { "cluster-turns" } else { "turns" };
    name(kind, mode != Mode::Enforced, &[&workload.namespace, &workload.top.kind, &workload.top.name])
}

pub fn hourly_budget_name(policy: &Policy, dry_run: bool) -> String {
    name("hourly", dry_run, &[&policy.id.namespace, &policy.id.name])
}

/// A policy has the same one as a dry run and when enforced, since neither changes which pods are hot.
pub fn hot_replicas_name(workload: &Workload, policy: &Policy) -> String {
    name("hot", false, &[&workload.namespace, &workload.top.kind, &workload.top.name, &policy.id.name])
}

#[derive(Debug)]
pub struct Versioned<T> {
    name: String,
    stored: Stored,
    pub state: T,
}

impl<T: Default + Serialize + DeserializeOwned> Versioned<T> {
    pub async fn open(store: &impl BudgetStore, name: String) -> Result<Versioned<T>, ApiError> {
        let stored = store.load(&name).await?;
        let state = stored.text.as_deref().map_or_else(|| Ok(T::default()), |text| decode(&name, text))?;
        Ok(Versioned { name, stored, state })
    }

    /// The server's clock when it was read.
    pub fn now(&self) -> ServerTime {
        self.stored.now
    }

    /// False if someone else has written it since.
    pub async fn save(&mut self, store: &impl BudgetStore, expires: ServerTime) -> Result<bool, ApiError> {
        let version = store.store(&self.name, &self.stored, encode(&self.state), expires).await?;
        let saved = version.is_some();
        if saved {
            self.stored.version = version;
        }
        Ok(saved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{policy, replica};

    #[test]
    fn names_stay_as_released() {
        let (workload, policy) = (Workload::guess(&replica("web", 1)), policy(serde_json::json!({})));
        assert_eq!(workload_budget_name(&workload, Mode::Enforced), "turns-shop-deployment-web-5ff1d849c806608e");
        assert_eq!(workload_budget_name(&workload, Mode::DryRun), "dry-turns-shop-deployment-web-5ff1d849c806608e");
        let of_cluster = workload_budget_name(&workload, Mode::ClusterDryRun);
        assert_eq!(of_cluster, "dry-cluster-turns-shop-deployment-web-5ff1d849c806608e");
        assert_eq!(hourly_budget_name(&policy, true), "dry-hourly-shop-hot-9c282d0e9cb24686");
        assert_eq!(hot_replicas_name(&workload, &policy), "hot-shop-deployment-web-hot-d1e23ebde7daf14b");
    }
}
