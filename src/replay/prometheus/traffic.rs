//! What the diagnosis can have from Prometheus: the bytes that a pod sent and received.

use super::container::{PodContext, Step};
use super::metric::Metric;
use super::store::{PodSeries, label};
use super::track::Track;
use crate::model::observation::{Observation, Traffic};
use crate::model::reading::CgroupReading;

/// Use is rising while it is this many times its average over about the last `AVERAGE_OVER_MILLIS`.
const RISING: f64 = 1.5;
const AVERAGE_OVER_MILLIS: f64 = 300_000.0;

/// One pod's network series as far as they have been read.
pub struct NetworkTracks<'a> {
    sent: Vec<Track<'a>>,
    received: Vec<Track<'a>>,
    /// If so, the series count the traffic of the whole node.
    pub is_host_network: bool,
}

impl<'a> NetworkTracks<'a> {
    pub fn new(series: &'a PodSeries, spacing: i64) -> NetworkTracks<'a> {
        let is_stated = series.whole.all(Metric::Info).any(|(labels, _)| {
            label(labels, "host_network") == "true"
                || labels.get("pod_ip").is_some_and(|ip| ip == label(labels, "host_ip"))
        });
        let has_node_interface = series
            .network
            .all(Metric::Sent)
            .any(|(labels, curve)| !is_pod_interface(label(labels, "interface")) && curve.gauge(i64::MAX) > Some(0.0));
        NetworkTracks {
            sent: Track::all(&series.network, Metric::Sent, spacing),
            received: Track::all(&series.network, Metric::Received, spacing),
            is_host_network: is_stated || has_node_interface,
        }
    }
}

/// A pod has `eth0`, and `net1` and so on from Multus.
fn is_pod_interface(name: &str) -> bool {
    matches!(name, "" | "eth0" | "lo") || name.starts_with("net")
}

/// One pod's totals, added up step by step.
#[derive(Default)]
pub struct TrafficState {
    used_nanos: u64,
    traffic: Traffic,
    readings: Vec<CgroupReading>,
    /// The nanoseconds of CPU in a step, averaged over the last minutes.
    average_use: Option<f64>,
    /// The end of the last step whose traffic is known.
    last_step: Option<i64>,
}

impl TrafficState {
    /// `readings` are those of the pod's cgroups at the end of the step.
    pub fn advance(
        &mut self,
        tracks: &NetworkTracks,
        pod: &PodContext,
        readings: &[CgroupReading],
    ) -> Option<Observation> {
        let step = pod.step;
        let is_rising = self.add_use(step, readings);
        let at = step.to.unsigned_abs() * 1_000_000;
        let failure = |cause: &str| Some(Observation { at, failure: Some(cause.into()), ..Observation::default() });
        if tracks.sent.is_empty() {
            return failure("Prometheus has no container_network_transmit_bytes_total for it");
        } else if tracks.received.is_empty() {
            return failure("Prometheus has no container_network_receive_bytes_total for it");
        }
        let growth = |tracks: &[Track]| {
            let whole_step = pod.own(tracks).filter(|track| track.covers(step.from));
            let track = Track::best(whole_step, step.from, step.to)?;
            Some((track.reading(step.to).used - track.reading(step.from).used).round() as u64)
        };
        let (sent, received) = growth(&tracks.sent).zip(growth(&tracks.received))?;
        self.traffic.sent_bytes = self.traffic.sent_bytes.saturating_add(sent);
        self.traffic.received_bytes = self.traffic.received_bytes.saturating_add(received);
        // The totals stood still during a gap, which must not be taken for silence.
        if self.last_step.replace(step.to).is_some_and(|last| last < step.from) {
            return failure("its network series have a gap");
        }
        // Samples are far apart, so the steps just before a pod reads as hot already hold some of its hot time.
        Some(Observation {
            at,
            used_nanos: self.used_nanos,
            hot: is_rising,
            traffic: self.traffic,
            ..Observation::default()
        })
    }

    /// Gives whether the use is rising.
    fn add_use(&mut self, step: Step, readings: &[CgroupReading]) -> bool {
        let mut growth = readings.iter().zip(&self.readings).map(|(now, then)| Some(now.since(then)?.used));
        let used = growth.next().flatten().or_else(|| growth.flatten().reduce(u64::saturating_add));
        readings.clone_into(&mut self.readings);
        let Some(used) = used else { return false };
        self.used_nanos = self.used_nanos.saturating_add(used);
        let average = self.average_use.get_or_insert(used as f64);
        *average += (used as f64 - *average) * (step.to - step.from) as f64 / AVERAGE_OVER_MILLIS;
        used as f64 > *average * RISING
    }
}
