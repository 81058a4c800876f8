//! Keeps the detector supplied with the policies that can matter on this node.
//!
//! One watch covers the namespaced policies of the whole cluster, but only those of namespaces with a pod on this
//! node are kept, and only within each namespace's limits. When a namespace gets its first pod here, its policies
//! are listed. A second watch covers the cluster-wide policies, which are all kept.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use kube::Resource;
use kube::api::ListParams;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::watch::{Watch, WatchEvent};
use super::watch_service::Timeouts;
use crate::api::spec::{ClusterCpuReaperPolicy, CpuReaperPolicy};
use crate::feed::Feed;
use crate::k8s::requests::connection::ApiConnection;
use crate::k8s::requests::retry::Backoff;
use crate::k8s::writes::status::Statuses;
use crate::model::change::Change;
use crate::model::limits::{MAX_POLICIES, NamespaceLimits};
use crate::model::policy::{Checked, PolicyId};
use crate::objects::policy::PolicyObject;

const NO_CRD: &str = "the CpuReaperPolicy CRD is not installed: run `cpu-reaper crd | kubectl apply -f -`";
const NO_CLUSTER_CRD: &str = "the ClusterCpuReaperPolicy CRD is not installed, so only namespaced policies apply: \
                              run `cpu-reaper crd | kubectl apply -f -`";
/// From when a namespace has room again until its refused policies are listed. One list serves many deletions.
const RELIST_AFTER: Duration = Duration::from_secs(10);

/// The policies of one namespace, or the cluster-wide ones.
#[derive(Default)]
struct PolicySet {
    /// What the detector has been given, by name.
    policies: HashMap<String, Checked>,
    limits: NamespaceLimits<String>,
}

#[derive(Default)]
struct PolicySets {
    /// The cluster-wide policies are under the empty name.
    sets: HashMap<String, PolicySet>,
    /// Namespaces whose policies are to be listed, and when.
    unlisted: BTreeMap<String, Instant>,
    /// While one is being listed: the policies that the watch has reported since, whose listed version is older.
    changed_since_list: Option<HashSet<PolicyId>>,
}

pub struct PolicyWatch<'a> {
    connection: &'a ApiConnection,
    feed: &'a Feed,
    /// The writer of statuses is told of every policy, so that it can keep each policy's status right.
    statuses: Option<&'a Statuses<'a>>,
    known: RefCell<PolicySets>,
    list_wanted: Notify,
}

