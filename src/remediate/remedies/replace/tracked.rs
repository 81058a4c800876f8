//! The pods of this node that carry a swap, and when each is next looked at.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::resume::{RETRY, Resumed};
use crate::model::change::Change;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Pod, Uid};

#[derive(Debug)]
struct Tracked {
    pod: Arc<Pod>,
    /// `None` while it is being looked at.
    due: Option<Duration>,
    /// The last reason that was logged.
    blocked: Option<Reason>,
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

    /// Each must come back through `look_again`.
    pub fn take_due(&mut self, now: Duration, is_driven: impl Fn(&Uid) -> bool) -> Vec<Arc<Pod>> {
        let undriven = self.0.values_mut().filter(|tracked| !is_driven(&tracked.pod.uid));
        undriven.filter_map(|tracked| tracked.due.take_if(|due| *due <= now).map(|_| tracked.pod.clone())).collect()
    }

    pub fn look_again(&mut self, uid: &Uid, resumed: &Resumed, now: Duration) {
        let Some(Tracked { pod, due, blocked }) = self.0.get_mut(uid) else { return };
        let (wait, hold) = match resumed {
            Resumed::Remedy(_) => (Duration::ZERO, None),
            Resumed::Later(wait) => (*wait, None),
            Resumed::Undone(_) => (RETRY, None),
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
    }
}
