//! One node's pods and policies. Selectors are matched when something changes, never per sample.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::detect::tracker::PodTracker;
use crate::model::change::Change;
use crate::model::pod::{Labels, Uid};
use crate::model::policy::{Checked, PolicyId};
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
pub struct Detector<T> {
    /// A vector rather than a map, because every sample goes through all of it.
    pub entries: Vec<PodEntry<T>>,
    index: HashMap<Uid, usize>,
    pub policies: BTreeMap<PolicyId, Checked>,
    pub node: Option<Labels>,
}

impl<T> Default for Detector<T> {
    fn default() -> Detector<T> {
        Detector { entries: Vec::new(), index: HashMap::new(), policies: BTreeMap::new(), node: None }
    }
}

impl<T: Default> Detector<T> {
    pub fn entry(&mut self, uid: &str) -> Option<&mut PodEntry<T>> {
        self.entries.get_mut(*self.index.get(uid)?)
    }

    pub fn apply(&mut self, change: Change, now: Now) {
        match change {
            Change::Pod(pod) => {
                let at = *self.index.entry(pod.uid.clone()).or_insert_with(|| {
                    self.entries.push(PodEntry { tracker: PodTracker::default(), cgroups: T::default() });
                    self.entries.len() - 1
                });
                let tracker = &mut self.entries[at].tracker;
                tracker.update(pod, now);
                select(tracker, &self.policies, self.node.as_ref());
            }
            Change::PodGone(uid) => {
                let Some(at) = self.index.remove(&uid) else { return };
                self.entries.swap_remove(at);
                if let Some(moved) = self.entries.get(at) {
                    self.index.insert(moved.tracker.pod.uid.clone(), at);
                }
            }
            Change::Policy(id, policy) => {
                self.policies.insert(id.clone(), policy);
                self.reselect(Some(&id));
            }
            Change::PolicyGone(id) => {
                self.policies.remove(&id);
                self.reselect(Some(&id));
            }
            Change::Node(labels) => {
                self.node = labels;
                self.reselect(None);
            }
        }
    }

    fn reselect(&mut self, changed: Option<&PolicyId>) {
        for PodEntry { tracker, .. } in &mut self.entries {
            if changed.is_none_or(|id| id.may_cover(&tracker.pod.namespace)) {
                select(tracker, &self.policies, self.node.as_ref());
            }
        }
    }
}

fn select(tracker: &mut PodTracker, policies: &BTreeMap<PolicyId, Checked>, node: Option<&Labels>) {
    let pod = tracker.pod.clone();
    let nearby = ["", &pod.namespace].into_iter().flat_map(|namespace| {
        let first = PolicyId { namespace: namespace.into(), name: String::new() };
        policies.range(first..).take_while(move |(id, _)| id.namespace == namespace)
    });
    tracker.select(nearby.filter_map(|(_, policy)| policy.as_ref().ok()).filter(|policy| policy.selects(&pod, node)));
}
