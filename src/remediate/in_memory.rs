//! A cluster with no API server, for `run --from` and for replay.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::budget::claim::Claim;
use super::cluster::error::ApiError;
use super::cluster::reader::{ClusterReader, ReplicaCount};
use super::cluster::store::{BudgetStore, HotReplicas, Stored};
use super::ending::Ending;
use super::remedies::actuator::{DeploymentCount, PodActuator, PodChange, PodSwapper, Reply};
use super::remedies::replace::keep::Surroundings;
use crate::api::report::ReportStatus;
use crate::model::candidate::Candidate;
use crate::model::change::Change;
use crate::model::decision::Decision;
use crate::model::namespace::Namespace;
use crate::model::pod::{Labels, Pod, Protection, Uid, Workload};
use crate::model::policy::{Policy, PolicyId};
use crate::model::swap::Swap;
use crate::model::units::{Now, ServerTime};

#[derive(Debug, Default)]
struct Leases {
    /// Each budget's text, version and expiry.
    budgets: HashMap<String, (String, u64, ServerTime)>,
    hot_replicas: HashMap<String, BTreeMap<String, String>>,
    writes: u64,
}

pub struct InMemoryCluster {
    now: Box<dyn Fn() -> Now>,
    node: RefCell<Option<Labels>>,
    pub pods: RefCell<BTreeMap<Uid, Arc<Pod>>>,
    /// Each namespace is stored with its pods, so that a workload's replicas are found without going through every pod.
    namespaces: RefCell<HashMap<String, (Namespace, BTreeSet<Uid>)>>,
    policies: RefCell<HashMap<PolicyId, Arc<Policy>>>,
    leases: RefCell<Leases>,
    /// By namespace and workload. They have only recoveries.
    reports: RefCell<HashMap<(String, String), ReportStatus>>,
    /// Whether a removed pod still counts as a replica, standing in for its replacement.
    replaces: bool,
}

impl InMemoryCluster {
    pub fn new(now: impl Fn() -> Now + 'static, replaces: bool) -> InMemoryCluster {
        InMemoryCluster {
            now: Box::new(now),
            node: RefCell::default(),
            pods: RefCell::default(),
            namespaces: RefCell::default(),
            policies: RefCell::default(),
            leases: RefCell::default(),
            reports: RefCell::default(),
            replaces,
        }
    }

    pub fn apply(&self, change: &Change) {
        match change {
            Change::Pod(pod, namespace) => {
                let namespaces = &mut *self.namespaces.borrow_mut();
                let (known, uids) = namespaces.entry(pod.namespace.clone()).or_default();
                known.clone_from(namespace);
                uids.insert(pod.uid.clone());
                self.pods.borrow_mut().insert(pod.uid.clone(), pod.clone());
            }
            Change::PodGone(uid) => self.forget(uid),
            Change::Policy(id, Ok(policy)) => drop(self.policies.borrow_mut().insert(id.clone(), policy.clone())),
            Change::Policy(id, Err(_)) | Change::PolicyGone(id) => drop(self.policies.borrow_mut().remove(id)),
            Change::Node(labels) => drop(self.node.replace(labels.clone())),
        }
    }

    /// Keeps what a report would, as far as a guard reads it.
    pub fn remember(&self, decision: &Decision) {
        let Some(recovery) = decision.recovery((self.now)().wall) else { return };
        let workload = Workload::guess(&decision.candidate.pod);
        let key = (workload.namespace.clone(), workload.title());
        self.reports.borrow_mut().entry(key).or_default().record_recovery(decision.candidate.verdict(), &recovery);
    }

    fn forget(&self, uid: &Uid) {
        let Some(pod) = self.pods.borrow_mut().remove(uid) else { return };
        if let Some((_, uids)) = self.namespaces.borrow_mut().get_mut(&pod.namespace) {
            uids.remove(uid);
        }
    }

    fn second(&self) -> ServerTime {
        (self.now)().wall.into()
    }
}

#[async_trait(?Send)]
impl ClusterReader for InMemoryCluster {
    fn clock(&self) -> Duration {
        (self.now)().mono
    }

    fn server_time(&self) -> Result<ServerTime, ApiError> {
        Ok(self.second())
    }

    fn node_name(&self) -> &str {
        "local"
    }

    async fn paused(&self) -> Result<bool, ApiError> {
        Ok(false)
    }

    async fn pod(&self, pod: &Pod) -> Result<Option<(Arc<Pod>, String)>, ApiError> {
        Ok(self.pods.borrow().get(&pod.uid).map(|pod| (pod.clone(), String::new())))
    }

    async fn policy(&self, policy: &Policy) -> Result<Option<Arc<Policy>>, ApiError> {
        Ok(self.policies.borrow().get(&policy.id).cloned())
    }

    async fn node(&self) -> Result<Option<Labels>, ApiError> {
        Ok(self.node.borrow().clone())
    }

