//! When this agent should write a policy's status. There is no leader.
//!
//! An agent that finds the status wrong sets a timer, and cancels it when the watch shows that the status is right.
//! The timer is short if what the agent finds has changed: it has just started, or the spec or the pause has changed.
//! It is long, and grows, if only the status has changed. Then another agent finds something else, as during an
//! upgrade, and the two must not keep overwriting each other.
//!
//! A limit can make a policy invalid on one node only. That node's agent says so in the status, and the others
//! leave that for an hour, in case the node is gone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::api::spec::Action;
use crate::api::status::Status;
use crate::model::conditions::{AgentMode, findings};
use crate::model::policy::{Checked, PolicyId};
use crate::objects::policy::PolicyObject;
use crate::text::digest;

const SHORT_WAIT: Duration = Duration::from_secs(5);
/// After the first, second, third and each later time that another agent has overwritten a right status.
const LONG_WAITS_SECONDS: [u64; 4] = [45, 300, 1800, 3600];
const AFTER_OTHERS_REFUSAL: Duration = Duration::from_secs(3600);
/// The most nodes that Kubernetes supports.
const MAX_NODES: f64 = 5000.0;

/// Kept for every policy of the cluster, so it is small.
#[derive(Default)]
struct StatusTimer {
    /// A digest of the generation and of what this agent finds.
    found: u64,
    /// Whether the status is right while reaping is not paused, and while it is.
    right: [bool; 2],
    overwritten: u8,
    /// Whether the status says that another node refuses it.
    refused_elsewhere: bool,
    /// The limit of its namespace that it is past.
    refusal: Option<Arc<str>>,
    /// Absent if it is invalid.
    action: Option<Action>,
    /// Whether the status says that the agents have no right to that action.
    says_forbidden: bool,
    due: Option<Instant>,
}

#[derive(Default)]
pub struct StatusTimers {
    pub mode: AgentMode,
    node: String,
    known: HashMap<Arc<PolicyId>, StatusTimer>,
    due: BTreeSet<(Instant, Arc<PolicyId>)>,
    /// The policies that the detector refuses, and why.
    refused_on_node: BTreeMap<PolicyId, String>,
    /// The actions that RBAC does not allow in all namespaces.
    forbidden: BTreeSet<Action>,
    /// Thousands of policies can have the same one.
    last_refusal: Arc<str>,
}

/// Most of these are near `SHORT_WAIT`, so that few are early even among thousands of agents.
fn soon() -> Instant {
    Instant::now() + SHORT_WAIT.mul_f64((1.0 + fastrand::f64() * (MAX_NODES - 1.0)).ln() / MAX_NODES.ln())
}

impl StatusTimers {
    pub fn new(node: &str, dry_run: bool) -> StatusTimers {
        StatusTimers {
            mode: AgentMode { dry_run, ..AgentMode::default() },
            node: node.into(),
            ..StatusTimers::default()
        }
    }

    /// The policy as this node sees it. `policy` is the result of checking the spec alone, without this node's limits.
    fn on_this_node(&self, id: &PolicyId, policy: &Checked) -> Checked {
        let refusal = self.known.get(id).and_then(|known| known.refusal.as_deref());
        match refusal.or(self.refused_on_node.get(id).map(String::as_str)) {
            Some(why) if policy.is_ok() => Err(format!("on node {} it does nothing: {why}", self.node)),
            _ => policy.clone(),
        }
    }

    /// Makes `status` say what this agent finds.
    pub fn update(&self, status: &mut Status, object: &PolicyObject, policy: &Checked, mode: AgentMode) {
        let here = self.on_this_node(&object.id(), policy);
        status.observe(&here, object.metadata.generation, mode, Timestamp::now());
        status.refused_on_node = (here.is_err() && policy.is_ok()).then(|| self.node.clone());
    }

    pub fn is_refused_elsewhere(&self, status: &Status, generation: i64) -> bool {
        status.refusing_node(generation).is_some_and(|node| node != self.node)
    }

    /// Whether the watch has shown that another node refuses it.
    pub fn has_seen_refusal(&self, id: &PolicyId) -> bool {
        self.known.get(id).is_some_and(|known| known.refused_elsewhere)
    }

