//! Keeps the detector supplied with this node's pods, its labels, and the policies that can matter here.
//!
//! One watch covers the policies of the whole cluster, but only those of namespaces with a pod on
//! this node are kept. When a namespace gets its first pod here, its policies are listed.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{self as core, Node};
use kube::api::ListParams;
use tokio::sync::Notify;

use super::cluster::KubeCluster;
use super::retry::Backoff;
use super::watch::{Seen, Watch};
use super::writer::DecisionWriter;
use crate::api::spec::CpuReaperPolicy;
use crate::feed::Feed;
use crate::model::change::Change;
use crate::model::pod::{Labels, Pod, Uid};
use crate::model::policy::{Checked, PolicyId};
use crate::objects::meta::Object;
use crate::objects::pod::PodObject;
use crate::objects::policy::PolicyObject;

pub const SOURCES: [&str; 3] = ["pods", "policies", "node"];

const NOT_KUBERNETES: &str = "the server is not a Kubernetes API server";
const NO_CRD: &str = "the CpuReaperPolicy CRD is not installed: run `cpu-reaper crd | kubectl apply -f -`";

#[derive(Default)]
struct Known {
    pods: HashMap<Uid, Arc<Pod>>,
    /// The number of pods in each namespace.
    namespaces: HashMap<String, usize>,
    policies: HashMap<PolicyId, Checked>,
    /// Namespaces whose policies are yet to be listed.
    unlisted: BTreeSet<String>,
    /// While one is being listed: the policies that the watch has reported since, whose listed version is older.
    overtaken: Option<HashSet<PolicyId>>,
}

struct Inventory<'a> {
    cluster: &'a KubeCluster,
    feed: &'a Feed,
    known: RefCell<Known>,
    new_namespace: Notify,
    pods_listed: Notify,
}

