//! When this agent should write a policy's status. There is no leader.
//!
//! An agent that finds the status wrong sets a timer, and cancels it when the watch shows that the status is right.
//! The timer is short if what the agent finds has changed: it has just started, or the spec or the pause has changed.
//! It is long, and grows, if only the status has changed. Then another agent finds something else, as during an
//! upgrade, and the two must not keep overwriting each other.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::model::conditions::{AgentMode, findings};
use crate::model::policy::PolicyId;
use crate::objects::policy::PolicyObject;
use crate::text::digest;

const SHORT_WAIT: Duration = Duration::from_secs(5);
/// After the first, second, third and each later time that another agent has overwritten a right status.
const LONG_WAITS_SECONDS: [u64; 4] = [45, 300, 1800, 3600];
/// The most nodes that Kubernetes supports.
const MAX_NODES: f64 = 5000.0;

/// Kept for every policy of the cluster, so it is small.
#[derive(Clone, Copy, Default)]
struct Known {
    /// A digest of the generation and of what this agent finds.
    found: u64,
    /// Whether the status is right while reaping is not paused, and while it is.
    right: [bool; 2],
    overwritten: u8,
}

pub struct StatusTimers {
    pub mode: AgentMode,
    known: HashMap<PolicyId, Known>,
    due: BTreeMap<PolicyId, Instant>,
}

/// Most of these are near `SHORT_WAIT`, so that few are early even among thousands of agents.
fn soon() -> Instant {
    Instant::now() + SHORT_WAIT.mul_f64((1.0 + fastrand::f64() * (MAX_NODES - 1.0)).ln() / MAX_NODES.ln())
}

impl StatusTimers {
    pub fn new(dry_run: bool) -> StatusTimers {
        StatusTimers { mode: AgentMode { dry_run, paused: false }, known: HashMap::new(), due: BTreeMap::new() }
    }

    pub fn note(&mut self, object: &PolicyObject) {
        let (id, policy, generation) = (object.id(), object.check(), object.metadata.generation);
        let mode = |paused| AgentMode { paused, ..self.mode };
        let stored = object.status();
        let right = [false, true].map(|paused| {
            stored.as_ref().is_ok_and(|stored| {
                let mut wanted = stored.clone();
                wanted.observe(&policy, generation, mode(paused), Timestamp::now());
                wanted == *stored
            })
        });
        let found = digest(&[&object.metadata.uid, &format!("{generation}{:?}", findings(&policy, mode(false)))]);
        let known = self.known.entry(id.clone()).or_default();
        let changed = known.found != found;
        *known = Known { found, right, overwritten: if changed { 0 } else { known.overwritten } };
        if right[usize::from(self.mode.paused)] {
            self.due.remove(&id);
        } else if changed {
            self.due.entry(id).and_modify(|due| *due = soon().min(*due)).or_insert_with(soon);
        } else {
            self.due.entry(id).or_insert_with(|| {
                let wait = LONG_WAITS_SECONDS[usize::from(known.overwritten).min(LONG_WAITS_SECONDS.len() - 1)];
                known.overwritten = known.overwritten.saturating_add(1);
                soon() + Duration::from_secs(wait)
            });
        }
    }

    pub fn forget(&mut self, id: &PolicyId) {
        self.known.remove(id);
        self.due.remove(id);
    }

    pub fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.mode.paused, paused) != paused {
            self.known.values_mut().for_each(|known| known.overwritten = 0);
            self.restart();
        }
    }

    /// Sets a short timer for every status that is wrong.
    pub fn restart(&mut self) {
        let wrong = self.known.iter().filter(|(_, known)| !known.right[usize::from(self.mode.paused)]);
        self.due = wrong.map(|(id, _)| (id.clone(), soon())).collect();
    }

    pub fn next(&self) -> Option<(PolicyId, Instant)> {
        self.due.iter().min_by_key(|(_, due)| **due).map(|(id, due)| (id.clone(), *due))
    }

    pub fn cancel(&mut self, id: &PolicyId) {
        self.due.remove(id);
    }

    pub fn retry(&mut self, id: PolicyId) {
        self.due.entry(id).or_insert_with(soon);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::status::Status;

    /// The policy as an agent in this mode leaves it.
    fn written_by(dry_run: bool, paused: bool) -> PolicyObject {
        let mut object: PolicyObject =
            serde_json::from_value(json!({"metadata": {"generation": 1}, "spec": {"podSelector": {}}})).unwrap();
        let mut status = Status::default();
        status.observe(&object.check(), 1, AgentMode { dry_run, paused }, Timestamp::now());
        object.status = json!(status);
        object
    }

    fn wait(timers: &StatusTimers) -> Option<u64> {
        timers.next().map(|(_, due)| (due - Instant::now()).as_secs() / 5 * 5)
    }

    #[tokio::test(start_paused = true)]
    async fn an_agent_writes_soon_after_its_start_and_ever_more_seldom_when_overwritten() {
        let mut timers = StatusTimers::new(false);
        for expected in [0, 45, 300, 1800, 3600, 3600] {
            timers.note(&written_by(true, false));
            assert_eq!(wait(&timers), Some(expected));
            timers.note(&written_by(false, false));
            assert_eq!(wait(&timers), None);
        }
        timers.set_paused(true);
        assert_eq!(wait(&timers), Some(0));
        timers.note(&written_by(false, true));
        assert_eq!(wait(&timers), None);
    }
}
