//! One unbroken time in which a pod is hot, and since when each sign has held in it.

use super::doubt::Doubt;
use super::functions::Functions;
use super::listeners::UsedListeners;
use super::past::{CalmObservations, PastTraffic, Rates};
use super::schedule::LONGEST_STEP;
use super::signs::{ProgressSign, SignFinding, StuckSign, begins_without_answering, progress_sign, stuck_signs};
use super::step::ObservedStep;
use super::threads::{ThreadUse, Threads};
use crate::model::observation::Observation;
use crate::model::pod::Pod;
use crate::model::units::{MonoNanos, Nanos, SECOND};

/// However short `forSeconds` is, a sign must hold this long. A pause for garbage collection can last seconds.
pub const SHORTEST_SIGN: Nanos = 8 * SECOND;

/// A sign that has held in every step since some time.
#[derive(Clone, Debug)]
pub(super) struct HeldSign {
    pub finding: SignFinding,
    /// The pod's counters at the start of the first step that showed the sign.
    pub start: Observation,
}

impl HeldSign {
    pub fn since(&self) -> MonoNanos {
        self.start.at.max(self.finding.not_before)
    }

    /// How long the sign must hold under a `forSeconds` of `window`.
    pub fn needs(&self, window: Nanos) -> Nanos {
        window.max(self.finding.min_duration).max(SHORTEST_SIGN)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct HotPeriod {
    /// With only its hottest threads.
    pub first: Observation,
    /// Without its threads.
    pub latest: Observation,
    threads: Threads,
    was_swamped: bool,
    pub past: Option<PastTraffic>,
    pub signs: Vec<HeldSign>,
    pub functions: Functions,
    /// The latest sign of progress from outside the pod, and when it was seen.
    pub progress: Option<(ProgressSign, MonoNanos)>,
    /// This field and the next two describe the latest step.
    pub doubt: Doubt,
    pub rates: Option<Rates>,
    pub hottest: Vec<ThreadUse>,
}

impl HotPeriod {
    pub fn new(observation: &Observation) -> HotPeriod {
        let mut threads = Threads::default();
        threads.update(observation, 0, 0);
        let latest = Observation { threads: Vec::new(), ..observation.clone() };
        let detailed = observation.threads.iter().filter(|thread| thread.details.is_some()).cloned().collect();
        HotPeriod {
            first: Observation { threads: detailed, ..latest.clone() },
            latest,
            threads,
            ..HotPeriod::default()
        }
    }

    /// `follows_calm` says that no other hot period lies between `calm` and this one.
    pub fn advance(
        &mut self,
        pod: &Pod,
        observation: &Observation,
        used_listeners: &UsedListeners,
        calm: &CalmObservations,
        follows_calm: bool,
    ) {
        let before = std::mem::replace(&mut self.latest, Observation { threads: Vec::new(), ..observation.clone() });
        let (after, rates) = (&self.latest, Rates::between(&before, observation));
        let (length, used_nanos) = (after.at - before.at, after.used_nanos.saturating_sub(before.used_nanos));
        self.hottest = self.threads.update(observation, length / 1_000_000, used_nanos / 1_000_000);
        self.rates = Some(rates);
        let past = self.past.get_or_insert_with(|| PastTraffic::new(pod, calm, follows_calm, &self.first, &rates));
        if length > LONGEST_STEP {
            return self.forget_signs();
        }
        let step = ObservedStep {
            pod,
            first: &self.first,
            before: &before,
            after,
            rates,
            threads: &self.hottest,
            thread_count: self.threads.len(),
            past,
            used_listeners,
            was_swamped: self.was_swamped,
        };
        let hold = |finding: SignFinding| {
            let earlier =
                self.signs.iter().find(|held| finding.continues(&held.finding) && finding.not_before <= before.at);
            HeldSign { start: earlier.map_or(&before, |held| &held.start).counters(), finding }
        };
        self.signs = stuck_signs(&step).into_iter().map(hold).collect();
        self.functions.update(after);
        self.was_swamped |= begins_without_answering(&step);
        self.doubt = Doubt::of(&step);
        self.progress = progress_sign(&step).map(|sign| (sign, after.at)).or(self.progress.take());
    }

    pub fn forget_signs(&mut self) {
        (self.signs, self.progress, self.doubt) = (Vec::new(), None, Doubt::NotObserved);
        self.functions.note_gap();
    }

    /// The sign that the pod's annotation `stuck-in` gives. It is made on demand, so a new annotation counts at once.
    pub fn stuck_in(&self, pod: &Pod) -> Option<HeldSign> {
        let alone = self.signs.iter().find(|held| held.finding.sign == StuckSign::WithoutHandOver)?;
        let (function, since) = self.functions.in_every_stack(pod.stuck_in.value()?, alone.since())?;
        let finding = SignFinding::new(StuckSign::StuckIn { function }).not_before(since.max(alone.since()));
        Some(HeldSign { finding, start: alone.start.clone() })
    }
}