/// Never returns. `writer` is told of every policy, to keep its status right.
pub async fn follow(cluster: &KubeCluster, feed: &Feed, writer: Option<&DecisionWriter<'_>>) {
    let inventory = Inventory {
        cluster,
        feed,
        known: RefCell::default(),
        new_namespace: Notify::new(),
        pods_listed: Notify::new(),
    };
    tokio::join!(inventory.pods(), inventory.policies(writer), inventory.namespaces(), inventory.node());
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
        let on = |seen: Seen<PodObject>| match seen {
            Seen::Listing => unseen = self.known.borrow().pods.keys().cloned().collect(),
            Seen::Put(object) if !object.finished() => {
                let version = object.metadata.resource_version.clone();
                let mut pod = object.into_pod();
                pod.is_agent = own_folder.split('/').any(|part| part == &*pod.uid);
                unseen.remove(&pod.uid);
                if pod.node.as_ref() == Some(&self.cluster.node) {
                    self.put_pod(pod, version);
                }
            }
            Seen::Put(object) | Seen::Gone(object) => self.drop_pod(&object.metadata.uid),
            Seen::Listed => {
                std::mem::take(&mut unseen).iter().for_each(|uid| self.drop_pod(uid));
                self.pods_listed.notify_one();
            }
            Seen::Watching => {}
        };
        let watch = Watch { source: "pods", namespace: None, fields, missing: NOT_KUBERNETES };
        watch.run::<core::Pod, _>(&self.cluster.connection, self.feed, on).await;
    }

    fn put_pod(&self, pod: Pod, version: String) {
        let known = &mut *self.known.borrow_mut();
        // Starting its containers updates any pod several times, and then stops.
        if known.pods.get(&pod.uid).is_some_and(|old| old.containers == pod.containers) {
            self.cluster.updates.borrow_mut().note_update(&pod.uid, version);
        }
        match known.pods.get(&pod.uid) {
            Some(old) if **old == pod => return,
            Some(_) => {}
            None => {
                let count = known.namespaces.entry(pod.namespace.clone()).or_default();
                *count += 1;
                if *count == 1 {
                    known.unlisted.insert(pod.namespace.clone());
                    self.new_namespace.notify_one();
                }
            }
        }
        let pod = Arc::new(pod);
        known.pods.insert(pod.uid.clone(), pod.clone());
        self.feed.send(Change::Pod(pod));
    }

    fn drop_pod(&self, uid: &str) {
        let known = &mut *self.known.borrow_mut();
        let Some(pod) = known.pods.remove(uid) else { return };
        self.cluster.updates.borrow_mut().forget(uid);
        self.feed.send(Change::PodGone(pod.uid.clone()));
        match known.namespaces.get_mut(&pod.namespace) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                known.namespaces.remove(&pod.namespace);
                for (id, _) in known.policies.extract_if(|id, _| id.namespace == pod.namespace) {
                    self.feed.send(Change::PolicyGone(id));
                }
            }
        }
    }

    async fn policies(&self, writer: Option<&DecisionWriter<'_>>) {
        self.pods_listed.notified().await;
        let mut unseen: HashSet<PolicyId> = HashSet::new();
        let noticed = |id: &PolicyId| {
            if let Some(overtaken) = &mut self.known.borrow_mut().overtaken {
                overtaken.insert(id.clone());
            }
        };
        let on = |seen: Seen<PolicyObject>| match seen {
            Seen::Listing => {
                // This list's items are yet to come, so it covers every namespace that is wanted by now.
                let known = &mut *self.known.borrow_mut();
                (unseen, known.overtaken) = (known.policies.keys().cloned().collect(), None);
                known.unlisted.clear();
            }
            Seen::Put(object) => {
                noticed(&object.id());
                writer.iter().for_each(|writer| writer.statuses.update_timers(|timers| timers.note(&object)));
                unseen.remove(&object.id());
                self.put_policy(&object);
            }
            Seen::Gone(object) => {
                noticed(&object.id());
                writer.iter().for_each(|writer| writer.statuses.update_timers(|timers| timers.forget(&object.id())));
                self.drop_policy(object.id());
            }
            Seen::Listed => std::mem::take(&mut unseen).into_iter().for_each(|id| self.drop_policy(id)),
            Seen::Watching => writer.iter().for_each(|writer| writer.statuses.resume()),
        };
        let watch = Watch { source: "policies", namespace: None, fields: None, missing: NO_CRD };
        watch.run::<CpuReaperPolicy, _>(&self.cluster.connection, self.feed, on).await;
    }

    fn put_policy(&self, object: &PolicyObject) {
        if object.metadata.deletion_timestamp.is_some() {
            return self.drop_policy(object.id());
        }
        let (known, id) = (&mut *self.known.borrow_mut(), object.id());
        if known.namespaces.contains_key(&id.namespace) {
            let policy = object.check();
            if known.policies.get(&id) != Some(&policy) {
                known.policies.insert(id.clone(), policy.clone());
                self.feed.send(Change::Policy(id, policy));
            }
        }
    }

    fn drop_policy(&self, id: PolicyId) {
        if self.known.borrow_mut().policies.remove(&id).is_some() {
            self.feed.send(Change::PolicyGone(id));
        }
    }

    async fn namespaces(&self) {
        let (mut backoff, mut failing) = (Backoff::default(), false);
        loop {
            let listed_once = self.feed.sources.borrow().get("policies").is_some_and(|source| source.synced);
            let next = self.known.borrow_mut().unlisted.first().cloned();
            let Some(namespace) = next else {
                self.new_namespace.notified().await;
                continue;
            };
            if !listed_once {
                // The first list of all policies is about to make this one needless.
                tokio::time::sleep(std::time::Duration::from_millis(500)).await;
                continue;
            }
            self.known.borrow_mut().unlisted.remove(&namespace);
            self.known.borrow_mut().overtaken = Some(HashSet::new());
            let each = |object: PolicyObject| {
                if self.known.borrow().overtaken.as_ref().is_some_and(|overtaken| !overtaken.contains(&object.id())) {
                    self.put_policy(&object);
                }
            };
            let listed = self
                .cluster
                .connection
                .list::<CpuReaperPolicy, _>(Some(&namespace), &ListParams::default(), each)
                .await;
            self.known.borrow_mut().overtaken = None;
            match listed {
                Ok(()) if !failing => {}
                Ok(()) => {
                    (backoff, failing) = (Backoff::default(), false);
                    self.feed.healthy("policies");
                }
                Err(failure) => {
                    self.known.borrow_mut().unlisted.insert(namespace);
                    self.feed.failed("policies", if failure.is(404) { NO_CRD.into() } else { failure.to_string() });
                    failing = true;
                    backoff.wait(&failure).await;
                }
            }
        }
    }

    async fn node(&self) {
        let name = &self.cluster.node;
        let fields = Some(format!("metadata.name={name}"));
        let (mut labels, mut sent): (Option<Labels>, Option<Labels>) = (None, None);
        let on = |seen: Seen<Object>| {
            match seen {
                Seen::Listing => return labels = None,
                Seen::Watching => return,
                Seen::Put(node) => labels = Some(node.metadata.labels),
                Seen::Gone(_) => labels = None,
                Seen::Listed if labels.is_none() => {
                    tracing::warn!(node = name, "there is no Node of this name; check --node-name")
                }
                Seen::Listed => {}
            }
            if sent != labels {
                sent.clone_from(&labels);
                self.feed.send(Change::Node(labels.clone()));
            }
        };
        let watch = Watch { source: "node", namespace: None, fields, missing: NOT_KUBERNETES };
        watch.run::<Node, _>(&self.cluster.connection, self.feed, on).await;
    }
}
