//! The pods of this node that carry a swap, and when each is next looked at.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::resume::{RETRY, Resumed};
use crate::model::candidate::Candidate;
use crate::model::change::Change;
use crate::model::decision::{Decision, Outcome, REPEAT_EVENT_AFTER};
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Pod, Uid};

#[derive(Debug)]
struct Tracked {
    pod: Arc<Pod>,
    /// `None` while it is being looked at.
    due: Option<Duration>,
    /// The last reason that was logged.
    blocked: Option<Reason>,
    unfinished: Option<Unfinished>,
}

/// A swap that a dry run leaves as it is.
#[derive(Debug)]
struct Unfinished {
    candidate: Candidate,
    hold: Hold,
    /// The time of its latest Event.
    reported: Duration,
}

#[derive(Debug, Default)]
pub struct SwappedPods(BTreeMap<Uid, Tracked>);

impl SwappedPods {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Pod(pod, _) if pod.swap().is_some() && !pod.terminating => {
                let tracked = self.0.entry(pod.uid.clone()).or_insert_with(|| Tracked {
                    pod: pod.clone(),
                    due: Some(Duration::ZERO),
                    blocked: None,
                    unfinished: None,
                });
                if std::mem::replace(&mut tracked.pod, pod.clone()).swap != pod.swap {
                    tracked.due = tracked.due.map(|_| Duration::ZERO);
                }
            }
            Change::Pod(pod, _) => drop(self.0.remove(&pod.uid)),
            Change::PodGone(uid) => drop(self.0.remove(uid)),
            _ => {}
        }
    }

    /// The holds on the swaps that a dry run leaves unfinished, whether or not their pods are still hot.
    pub fn holds(&self) -> impl Iterator<Item = (&Candidate, &Hold)> {
        self.0.values().filter_map(|tracked| tracked.unfinished.as_ref()).map(|left| (&left.candidate, &left.hold))
    }

    /// Each must come back through `look_again`.
    pub fn take_due(&mut self, now: Duration, is_driven: impl Fn(&Uid) -> bool) -> Vec<Arc<Pod>> {
        let undriven = self.0.values_mut().filter(|tracked| !is_driven(&tracked.pod.uid));
        undriven.filter_map(|tracked| tracked.due.take_if(|due| *due <= now).map(|_| tracked.pod.clone())).collect()
    }

    /// Gives the decision that tells of an unfinished swap, unless that is known already.
    pub fn look_again(&mut self, uid: &Uid, resumed: &Resumed, now: Duration) -> Option<Decision> {
        let Tracked { pod, due, blocked, unfinished } = self.0.get_mut(uid)?;
        let (wait, hold) = match resumed {
            Resumed::Remedy(_) => (Duration::ZERO, None),
            Resumed::Later(wait) => (*wait, None),
            Resumed::Undone(_) | Resumed::Unfinished(..) => (RETRY, None),
            Resumed::Blocked(hold) => (RETRY, Some(hold)),
        };
        *due = Some(now + wait);
        if let Some(Hold { reason, detail, .. }) = hold.filter(|hold| blocked.replace(hold.reason) != Some(hold.reason))
        {
            tracing::warn!(
                namespace = pod.namespace,
                pod = pod.name,
                reason = reason.name(),
                detail,
                "cannot end a swap yet"
            );
        }
        let Resumed::Unfinished(candidate, hold) = resumed else {
            // A read that failed says nothing new of the pod.
            unfinished.take_if(|_| hold.is_none_or(|hold| hold.reason != Reason::Unconfirmed));
            return None;
        };
        let outcome = match unfinished.as_ref().filter(|known| known.hold == *hold) {
            None => Outcome::Held(hold.clone()),
            Some(known) if now >= known.reported + REPEAT_EVENT_AFTER => Outcome::StillHeld(hold.clone()),
            Some(_) => return None,
        };
        let candidate = Candidate::clone(candidate);
        *unfinished = Some(Unfinished { candidate: candidate.clone(), hold: hold.clone(), reported: now });
        Some(Decision { candidate, workload: None, dry_run: true, outcome })
    }
}
