//! One node's pods and policies. A change marks its namespace, whose selectors are then matched once before the next use.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crate::detect::limits::NamespaceSelection;
use crate::detect::tracker::PodTracker;
use crate::model::change::Change;
use crate::model::pod::{Labels, Uid};
use crate::model::policy::{Checked, Policy, PolicyId};
use crate::model::units::Now;

/// A pause in sampling longer than this leaves too much unseen, and restarts every window.
pub fn max_gap(interval: Duration) -> Duration {
    (interval * 3).max(interval + Duration::from_secs(2))
}

/// A pod, with its open cgroups. A replay has none, so there `T` is `()`.
#[derive(Debug)]
pub struct PodEntry<T> {
    pub tracker: PodTracker,
    pub cgroups: T,
}

#[derive(Debug)]
struct Loaded {
    policy: Checked,
    /// Its place in the order of arrival, which an edit does not change.
    arrival: u64,
}

#[derive(Debug, Default)]
pub struct Detector<T> {
    /// A vector rather than a map, because every sample goes through all of it. Call `select` first.
    pub entries: Vec<PodEntry<T>>,
    index: HashMap<Uid, usize>,
    policies: BTreeMap<PolicyId, Loaded>,
    arrivals: u64,
    /// The valid policies that would pass a limit on this node, with the cause.
    pub refused: BTreeMap<PolicyId, String>,
    pub node: Option<Labels>,
    /// The namespaces whose selection is out of date.
    changed: BTreeSet<String>,
}

impl<T: Default> Detector<T> {
    pub fn entry(&mut self, uid: &str) -> Option<&mut PodEntry<T>> {
        self.select();
        self.entries.get_mut(*self.index.get(uid)?)
    }

    /// Unlike `entry`, this matches no selector.
    pub fn cgroups(&mut self, uid: &str) -> Option<&mut T> {
        Some(&mut self.entries.get_mut(*self.index.get(uid)?)?.cgroups)
    }

    /// Every policy, or why it does nothing on this node.
    pub fn policies(&self) -> impl Iterator<Item = (PolicyId, Checked)> {
        self.policies.iter().map(|(id, loaded)| {
            (id.clone(), self.refused.get(id).map_or_else(|| loaded.policy.clone(), |cause| Err(cause.clone())))
        })
    }

    pub fn apply(&mut self, change: Change, now: Now) {
        match change {
            Change::Pod(pod, namespace) => {
                let at = *self.index.entry(pod.uid.clone()).or_insert_with(|| {
                    self.entries.push(PodEntry { tracker: PodTracker::default(), cgroups: T::default() });
                    self.entries.len() - 1
                });
                self.changed.insert(pod.namespace.clone());
                self.entries[at].tracker.update(pod, namespace, now);
            }
            Change::PodGone(uid) => {
                let Some(at) = self.index.remove(&uid) else { return };
                let gone = self.entries.swap_remove(at);
                if !self.refused.is_empty() {
                    self.changed.insert(gone.tracker.pod.namespace.clone());
                }
                if let Some(moved) = self.entries.get(at) {
                    self.index.insert(moved.tracker.pod.uid.clone(), at);
                }
            }
            Change::Policy(id, policy) => {
                self.changed.insert(id.namespace.clone());
                self.arrivals += 1;
                let arrival = self.policies.get(&id).map_or(self.arrivals, |loaded| loaded.arrival);
                self.policies.insert(id, Loaded { policy, arrival });
            }
            Change::PolicyGone(id) => {
                self.policies.remove(&id);
                self.changed.insert(id.namespace);
            }
            Change::Node(labels) => {
                self.node = labels;
                self.changed.insert(EVERY_NAMESPACE.into());
                self.select();
            }
        }
    }

    /// Gives the pods of changed namespaces their policies.
    pub fn select(&mut self) {
        if self.changed.is_empty() {
            return;
        }
        let changed = std::mem::take(&mut self.changed);
        let is_changed = |namespace: &str| changed.contains(EVERY_NAMESPACE) || changed.contains(namespace);
        self.refused.retain(|id, _| !is_changed(&id.namespace));
        let trackers = self.entries.iter_mut().map(|entry| &mut entry.tracker);
        let mut trackers: Vec<_> = trackers.filter(|tracker| is_changed(&tracker.pod.namespace)).collect();
        // By name, so that a cause goes on naming the same pod.
        trackers.sort_by(|a, b| (&a.pod.namespace, &a.pod.name).cmp(&(&b.pod.namespace, &b.pod.name)));
        let (node, cluster_wide) = (self.node.as_ref(), oldest_first(&self.policies, EVERY_NAMESPACE));
        for trackers in trackers.chunk_by_mut(|a, b| a.pod.namespace == b.pod.namespace) {
            let mut selection = NamespaceSelection::new(
                trackers.iter().map(|tracker| (tracker.pod.clone(), tracker.namespace.clone())),
            );
            let own = oldest_first(&self.policies, &trackers[0].pod.namespace);
            for policy in own.into_iter().filter(|policy| !policy.id.is_cluster()) {
                if let Err(cause) = selection.add(policy, node) {
                    self.refused.insert(policy.id.clone(), cause);
                }
            }
            for (tracker, (pod, namespace, mut policies)) in trackers.iter_mut().zip(selection.pods) {
                policies.extend(cluster_wide.iter().filter(|policy| policy.selects(&pod, &namespace, node)));
                policies.sort_by_key(|policy| &policy.id);
                tracker.select(policies.into_iter());
            }
        }
    }
}

/// The namespace of a cluster-wide policy.
const EVERY_NAMESPACE: &str = "";

/// The valid policies of a namespace. One that the API server has not stored yet is the newest.
fn oldest_first<'a>(policies: &'a BTreeMap<PolicyId, Loaded>, namespace: &str) -> Vec<&'a Arc<Policy>> {
    let first = PolicyId { namespace: namespace.into(), name: String::new() };
    let own = policies.range(first..).take_while(|(id, _)| id.namespace == namespace);
    let mut valid: Vec<_> =
        own.filter_map(|(_, loaded)| Some((loaded.policy.as_ref().ok()?, loaded.arrival))).collect();
    valid.sort_by_key(|(policy, arrival)| (policy.created.is_none(), policy.created, *arrival));
    valid.into_iter().map(|(policy, _)| policy).collect()
}
