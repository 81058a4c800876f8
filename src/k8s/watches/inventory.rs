//! Keeps the detector supplied with this node's pods, their namespaces' labels, and the node's own labels.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{self as core, Node};
use serde_json::json;
use tokio::sync::Notify;

use super::policies::PolicyWatch;
use super::watch::{Watch, WatchEvent};
use super::watch_service::Timeouts;
use crate::feed::Feed;
use crate::k8s::cluster::kube_cluster::KubeCluster;
use crate::k8s::writes::writer::DecisionWriter;
use crate::model::change::Change;
use crate::model::namespace::Namespace;
use crate::model::pod::{Labels, Pod, Uid};
use crate::objects::meta::Object;
use crate::objects::pod::PodObject;

pub const SOURCES: [&str; 5] = ["pods", "policies", "cluster_policies", "namespaces", "node"];

const NOT_KUBERNETES: &str = "the server is not a Kubernetes API server";

#[derive(Default)]
struct PodsOnNode {
    pods: HashMap<Uid, Arc<Pod>>,
    /// The namespaces of this node's pods, each with the number of its pods on this node.
    namespaces: HashMap<String, (Namespace, usize)>,
}

struct Inventory<'a> {
    cluster: &'a KubeCluster,
    feed: &'a Feed,
    policies: PolicyWatch<'a>,
    known: RefCell<PodsOnNode>,
    pods_listed: Notify,
}

/// Never returns. `writer` is told of every policy, to keep its status right.
pub async fn follow<'a>(cluster: &'a KubeCluster, feed: &'a Feed, writer: Option<&'a DecisionWriter<'a>>) {
    let policies = PolicyWatch::new(&cluster.connection, feed, writer.map(|writer| &writer.statuses));
    let inventory = Inventory { cluster, feed, policies, known: RefCell::default(), pods_listed: Notify::new() };
    let policies = async {
        inventory.pods_listed.notified().await;
        inventory.policies.follow().await;
    };
    tokio::join!(inventory.namespaces(), inventory.pods(), policies, inventory.node());
}

/// The kubelet mounts a file from the pod's own folder on `/etc/hosts`, which has the UID in its path.
fn own_pod_folder() -> Option<String> {
    let mounts = procfs::process::Process::myself().ok()?.mountinfo().ok()?;
    mounts.into_iter().find(|mount| mount.mount_point.as_os_str() == "/etc/hosts").map(|mount| mount.root)
}

