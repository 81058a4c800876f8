//! A real cluster, as one node's agent sees it. Its roles are in `reader`, `leases`, `removal` and `swaps`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::updates::PodUpdates;
use crate::k8s::requests::connection::ApiConnection;
use crate::model::namespace::Namespace;
use crate::model::pod::Labels;
use crate::model::units::ServerTime;

/// While a ConfigMap of this name exists in the agents' namespace, nothing is reaped.
pub const PAUSE: &str = "cpu-reaper-pause";

pub struct KubeCluster {
    pub(in crate::k8s) connection: ApiConnection,
    pub(in crate::k8s) node: String,
    /// Where the Leases and the pause switch are.
    pub(in crate::k8s) namespace: String,
    /// The Leases that this agent wrote last, with their expiry.
    pub(in crate::k8s) written: RefCell<HashMap<String, ServerTime>>,
    pub(in crate::k8s) wrote: Notify,
    pub(in crate::k8s) started: Instant,
    pub(in crate::k8s) updates: RefCell<PodUpdates>,
    /// Of every namespace, from the watch. They are kept as JSON, which takes a tenth of a map's memory.
    pub(in crate::k8s) namespace_labels: RefCell<HashMap<String, Box<str>>>,
}

impl KubeCluster {
    pub fn new(connection: ApiConnection, node: String, namespace: Option<String>) -> KubeCluster {
        let namespace = namespace.unwrap_or_else(|| connection.default_namespace().into());
        tracing::info!(namespace, "agents share their budgets through Leases in this namespace");
        connection.transport.limit_rate();
        KubeCluster {
            connection,
            node,
            namespace,
            written: RefCell::default(),
            wrote: Notify::new(),
            started: Instant::now(),
            updates: RefCell::default(),
            namespace_labels: RefCell::default(),
        }
    }

    /// As the watch last showed it.
    pub(in crate::k8s) fn known_namespace(&self, name: &str) -> Namespace {
        let labels = self.namespace_labels.borrow().get(name).and_then(|text| serde_json::from_str(text).ok());
        self.namespace_facts(name, labels)
    }

    pub(in crate::k8s) fn namespace_facts(&self, name: &str, labels: Option<Arc<Labels>>) -> Namespace {
        Namespace { labels, has_agents: name == self.namespace }
    }
}
