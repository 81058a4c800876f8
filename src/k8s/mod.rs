//! Everything that talks to the API server.

mod connection;
mod events;
mod inventory;
mod leases;
mod reader;
mod removal;
mod splitter;
mod status;
mod watch;
mod writer;

use std::cell::RefCell;
use std::collections::HashMap;

use tokio::sync::Notify;

use crate::api::spec::{API_VERSION, PLURAL};
pub use crate::k8s::connection::{Connection, Failure, escape};
pub use crate::k8s::inventory::{SOURCES, follow};
pub use crate::k8s::writer::EventWriter;
use crate::model::policy::PolicyId;

pub struct KubeCluster {
    api: Connection,
    node: String,
    /// Where the Leases and the pause switch are.
    namespace: String,
    /// The Leases that this agent wrote last, with their expiry.
    written: RefCell<HashMap<String, i64>>,
    wrote: Notify,
}

impl KubeCluster {
    pub fn new(api: Connection, node: String, namespace: Option<String>) -> KubeCluster {
        let namespace = namespace.unwrap_or_else(|| api.default_namespace().into());
        tracing::info!(namespace, "agents share their budgets through Leases in this namespace");
        KubeCluster { api, node, namespace, written: RefCell::default(), wrote: Notify::new() }
    }
}

pub fn pods_path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{}/pods", escape(namespace))
}

pub fn policies_path(namespace: &str) -> String {
    format!("/apis/{API_VERSION}/namespaces/{}/{PLURAL}", escape(namespace))
}

fn policy_path(id: &PolicyId) -> String {
    format!("{}/{}", policies_path(&id.namespace), escape(&id.name))
}
