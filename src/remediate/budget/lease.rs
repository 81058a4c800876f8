//! Budgets as Leases: their names, their format, and reading and writing them by compare-and-swap.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::candidate::Candidate;
use crate::model::pod::Workload;
use crate::model::policy::Policy;
use crate::model::units::ServerTime;
use crate::remediate::cluster::error::ApiError;
use crate::remediate::cluster::store::{BudgetStore, Stored};
use crate::text::{digest, slug};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    #[serde(flatten)]
    state: T,
}

pub fn encode(state: &impl Serialize) -> String {
    serde_json::to_string(&Envelope { version: FORMAT, state }).expect("budgets hold only strings and numbers")
}

pub fn decode<T: DeserializeOwned>(lease: &str, text: &str) -> Result<T, ApiError> {
    #[derive(Deserialize)]
    struct Anything {}
    let unreadable = |why: String, advice| ApiError {
        advice: Some(advice),
        ..ApiError::new(format!("cannot read the Lease {lease}: {why}"))
    };
    let corrupt = |why: String| unreadable(why, "Delete that Lease in the agents' namespace; they make a new one.");
    match serde_json::from_str::<Envelope<Anything>>(text).map_err(|error| corrupt(error.to_string()))?.version {
        FORMAT => serde_json::from_str(text).map_err(|error| corrupt(error.to_string())),
        0 => Err(corrupt("no format has version 0".into())),
        later => Err(unreadable(
            format!("its format is version {later}, and this agent reads version {FORMAT}"),
            "Upgrade this agent: a later release wrote the Lease.",
        )),
    }
}

/// Attempts of one mode share a workload's budget. A namespace's dry run must not hide what a cluster-wide one would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Enforced,
    DryRun,
    ClusterDryRun,
}

impl Mode {
    pub fn of(candidate: &Candidate, dry_run: bool) -> Mode {
        match (dry_run, candidate.policy.id.is_cluster()) {
            (false, _) => Mode::Enforced,
            (true, false) => Mode::DryRun,
            (true, true) => Mode::ClusterDryRun,
        }
    }
}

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
    pub async fn open(store: &dyn BudgetStore, name: String) -> Result<Versioned<T>, ApiError> {
        let stored = store.load(&name).await?;
        let state = stored.text.as_deref().map_or_else(|| Ok(T::default()), |text| decode(&name, text))?;
        Ok(Versioned { name, stored, state })
    }

    /// The server's clock when it was read.
    pub fn now(&self) -> ServerTime {
        self.stored.now
    }

    /// False if someone else has written it since.
    pub async fn save(&mut self, store: &dyn BudgetStore, expires: ServerTime) -> Result<bool, ApiError> {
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