impl<'a> PolicyWatch<'a> {
    pub fn new(connection: &'a ApiConnection, feed: &'a Feed, statuses: Option<&'a Statuses<'a>>) -> PolicyWatch<'a> {
        let known = PolicySets { sets: [(String::new(), PolicySet::default())].into(), ..PolicySets::default() };
        PolicyWatch { connection, feed, statuses, known: RefCell::new(known), list_wanted: Notify::new() }
    }

    /// The namespace has its first pod on this node.
    pub fn add_namespace(&self, namespace: &str) {
        let known = &mut *self.known.borrow_mut();
        known.sets.entry(namespace.into()).or_default();
        known.unlisted.insert(namespace.into(), Instant::now());
        self.list_wanted.notify_one();
    }

    pub fn remove_namespace(&self, namespace: &str) {
        let known = &mut *self.known.borrow_mut();
        known.unlisted.remove(namespace);
        for name in known.sets.remove(namespace).into_iter().flat_map(|set| set.policies.into_keys()) {
            self.feed.send(Change::PolicyGone(PolicyId { namespace: namespace.into(), name }));
        }
        self.statuses.iter().for_each(|statuses| statuses.update_timers(|timers| timers.lift_refusals(namespace)));
    }

    /// Never returns.
    pub async fn follow(&self) {
        let watch = |source, missing, timeouts, optional| Watch {
            source,
            namespace: None,
            fields: None,
            missing,
            timeouts,
            optional,
        };
        tokio::join!(
            self.watch::<CpuReaperPolicy>(watch("policies", NO_CRD, Timeouts::SHORT, false), false),
            self.watch::<ClusterCpuReaperPolicy>(watch("cluster_policies", NO_CLUSTER_CRD, Timeouts::LONG, true), true),
            self.list_namespaces(),
        );
    }

    async fn watch<K: Resource<DynamicType = ()>>(&self, watch: Watch<'_>, is_cluster: bool) {
        let mut unseen: HashSet<PolicyId> = HashSet::new();
        let noticed = |id: PolicyId| {
            self.known.borrow_mut().changed_since_list.as_mut().map(|changed_since_list| changed_since_list.insert(id))
        };
        let on = |seen: WatchEvent<PolicyObject>| match seen {
            WatchEvent::Listing => {
                let known = &mut *self.known.borrow_mut();
                unseen.clear();
                for (namespace, set) in known.sets.iter_mut().filter(|(name, _)| name.is_empty() == is_cluster) {
                    set.limits.reconsider();
                    let id = |name: &String| PolicyId { namespace: namespace.clone(), name: name.clone() };
                    unseen.extend(set.policies.keys().map(id));
                }
                // This list's items are yet to come, so it covers every namespace that is wanted by now.
                if !is_cluster {
                    (known.unlisted, known.changed_since_list) = Default::default();
                }
            }
            WatchEvent::Put(object) => {
                noticed(object.id());
                unseen.remove(&object.id());
                self.put(&object);
            }
            WatchEvent::Gone(object) => {
                noticed(object.id());
                self.remove(object.id());
            }
            WatchEvent::Listed => std::mem::take(&mut unseen).into_iter().for_each(|id| self.remove(id)),
            WatchEvent::Watching => self.statuses.iter().for_each(|statuses| statuses.resume()),
        };
        watch.run::<K, _>(self.connection, self.feed, on).await;
    }

    fn put(&self, object: &PolicyObject) {
        let id = object.id();
        if object.metadata.deletion_timestamp.is_some() {
            return self.remove(id);
        }
        let (policy, known) = (object.check(), &mut *self.known.borrow_mut());
        let mut refusal = None;
        if let Some(set) = known.sets.get_mut(&id.namespace) {
            if !id.is_cluster() {
                let age = (object.metadata.creation_timestamp, id.name.clone());
                if set.limits.may_make_room(&age.1, Some(object.size())) {
                    self.list_later(&mut known.unlisted, &id.namespace);
                }
                for name in set.limits.put(age.clone(), object.size()).into_iter().filter(|name| *name != id.name) {
                    let (id, why) = (PolicyId { name, ..id.clone() }, set.limits.cause().map(String::from));
                    self.send_if_changed(set, id.clone(), Err(why.clone().unwrap_or_default()));
                    self.statuses
                        .iter()
                        .for_each(|statuses| statuses.update_timers(|timers| timers.refuse(&id, why.as_deref())));
                }
                refusal = set.limits.refusal(&age).map(String::from);
            }
            self.send_if_changed(set, id.clone(), refusal.clone().map_or_else(|| policy.clone(), Err));
        }
        if let Some(statuses) = self.statuses {
            statuses.update_timers(|timers| timers.note(object, &policy, refusal.as_deref()));
        }
    }

    fn send_if_changed(&self, set: &mut PolicySet, id: PolicyId, policy: Checked) {
        let is_news = match set.policies.get(&id.name) {
            Some(known) => *known != policy,
            // Past as many invalid policies as there can be valid ones, only their status tells of them.
            None => policy.is_ok() || set.policies.len() < 2 * MAX_POLICIES,
        };
        if is_news {
            set.policies.insert(id.name.clone(), policy.clone());
            self.feed.send(Change::Policy(id, policy));
        }
    }

    fn remove(&self, id: PolicyId) {
        self.statuses.iter().for_each(|statuses| statuses.update_timers(|timers| timers.forget(&id)));
        let known = &mut *self.known.borrow_mut();
        let Some(set) = known.sets.get_mut(&id.namespace) else { return };
        if set.limits.may_make_room(&id.name, None) {
            self.list_later(&mut known.unlisted, &id.namespace);
        }
        set.limits.remove(&id.name);
        if set.policies.remove(&id.name).is_some() {
            self.feed.send(Change::PolicyGone(id));
        }
    }

    fn list_later(&self, unlisted: &mut BTreeMap<String, Instant>, namespace: &str) {
        unlisted.entry(namespace.into()).or_insert_with(|| Instant::now() + RELIST_AFTER);
        self.list_wanted.notify_one();
    }

    async fn list_namespaces(&self) {
        let (mut backoff, mut failing) = (Backoff::default(), false);
        loop {
            let next = self.known.borrow().unlisted.iter().map(|(name, due)| (*due, name.clone())).min();
            let Some((mut due, namespace)) = next else {
                self.list_wanted.notified().await;
                continue;
            };
            if !self.feed.sources.is_synced("policies") {
                // The first list of all policies is about to make this one needless.
                due = Instant::now() + Duration::from_millis(500);
            }
            if due > Instant::now() {
                let _ = timeout_at(due, self.list_wanted.notified()).await;
                continue;
            }
            {
                let known = &mut *self.known.borrow_mut();
                known.unlisted.remove(&namespace);
                known.changed_since_list = Some(HashSet::new());
                known.sets.get_mut(&namespace).into_iter().for_each(|set| set.limits.reconsider());
            }
            let each = |object: PolicyObject| {
                if self
                    .known
                    .borrow()
                    .changed_since_list
                    .as_ref()
                    .is_some_and(|changed_since_list| !changed_since_list.contains(&object.id()))
                {
                    self.put(&object);
                }
            };
            let listed =
                self.connection.list::<CpuReaperPolicy, _>(Some(&namespace), &ListParams::default(), each).await;
            self.known.borrow_mut().changed_since_list = None;
            match listed {
                Ok(()) if !failing => {}
                Ok(()) => {
                    (backoff, failing) = (Backoff::default(), false);
                    self.feed.sources.healthy("policies");
                }
                Err(failure) => {
                    self.known.borrow_mut().unlisted.insert(namespace, Instant::now());
                    self.feed
                        .sources
                        .failed("policies", if failure.is(404) { NO_CRD.into() } else { failure.to_string() });
                    failing = true;
                    backoff.wait(&failure).await;
                }
            }
        }
    }
}
