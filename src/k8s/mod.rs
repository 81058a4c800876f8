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
pub use crate::k8s::connection::{Api, Failure, escape};
pub use crate::k8s::inventory::{SOURCES, follow};
pub use crate::k8s::writer::Herald;
use crate::model::policy::PolicyId;

pub struct Cluster {
    api: Api,
    node: String,
    /// Where the Leases and the pause switch are.
    namespace: String,
    /// The Leases that this agent wrote last, with their expiry.
    written: RefCell<HashMap<String, i64>>,
    wrote: Notify,
}

impl Cluster {
    pub fn new(api: Api, node: String, namespace: Option<String>) -> Cluster {
        let namespace = namespace.unwrap_or_else(|| api.default_namespace().into());
        tracing::info!(namespace, "agents share their budgets through Leases in this namespace");
        Cluster { api, node, namespace, written: RefCell::default(), wrote: Notify::new() }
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
