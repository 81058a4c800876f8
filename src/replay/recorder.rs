//! Writes a recording from inside the sampler. It never waits: a reader that falls behind is cut off.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::NodeFacts;
use crate::detect::tracker::PodTracker;
use crate::model::change::Change;
use crate::model::observation::Observation;
use crate::model::pod::{Labels, Pod, Uid};
use crate::model::units::{Now, nanos};
use crate::replay::delta_codec::DeltaCodec;
use crate::replay::frame::{END, Frame, GONE, HEADER, NODE, OBSERVATION, POD, SAMPLES, WAITS};

pub const MAX_DURATION: Duration = Duration::from_secs(31 * 24 * 3600);
/// Samples that a reader may lag by.
const BACKLOG: usize = 64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodRecord {
    pub pod: PodInNamespace,
    pub mono_nanos: u64,
    pub wall: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodInNamespace {
    #[serde(flatten)]
    pub pod: Arc<Pod>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_labels: Option<Arc<Labels>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_agents_namespace: bool,
}

/// `begin` and `samples` say whether the recording goes on.
pub struct Recorder {
    chunks: mpsc::Sender<Bytes>,
    pending: Vec<u8>,
    duration: Duration,
    began: Duration,
    namespace: Option<String>,
    node: NodeFacts,
    codec: DeltaCodec,
}

impl Recorder {
    pub fn new(duration: Duration, namespace: Option<String>) -> (Recorder, mpsc::Receiver<Bytes>) {
        let (chunks, receiver) = mpsc::channel(BACKLOG);
        let (node, codec) = Default::default();
        (Recorder { chunks, pending: HEADER.into(), duration, began: Duration::ZERO, namespace, node, codec }, receiver)
    }

    pub fn begin<'a>(
        &mut self,
        node: &str,
        interval: Duration,
        labels: Option<Labels>,
        pods: impl Iterator<Item = &'a PodTracker>,
        now: Now,
    ) -> bool {
        self.began = now.mono;
        self.node = NodeFacts { name: node.into(), interval_millis: interval.as_millis() as u32, labels: None };
        self.change(&Change::Node(labels), now);
        for PodTracker { pod, namespace, history, .. } in pods {
            self.change(&Change::Pod(pod.clone(), namespace.clone()), now);
            history.observations().for_each(|observation| self.observation(pod, observation, now));
        }
        self.flush()
    }

    /// It goes out with the next sample.
    pub fn change(&mut self, change: &Change, now: Now) {
        match change {
            Change::Pod(pod, namespace) if self.covers(pod) => {
                self.codec.put(&pod.uid, pod.containers.len());
                let (namespace_labels, in_agents_namespace) = (namespace.labels.clone(), namespace.has_agents);
                let pod = PodInNamespace { pod: pod.clone(), namespace_labels, in_agents_namespace };
                self.write(POD, &json(&PodRecord { pod, mono_nanos: nanos(now.mono), wall: now.wall }), now);
            }
            Change::PodGone(uid) if self.codec.remove(uid).is_some() => self.write(GONE, uid.as_bytes(), now),
            Change::Node(labels) => {
                self.node.labels.clone_from(labels);
                self.write(NODE, &json(&self.node), now);
            }
            _ => {}
        }
    }

    /// It goes out with the next sample.
    pub fn observation(&mut self, pod: &Pod, observation: &Observation, now: Now) {
        if self.covers(pod) {
            self.write(OBSERVATION, &json(&(&pod.uid, observation)), now);
        }
    }

    pub fn samples<'a>(&mut self, pods: impl Iterator<Item = &'a PodTracker>, now: Now) -> bool {
        let samples: HashMap<&Uid, _> = pods.map(|tracker| (&tracker.pod.uid, &tracker.sample)).collect();
        let mut payload = Vec::new();
        self.codec.encode(|uid| samples.get(uid).copied(), &mut payload);
        let waits = self.codec.encode_waits();
        if !waits.is_empty() {
            self.write(WAITS, &waits, now);
        }
        self.write(SAMPLES, &payload, now);
        let over = now.mono >= self.began + self.duration;
        if over {
            self.write(END, &[], now);
        }
        self.flush() && !over
    }

    fn covers(&self, pod: &Pod) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == pod.namespace)
    }

    fn write(&mut self, kind: u8, payload: &[u8], now: Now) {
        Frame { kind, stream: 0, unix_millis: now.wall.as_millisecond().unsigned_abs(), payload }
            .write(&mut self.pending);
    }

    fn flush(&mut self) -> bool {
        self.chunks.try_send(std::mem::take(&mut self.pending).into()).is_ok()
    }
}

fn json(record: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(record).expect("records hold only strings and numbers")
}
