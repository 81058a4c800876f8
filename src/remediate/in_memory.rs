//! A world with no API server, for `run --from` and for replay.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crate::detect::detector::Change;
use crate::model::pod::{Labels, Pod, Uid, Workload};
use crate::model::policy::{Policy, PolicyId};
use crate::model::units::Now;
use crate::remediate::budget::Headcount;
use crate::remediate::cluster::{Census, Reply, Stored, Trouble, World};

#[derive(Debug, Default)]
struct Books {
    /// Each ledger's text, version and expiry.
    ledgers: HashMap<String, (String, u64, i64)>,
    censuses: HashMap<String, BTreeMap<String, String>>,
    writes: u64,
}

pub struct Memory {
    now: Box<dyn Fn() -> Now>,
    node: RefCell<Option<Labels>>,
    pub pods: RefCell<BTreeMap<Uid, Arc<Pod>>>,
    policies: RefCell<HashMap<PolicyId, Arc<Policy>>>,
    books: RefCell<Books>,
    /// Whether a removed pod still counts as a replica, standing in for its replacement.
    replaces: bool,
}

impl Memory {
    pub fn new(now: impl Fn() -> Now + 'static, replaces: bool) -> Memory {
        Memory {
            now: Box::new(now),
            node: RefCell::default(),
            pods: RefCell::default(),
            policies: RefCell::default(),
            books: RefCell::default(),
            replaces,
        }
    }

    pub fn apply(&self, change: &Change) {
        match change {
            Change::Pod(pod) => drop(self.pods.borrow_mut().insert(pod.uid.clone(), pod.clone())),
            Change::PodGone(uid) => drop(self.pods.borrow_mut().remove(uid)),
            Change::Policy(id, Ok(policy)) => drop(self.policies.borrow_mut().insert(id.clone(), policy.clone())),
            Change::Policy(id, Err(_)) | Change::PolicyGone(id) => drop(self.policies.borrow_mut().remove(id)),
            Change::Node(labels) => drop(self.node.replace(labels.clone())),
        }
    }

    fn second(&self) -> i64 {
        (self.now)().wall.as_second()
    }
}

impl World for Memory {
    fn clock(&self) -> Duration {
        (self.now)().mono
    }

    fn node_name(&self) -> &str {
        "local"
    }

    async fn paused(&self) -> Result<bool, Trouble> {
        Ok(false)
    }

    async fn pod(&self, pod: &Pod) -> Result<Option<(Arc<Pod>, String)>, Trouble> {
        Ok(self.pods.borrow().get(&pod.uid).map(|pod| (pod.clone(), String::new())))
    }

    async fn policy(&self, policy: &Policy) -> Result<Option<Arc<Policy>>, Trouble> {
        Ok(self.policies.borrow().get(&policy.id).cloned())
    }

    async fn node(&self) -> Result<Option<Labels>, Trouble> {
        Ok(self.node.borrow().clone())
    }

    async fn workload(&self, pod: &Pod) -> Result<Workload, Trouble> {
        Ok(Workload::guess(pod))
    }

    async fn headcount(&self, _: &Workload) -> Result<Option<Headcount>, Trouble> {
        Ok(None)
    }

    async fn replicas(&self, workload: &Workload) -> Result<Vec<Arc<Pod>>, Trouble> {
        let pods = self.pods.borrow();
        let members = pods.values().filter(|pod| workload.includes(pod) && !pod.terminating);
        Ok(members.cloned().collect())
    }

    async fn load(&self, name: &str) -> Result<Stored, Trouble> {
        let books = self.books.borrow();
        let (text, version) =
            books.ledgers.get(name).map(|(text, version, _)| (text.clone(), version.to_string())).unzip();
        Ok(Stored { text, version, now: self.second() })
    }

    async fn store(&self, name: &str, over: &Stored, text: String, expires: i64) -> Result<Option<String>, Trouble> {
        let books = &mut *self.books.borrow_mut();
        if books.ledgers.get(name).map(|(_, version, _)| version.to_string()) != over.version {
            return Ok(None);
        }
        books.writes += 1;
        books.ledgers.retain(|_, (.., expires)| *expires >= self.second());
        books.ledgers.insert(name.into(), (text, books.writes, expires));
        Ok(Some(books.writes.to_string()))
    }

    async fn census(&self, name: &str) -> Result<Census, Trouble> {
        Ok(Census { marks: self.books.borrow().censuses.get(name).cloned().unwrap_or_default(), ageing: false })
    }

    async fn amend(&self, name: &str, marks: BTreeMap<String, Option<String>>) -> Result<(), Trouble> {
        let censuses = &mut self.books.borrow_mut().censuses;
        let census = censuses.entry(name.into()).or_default();
        for (tag, value) in marks {
            match value {
                Some(value) => census.insert(tag, value),
                None => census.remove(&tag),
            };
        }
        censuses.retain(|_, census| !census.is_empty());
        Ok(())
    }

    async fn remove(&self, pod: &Pod, _: Option<&str>, _: &Policy, dry_run: bool) -> Reply {
        let mut pods = self.pods.borrow_mut();
        if !pods.contains_key(&pod.uid) {
            return Reply::Gone;
        }
        if !dry_run && !self.replaces {
            pods.remove(&pod.uid);
        }
        Reply::Done(self.second())
    }
}
