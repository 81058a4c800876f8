//! What a rehearsal hears, whether from a recording or from Prometheus.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::namespace::Namespace;
use crate::model::observation::Observation;
use crate::model::pod::{Labels, Pod, Uid};
use crate::model::reading::Sample;
use crate::model::units::Now;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeFacts {
    pub name: String,
    pub interval_millis: u32,
    pub labels: Option<Labels>,
}

impl NodeFacts {
    pub fn interval(&self) -> Duration {
        Duration::from_millis(self.interval_millis.into())
    }
}

/// One thing that an agent saw.
#[derive(Debug)]
pub enum HistoryEvent<'a> {
    /// A stream begins with this, and repeats it when the labels change.
    Node(NodeFacts),
    /// With the clocks of the pod's own node.
    Pod(Arc<Pod>, Namespace, Now),
    Gone(Uid),
    /// What the diagnosis of a pod goes by. It counts from the next samples on.
    Observation(Uid, &'a Observation),
    Samples(&'a [(Uid, Sample)]),
    /// The agent was no longer heard.
    Closed,
}

/// Tells one agent's events from another's.
pub type StreamId = u64;

/// Hears events in order of time.
pub type EventListener<'a> = &'a mut dyn FnMut(StreamId, Timestamp, &HistoryEvent);