    /// `refusal` is the limit of its namespace that it is past, if any.
    pub fn note(&mut self, object: &PolicyObject, policy: &Checked, refusal: Option<&str>) {
        let (id, generation) = (object.id(), object.metadata.generation);
        self.set_refusal(&id, refusal);
        let here = self.on_this_node(&id, policy);
        let is_refused = here.is_err() && policy.is_ok();
        let stored = object.status();
        // Whoever writes a status asks RBAC first, so the others take its word until `set_right` says otherwise.
        let says_forbidden = stored.as_ref().is_ok_and(Status::says_forbidden);
        let action = policy.as_ref().ok().map(|policy| policy.spec.action);
        let forbidden = says_forbidden || action.is_some_and(|action| self.forbidden.contains(&action));
        let mode = |paused| AgentMode { paused, forbidden, ..self.mode };
        let refused_elsewhere = stored.as_ref().is_ok_and(|stored| self.is_refused_elsewhere(stored, generation));
        let right = [false, true].map(|paused| {
            stored.as_ref().is_ok_and(|stored| {
                let mut wanted = stored.clone();
                self.update(&mut wanted, object, policy, mode(paused));
                wanted == *stored || is_refused && refused_elsewhere
            })
        });
        let found = digest(&[
            &object.metadata.uid,
            &format!("{generation}{:?}", findings(&here, AgentMode { paused: false, ..self.mode })),
        ]);
        let Some(known) = self.known.get_mut(&id) else { return };
        let changed = known.found != found;
        // A timer that another node's refusal made long is no longer needed once that is gone.
        let due = known.due.filter(|_| known.refused_elsewhere == refused_elsewhere);
        (known.found, known.right, known.refused_elsewhere) = (found, right, refused_elsewhere);
        (known.action, known.says_forbidden) = (action, says_forbidden);
        if changed || is_refused {
            known.overwritten = 0;
        }
        let due = match due {
            _ if right[usize::from(self.mode.paused)] => None,
            _ if refused_elsewhere => due.or_else(|| Some(soon() + AFTER_OTHERS_REFUSAL)),
            _ if changed => Some(due.map_or_else(soon, |due| soon().min(due))),
            Some(due) => Some(due),
            None => {
                let wait = LONG_WAITS_SECONDS[usize::from(known.overwritten).min(LONG_WAITS_SECONDS.len() - 1)];
                known.overwritten = known.overwritten.saturating_add(1);
                Some(soon() + Duration::from_secs(wait))
            }
        };
        self.set_due(&id, due);
    }

    fn set_refusal(&mut self, id: &PolicyId, refusal: Option<&str>) {
        if let Some(why) = refusal.filter(|why| **why != *self.last_refusal) {
            self.last_refusal = why.into();
        }
        self.known.entry(Arc::new(id.clone())).or_default().refusal = refusal.map(|_| self.last_refusal.clone());
    }

    fn set_due(&mut self, id: &PolicyId, due: Option<Instant>) {
        let Some(id) = self.known.get_key_value(id).map(|(id, _)| id.clone()) else { return };
        if let Some(before) = self.known.get_mut(&id).and_then(|known| std::mem::replace(&mut known.due, due)) {
            self.due.remove(&(before, id.clone()));
        }
        self.due.extend(due.map(|due| (due, id)));
    }

    /// What this agent finds has changed, though the policy has not.
    fn look_again(&mut self, id: &PolicyId) {
        if let Some(known) = self.known.get_mut(id).filter(|known| !known.refused_elsewhere) {
            known.right = [false; 2];
            self.set_due(id, Some(soon()));
        }
    }

    /// An older policy has taken this one's place within the limits of their namespace.
    pub fn refuse(&mut self, id: &PolicyId, why: Option<&str>) {
        self.set_refusal(id, why);
        self.look_again(id);
    }

    /// The namespace has no pod on this node any more.
    pub fn lift_refusals(&mut self, namespace: &str) {
        let refused = self.known.iter().filter(|(id, known)| known.refusal.is_some() && id.namespace == namespace);
        Vec::from_iter(refused.map(|(id, _)| id.clone())).iter().for_each(|id| self.refuse(id, None));
    }

    pub fn set_refused_on_node(&mut self, now: BTreeMap<PolicyId, String>) {
        let before = std::mem::take(&mut self.refused_on_node);
        before.keys().chain(now.keys()).filter(|id| before.get(id) != now.get(id)).for_each(|id| self.look_again(id));
        self.refused_on_node = now;
    }

    /// The actions that some policy has, each with whether some status says that it is forbidden.
    pub fn actions(&self) -> BTreeMap<Action, bool> {
        let mut actions = BTreeMap::new();
        for (action, known) in self.known.values().filter_map(|known| Some((known.action?, known))) {
            *actions.entry(action).or_default() |= known.says_forbidden;
        }
        actions
    }

