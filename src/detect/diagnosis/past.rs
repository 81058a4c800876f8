//! What a pod did before it turned hot.

use crate::model::observation::Observation;
use crate::model::pod::Pod;
use crate::model::units::{Nanos, SECOND, seconds};

/// The calm that is compared with is at least this long, where so much was seen, to even out bursts.
const CALM_WANTED: Nanos = 25 * SECOND;
/// A shorter calm is not used.
const CALM_NEEDED: Nanos = 5 * SECOND;
/// The most that the answer to one probe takes: its head, its body, and the closing of the connection.
const SEGMENTS_OF_A_PROBE: f64 = 3.0;
/// Connecting to a few services can take this many segments, so a smaller total does not show that a pod has worked.
const SEGMENTS_OF_A_START: f64 = 50.0;
/// A rate has risen once it is this many times what it was.
const RISEN: f64 = 1.5;
/// Bytes a second that probes and scrapes can account for. A rise to less than this is none.
const BACKGROUND_BYTES: f64 = 2000.0;

/// For each second.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rates {
    pub cores: f64,
    pub sent: f64,
    pub received: f64,
    pub segments: f64,
}

impl Rates {
    pub fn between(from: &Observation, to: &Observation) -> Rates {
        Rates::over(from, to, seconds(to.at.since(from.at)))
    }

    fn over(from: &Observation, to: &Observation, seconds: f64) -> Rates {
        let rate = |total: fn(&Observation) -> u64| total(to).saturating_sub(total(from)) as f64 / seconds.max(1e-9);
        Rates {
            cores: rate(|seen| seen.used_nanos) / SECOND as f64,
            sent: rate(|seen| seen.traffic.sent_bytes),
            received: rate(|seen| seen.traffic.received_bytes),
            segments: rate(Observation::written_segments),
        }
    }

    /// The average rates over the pod's whole life.
    fn until(to: &Observation) -> Option<Rates> {
        Some(Rates::over(&Observation::default(), to, to.age_millis? as f64 / 1000.0))
    }

    pub fn sends_more_than(&self, then: &Rates) -> bool {
        self.sent > BACKGROUND_BYTES && self.sent >= then.sent * RISEN
    }

    pub fn receives_more_than(&self, then: &Rates) -> bool {
        self.received > BACKGROUND_BYTES && self.received >= then.received * RISEN
    }

    /// The segments a second that answers to probes do not explain.
    pub fn work(&self, pod: &Pod) -> f64 {
        (self.segments - pod.probes_per_second() * SEGMENTS_OF_A_PROBE).max(0.0)
    }
}

/// The latest observations of a calm pod, oldest first. No long hot period lies between them.
#[derive(Clone, Debug, Default)]
pub(super) struct CalmObservations(pub Vec<Observation>);

impl CalmObservations {
    pub fn push(&mut self, observation: &Observation) {
        let at = observation.at;
        self.0.reserve_exact(1);
        self.0.push(observation.counters());
        let needed_from = self.0.iter().rposition(|calm| at.since(calm.at) >= CALM_WANTED);
        self.0.drain(..needed_from.unwrap_or(0));
    }

    pub fn are_enough(&self) -> bool {
        self.rates().is_some()
    }

    pub fn rates(&self) -> Option<Rates> {
        self.rates_until(self.0.last())
    }

    fn rates_until(&self, end: Option<&Observation>) -> Option<Rates> {
        let end = end?;
        let is_back = |length: Nanos| move |calm: &&Observation| end.at.since(calm.at) >= length;
        let start = self.0.iter().rfind(is_back(CALM_WANTED)).or(self.0.first().filter(is_back(CALM_NEEDED)))?;
        Some(Rates::between(start, end))
    }
}

/// The pod's traffic before it turned hot. This is worked out once for each hot period.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PastTraffic {
    /// Absent if the pod was hot when it was first observed.
    pub calm: Option<Rates>,
    /// The TCP segments a second that the pod's work caused while it was calm, and on average since the pod started.
    pub calm_work: Option<f64>,
    pub lifetime_work: f64,
}

impl PastTraffic {
    /// `first` is the hot period's first observation, and `hot` are the rates since. `follows_calm` says that no other
    /// hot period lies between `calm` and this one.
    pub fn new(
        pod: &Pod,
        calm: &CalmObservations,
        follows_calm: bool,
        first: &Observation,
        hot: &Rates,
    ) -> PastTraffic {
        // A calm pod is seldom observed, so its latest calm rates are measured up to `first`. But that time includes
        // the first second or two of the hot period, in which a flood can send more than in all the calm time before.
        let latest = calm.rates_until(Some(first)).filter(|rates| follows_calm && !hot.sends_more_than(rates));
        let rates = latest.or(calm.rates());
        let lifetime = Rates::until(first);
        let age = first.age_millis.unwrap_or(0) as f64 / 1000.0;
        PastTraffic {
            calm: rates,
            calm_work: rates.map(|rates| rates.work(pod)),
            lifetime_work: lifetime
                .map(|rates| rates.work(pod))
                .filter(|work| work * age >= SEGMENTS_OF_A_START)
                .unwrap_or(0.0),
        }
    }
}