impl Inventory<'_> {
    async fn pods(&self) {
        let own_folder = own_pod_folder().unwrap_or_default();
        let fields = Some(format!("spec.nodeName={}", self.cluster.node));
        let mut unseen: HashSet<Uid> = HashSet::new();
        let on = |seen: WatchEvent<PodObject>| match seen {
            WatchEvent::Listing => unseen = self.known.borrow().pods.keys().cloned().collect(),
            WatchEvent::Put(object) if !object.finished() => {
                let version = object.metadata.resource_version.clone();
                let mut pod = object.into_pod();
                pod.is_agent = own_folder.split('/').any(|part| part == &*pod.uid);
                unseen.remove(&pod.uid);
                if pod.node.as_ref() == Some(&self.cluster.node) {
                    self.put_pod(pod, version);
                }
            }
            WatchEvent::Put(object) | WatchEvent::Gone(object) => self.drop_pod(&object.metadata.uid),
            WatchEvent::Listed => {
                std::mem::take(&mut unseen).iter().for_each(|uid| self.drop_pod(uid));
                self.pods_listed.notify_one();
            }
            WatchEvent::Watching => {}
        };
        let (missing, timeouts) = (NOT_KUBERNETES, Timeouts::SHORT);
        let watch = Watch { source: "pods", namespace: None, fields, missing, timeouts, optional: false };
        watch.run::<core::Pod, _>(&self.cluster.connection, self.feed, on).await;
    }

    fn put_pod(&self, pod: Pod, version: String) {
        let known = &mut *self.known.borrow_mut();
        // Starting its containers updates any pod several times, and then stops.
        if known.pods.get(&pod.uid).is_some_and(|old| old.containers == pod.containers) {
            self.cluster.updates.borrow_mut().note_update(&pod.uid, version);
        }
        let (namespace, count) = known.namespaces.entry(pod.namespace.clone()).or_insert_with(|| {
            self.policies.add_namespace(&pod.namespace);
            (self.cluster.known_namespace(&pod.namespace), 0)
        });
        match known.pods.get(&pod.uid) {
            Some(old) if **old == pod => return,
            Some(_) => {}
            None => *count += 1,
        }
        let pod = Arc::new(pod);
        known.pods.insert(pod.uid.clone(), pod.clone());
        self.feed.send(Change::Pod(pod, namespace.clone()));
    }

    fn drop_pod(&self, uid: &str) {
        let known = &mut *self.known.borrow_mut();
        let Some(pod) = known.pods.remove(uid) else { return };
        self.cluster.updates.borrow_mut().forget(uid);
        self.feed.send(Change::PodGone(pod.uid.clone()));
        match known.namespaces.get_mut(&pod.namespace) {
            Some((_, count @ 2..)) => *count -= 1,
            _ => {
                known.namespaces.remove(&pod.namespace);
                self.policies.remove_namespace(&pod.namespace);
            }
        }
    }

    async fn namespaces(&self) {
        let on = |seen: WatchEvent<Object>| {
            let (known, all) = (&mut *self.known.borrow_mut(), &mut *self.cluster.namespace_labels.borrow_mut());
            match seen {
                // A namespace outlives its pods, so the detector need not be told of a namespace that has gone.
                WatchEvent::Listing => all.clear(),
                WatchEvent::Gone(Object { metadata, .. }) => drop(all.remove(&metadata.name)),
                WatchEvent::Put(Object { metadata, .. }) => {
                    let labels = Some(Arc::new(metadata.labels));
                    all.insert(metadata.name.clone(), json!(labels).to_string().into());
                    let here = known.namespaces.get_mut(&metadata.name);
                    if let Some((namespace, _)) = here.filter(|(namespace, _)| namespace.labels != labels) {
                        namespace.labels = labels;
                        for pod in known.pods.values().filter(|pod| pod.namespace == metadata.name) {
                            self.feed.send(Change::Pod(pod.clone(), namespace.clone()));
                        }
                    }
                }
                WatchEvent::Listed | WatchEvent::Watching => {}
            }
        };
        let (missing, timeouts) = (NOT_KUBERNETES, Timeouts::LONG);
        let watch = Watch { source: "namespaces", namespace: None, fields: None, missing, timeouts, optional: true };
        watch.run::<core::Namespace, _>(&self.cluster.connection, self.feed, on).await;
    }

    async fn node(&self) {
        let name = &self.cluster.node;
        let fields = Some(format!("metadata.name={name}"));
        let (mut labels, mut sent): (Option<Labels>, Option<Labels>) = (None, None);
        let on = |seen: WatchEvent<Object>| {
            match seen {
                WatchEvent::Listing => return labels = None,
                WatchEvent::Watching => return,
                WatchEvent::Put(node) => labels = Some(node.metadata.labels),
                WatchEvent::Gone(_) => labels = None,
                WatchEvent::Listed if labels.is_none() => {
                    tracing::warn!(node = name, "there is no Node of this name; check --node-name")
                }
                WatchEvent::Listed => {}
            }
            if sent != labels {
                sent.clone_from(&labels);
                self.feed.send(Change::Node(labels.clone()));
            }
        };
        let (missing, timeouts) = (NOT_KUBERNETES, Timeouts::LONG);
        let watch = Watch { source: "node", namespace: None, fields, missing, timeouts, optional: false };
        watch.run::<Node, _>(&self.cluster.connection, self.feed, on).await;
    }
}