    /// Takes RBAC's answer for all namespaces. A namespace may have the right by itself, so a refusal is followed up
    /// only when it is new.
    pub fn set_right(&mut self, action: Action, is_allowed: bool) {
        if is_allowed {
            self.forbidden.remove(&action);
        } else if !self.forbidden.insert(action) {
            return;
        }
        let wrong =
            self.known.iter().filter(|(_, known)| known.action == Some(action) && known.says_forbidden == is_allowed);
        Vec::from_iter(wrong.map(|(id, _)| id.clone())).iter().for_each(|id| self.look_again(id));
    }

    pub fn forget(&mut self, id: &PolicyId) {
        self.cancel(id);
        self.known.remove(id);
    }

    pub fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.mode.paused, paused) != paused {
            self.known.values_mut().for_each(|known| known.overwritten = 0);
            self.restart();
        }
    }

    /// Sets a short timer for every status that is wrong.
    pub fn restart(&mut self) {
        for known in self.known.values_mut().filter(|known| !known.refused_elsewhere) {
            known.due = (!known.right[usize::from(self.mode.paused)]).then(soon);
        }
        self.due = self.known.iter().filter_map(|(id, known)| Some((known.due?, id.clone()))).collect();
    }

    pub fn next(&self) -> Option<(Arc<PolicyId>, Instant)> {
        self.due.first().map(|(due, id)| (id.clone(), *due))
    }

    pub fn cancel(&mut self, id: &PolicyId) {
        self.set_due(id, None);
    }

    /// After this wait, so that the other policies go first.
    pub fn retry(&mut self, id: &PolicyId, wait: Duration) {
        self.set_due(id, Some(soon() + wait));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The policy as an agent in this mode leaves it.
    fn written_by(dry_run: bool, paused: bool) -> PolicyObject {
        let mut object: PolicyObject =
            serde_json::from_value(json!({"metadata": {"generation": 1}, "spec": {"podSelector": {}}})).unwrap();
        let mut status = Status::default();
        status.observe(&object.check(), 1, AgentMode { dry_run, paused, forbidden: false }, Timestamp::now());
        object.status = json!(status);
        object
    }

    fn note(timers: &mut StatusTimers, object: &PolicyObject) {
        timers.note(object, &object.check(), None);
    }

    fn wait(timers: &StatusTimers) -> Option<u64> {
        timers.next().map(|(_, due)| (due - Instant::now()).as_secs() / 5 * 5)
    }

    #[tokio::test(start_paused = true)]
    async fn an_agent_writes_soon_after_its_start_and_ever_more_seldom_when_overwritten() {
        let mut timers = StatusTimers::new("a", false);
        for expected in [0, 45, 300, 1800, 3600, 3600] {
            note(&mut timers, &written_by(true, false));
            assert_eq!(wait(&timers), Some(expected));
            note(&mut timers, &written_by(false, false));
            assert_eq!(wait(&timers), None);
        }
        timers.set_paused(true);
        assert_eq!(wait(&timers), Some(0));
        note(&mut timers, &written_by(false, true));
        assert_eq!(wait(&timers), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_of_the_agents_rights_makes_the_status_due() {
        let (mut timers, mut object) = (StatusTimers::new("a", false), written_by(false, false));
        note(&mut timers, &object);
        timers.set_right(Action::Replace, false);
        assert_eq!(wait(&timers), None);
        timers.set_right(Action::Evict, false);
        assert_eq!(wait(&timers), Some(0));
        let mut status = Status::default();
        status.observe(&object.check(), 1, AgentMode { forbidden: true, ..timers.mode }, Timestamp::now());
        object.status = json!(status);
        note(&mut timers, &object);
        assert_eq!((wait(&timers), timers.actions()), (None, [(Action::Evict, true)].into()));
        timers.set_right(Action::Evict, true);
        assert_eq!(wait(&timers), Some(0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_on_one_node_is_written_by_that_node_and_left_alone_by_the_others() {
        let (mut a, mut b, mut object) =
            (StatusTimers::new("a", false), StatusTimers::new("b", false), written_by(false, false));
        note(&mut a, &object);
        a.set_refused_on_node([(object.id(), "too many".into())].into());
        assert_eq!(wait(&a), Some(0));
        let mut status = Status::default();
        a.update(&mut status, &object, &object.check(), a.mode);
        assert_eq!(status.refusing_node(1), Some("a"));
        object.status = json!(status);
        [&mut a, &mut b].into_iter().for_each(|timers| note(timers, &object));
        assert_eq!((wait(&a), wait(&b)), (None, Some(3600)));
        b.note(&object, &object.check(), Some("too many here too"));
        a.set_refused_on_node(BTreeMap::new());
        assert_eq!((wait(&a), wait(&b)), (Some(0), None));
    }
}