    async fn namespace(&self, pod: &Pod, _: &Policy) -> Result<Namespace, ApiError> {
        Ok(self.namespaces.borrow().get(&pod.namespace).map(|(namespace, _)| namespace.clone()).unwrap_or_default())
    }

    fn selects_several_namespaces(&self, policy: &Policy) -> bool {
        policy.selects_several(self.namespaces.borrow().iter().map(|(name, (facts, _))| (name.as_str(), facts.clone())))
    }

    async fn workload(&self, pod: &Pod) -> Result<Workload, ApiError> {
        Ok(Workload::guess(pod))
    }

    async fn protections(&self, _: &Pod) -> Result<Vec<Protection>, ApiError> {
        Ok(Vec::new())
    }

    async fn report(&self, pod: &Pod, workload: &Workload) -> Result<ReportStatus, ApiError> {
        Ok(self.reports.borrow().get(&(pod.namespace.clone(), workload.title())).cloned().unwrap_or_default())
    }

    async fn replica_count(&self, _: &Workload) -> Result<Option<ReplicaCount>, ApiError> {
        Ok(None)
    }

    async fn replicas(&self, workload: &Workload) -> Result<Vec<Arc<Pod>>, ApiError> {
        let (pods, namespaces) = (self.pods.borrow(), self.namespaces.borrow());
        let nearby =
            namespaces.get(&workload.namespace).into_iter().flat_map(|(_, uids)| uids).filter_map(|uid| pods.get(uid));
        let members = nearby.filter(|pod| workload.includes(pod) && !pod.terminating);
        Ok(members.cloned().collect())
    }
}

#[async_trait(?Send)]
impl BudgetStore for InMemoryCluster {
    async fn load(&self, name: &str) -> Result<Stored, ApiError> {
        let leases = self.leases.borrow();
        let (text, version) =
            leases.budgets.get(name).map(|(text, version, _)| (text.clone(), version.to_string())).unzip();
        Ok(Stored { text, version, now: self.second() })
    }

    async fn store(
        &self,
        name: &str,
        over: &Stored,
        text: String,
        expires: ServerTime,
    ) -> Result<Option<String>, ApiError> {
        let leases = &mut *self.leases.borrow_mut();
        if leases.budgets.get(name).map(|(_, version, _)| version.to_string()) != over.version {
            return Ok(None);
        }
        leases.writes += 1;
        leases.budgets.retain(|_, (.., expires)| *expires >= self.second());
        leases.budgets.insert(name.into(), (text, leases.writes, expires));
        Ok(Some(leases.writes.to_string()))
    }

    async fn hot_replicas(&self, name: &str) -> Result<HotReplicas, ApiError> {
        Ok(HotReplicas {
            markers: self.leases.borrow().hot_replicas.get(name).cloned().unwrap_or_default(),
            expires_soon: false,
        })
    }

    async fn set_markers(&self, name: &str, markers: BTreeMap<String, Option<String>>) -> Result<(), ApiError> {
        let hot_replicas = &mut self.leases.borrow_mut().hot_replicas;
        let current = hot_replicas.entry(name.into()).or_default();
        for (tag, value) in markers {
            match value {
                Some(value) => current.insert(tag, value),
                None => current.remove(&tag),
            };
        }
        hot_replicas.retain(|_, current| !current.is_empty());
        Ok(())
    }
}

#[async_trait(?Send)]
impl PodActuator for InMemoryCluster {
    async fn try_removal(&self, pod: &Pod, _: &Policy) -> Reply {
        if self.pods.borrow().contains_key(&pod.uid) { Ok(self.second()) } else { Err(Ending::Stale) }
    }

    async fn remove(&self, claim: &Claim, _: Option<&str>) -> Reply {
        let Candidate { pod, policy, .. } = &claim.turn().candidate;
        let reply = self.try_removal(pod, policy).await;
        if !claim.turn().dry_run && !self.replaces {
            self.forget(&pod.uid);
        }
        reply
    }
}

/// With no controllers a swap never gets as far as changing a pod, and a pod that the files show in one is left alone.
#[async_trait(?Send)]
impl PodSwapper for InMemoryCluster {
    fn starts_pods(&self) -> bool {
        false
    }

    async fn second_pod_obstacle(&self, _: &Pod, _: &Workload) -> Result<Option<String>, ApiError> {
        Ok(None)
    }

    async fn deployment(&self, _: &Workload) -> Result<Option<DeploymentCount>, ApiError> {
        Ok(None)
    }

    async fn surroundings(&self, _: &Workload) -> Result<Surroundings, ApiError> {
        Ok(Surroundings::default())
    }

    async fn change(&self, _: &Pod, _: PodChange<'_>, _: Option<&str>, _: bool) -> Reply {
        Ok(self.second())
    }

    async fn evict_kept(&self, _: &Pod, _: &Swap, _: &str) -> Reply {
        Err(Ending::Stale)
    }
}
