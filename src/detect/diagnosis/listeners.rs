//! Which of a pod's listeners have been in use.

use std::collections::BTreeSet;

use crate::model::observation::Observation;
use crate::model::pod::Pod;

/// The listeners that are known to have accepted a connection. One that never has may belong to a program that is
/// still loading.
#[derive(Clone, Debug, Default)]
pub(super) struct UsedListeners(BTreeSet<u64>);

impl UsedListeners {
    pub fn update(&mut self, pod: &Pod, seen: &Observation) {
        let Some(connections) = &seen.connections else { return };
        let present = BTreeSet::from_iter(seen.listeners.iter().map(|listener| listener.id));
        self.0.retain(|id| *id == 0 || present.contains(id));
        self.0.extend(seen.listeners.iter().filter(|listener| listener.has_accepted).map(|listener| listener.id));
        self.0.extend(connections.iter().filter(|it| it.is_accepted()).map(|connection| connection.listener));
        // The kernel counts new connections for the whole pod. That count describes a listener only if the pod has a
        // single port, and the program has not restarted since the count began.
        let ports = Vec::from_iter(seen.listeners.iter().filter(|listener| listener.port.is_some()));
        if let ([only], Some(totals), false) = (&ports[..], seen.totals, pod.has_restarted()) {
            self.0.extend((totals.arrivals > i64::from(only.queue)).then_some(only.id));
        }
    }

    pub fn contains(&self, listener: u64) -> bool {
        self.0.contains(&listener)
    }
}
