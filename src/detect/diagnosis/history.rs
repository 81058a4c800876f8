//! What is remembered of a pod's observations: its latest calm, and since when each sign has held in the present heat.

use super::connections::{FirstConnections, UsedListeners};
use super::doubt::Doubt;
use super::past::{CalmObservations, Past, Rates};
use super::schedule::LONGEST_STEP;
use super::signs::{Finding, ProgressSign, begins_without_answering, progress_sign, stuck_signs};
use super::stack;
use super::step::Step;
use super::threads::{ThreadUse, Threads};
use crate::api::stack::Stack;
use crate::model::observation::Observation;
use crate::model::pod::Pod;
use crate::model::units::{MonoNanos, Nanos, SECOND};

/// Sockets that were read no longer than this before a heat's first observation show how that heat began.
const JUST_BEFORE: Nanos = 5 * SECOND;
/// A shorter heat is a burst, and a part of the calm around it.
const LONG_HEAT: Nanos = 10 * SECOND;
/// However short `forSeconds` is, a sign must hold this long. A pause for garbage collection can last seconds.
const SHORTEST_SIGN: Nanos = 8 * SECOND;

/// Once a pod's threads have been seen to sleep, its waits for a CPU are not counted as use for this long.
const WAITS_IGNORED_FOR: Nanos = 15 * SECOND;

/// A sign that has held in every step since some time.
#[derive(Clone, Copy, Debug)]
pub(super) struct HeldSign {
    pub finding: Finding,
    first_seen: MonoNanos,
    /// The pod's CPU time since then.
    used_nanos: Nanos,
}

impl HeldSign {
    pub fn since(&self) -> MonoNanos {
        self.first_seen.max(self.finding.not_before)
    }

    /// How long it must hold under a `forSeconds` of `window`.
    pub fn needs(&self, window: Nanos) -> Nanos {
        window.max(self.finding.min_duration).max(SHORTEST_SIGN)
    }

    /// How long the pod takes to get `cpu_nanos` of CPU time, at the rate that it has had since the sign was first seen.
    pub fn time_to_get(&self, cpu_nanos: f64, now: MonoNanos) -> Nanos {
        (now.saturating_sub(self.first_seen) as f64 * cpu_nanos / self.used_nanos.max(1) as f64) as Nanos
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct HotHistory {
    /// The first observation, with the details of its hottest threads, and the sockets that were read just before it.
    first: Observation,
    early: Option<Observation>,
    /// Without its threads.
    pub latest: Observation,
    connections: FirstConnections,
    threads: Threads,
    was_swamped: bool,
    pub past: Option<Past>,
    pub signs: Vec<HeldSign>,
    /// The latest sign of progress, and when it was seen.
    pub progress: Option<(ProgressSign, MonoNanos)>,
    /// These three are those of the latest step.
    pub doubt: Doubt,
    pub rates: Option<Rates>,
    pub hottest: Vec<ThreadUse>,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    calm: CalmObservations,
    /// The calm since the last long heat, until there is enough of it to take the place of `calm`.
    calm_after_heat: Option<CalmObservations>,
    used_listeners: UsedListeners,
    /// The sockets as they were when the pod's use last jumped.
    early: Option<Box<Observation>>,
    heat: Option<Box<HotHistory>>,
    /// When a step of a heat last had no thread that wanted a whole core.
    last_seen_sleeping: Option<MonoNanos>,
    /// Why the latest observation failed.
    pub(super) failure: Option<String>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.latest().is_none() && self.failure.is_none()
    }

    /// Whether the latest observation could be made, if one was tried.
    pub fn is_readable(&self) -> Option<bool> {
        (!self.is_empty()).then_some(self.failure.is_none())
    }

    fn latest(&self) -> Option<&Observation> {
        let calm = || self.calm_after_heat.iter().chain([&self.calm]).find_map(|calm| calm.0.last());
        self.heat.as_ref().map(|heat| &heat.latest).or_else(calm)
    }

    /// The observations from which a replay can make this history again, oldest first. The signs then begin anew.
    pub fn observations(&self) -> impl Iterator<Item = &Observation> {
        let heat = self.heat.iter().flat_map(|heat| heat.early.iter().chain([&heat.first]));
        self.calm.0.iter().chain(heat).chain(self.early.as_deref())
    }

    /// The present heat, unless its observations are out of date.
    pub(super) fn heat_at(&self, now: MonoNanos) -> Option<&HotHistory> {
        self.heat.as_deref().filter(|heat| self.failure.is_none() && now.saturating_sub(heat.latest.at) <= LONGEST_STEP)
    }

    pub fn stack(&self, now: MonoNanos) -> Option<Stack> {
        stack::evidence(self.heat_at(now)?.latest.inspection.as_ref()?)
    }

    /// Whether it sent more in its latest calm than its probes explain.
    pub fn has_calm_work(&self, pod: &Pod) -> bool {
        let mut calms = self.calm_after_heat.iter().chain([&self.calm]);
        calms.any(|calm| calm.rates().is_some_and(|rates| rates.work(pod) > 0.0))
    }

    /// Whether a wait for a CPU may be that of a loop. Only its threads can tell, and they are read once it is hot.
    pub fn may_loop(&self, now: MonoNanos) -> bool {
        self.failure.is_none() && self.last_seen_sleeping.is_none_or(|at| now >= at.saturating_add(WAITS_IGNORED_FOR))
    }

    pub fn has_stuck_sign(&self) -> bool {
        self.heat.as_ref().is_some_and(|heat| !heat.signs.is_empty())
    }

    /// The times at which the present signs will have held for long enough under a `forSeconds` of `window`.
    pub fn sign_deadlines(&self, window: Nanos) -> impl Iterator<Item = MonoNanos> {
        let signs = self.heat.iter().flat_map(|heat| &heat.signs);
        signs.map(move |held| held.since().saturating_add(held.needs(window)))
    }

    pub fn push(&mut self, pod: &Pod, observation: &Observation) {
        self.failure.clone_from(&observation.failure);
        if self.failure.is_some() {
            return self.heat.iter_mut().for_each(|heat| heat.forget_signs());
        }
        if self.latest().is_some_and(|latest| !follows(observation, latest)) {
            *self = History::default();
        }
        self.used_listeners.update(pod, observation);
        if !observation.hot || observation.begins_heat {
            self.end_heat();
        }
        match (observation.hot, self.heat.take()) {
            (true, Some(mut heat)) => {
                let is_first_step = heat.rates.is_none();
                self.advance(&mut heat, pod, observation);
                let sleeps = !heat.hottest.iter().any(|thread| thread.wants_a_core(is_first_step));
                self.last_seen_sleeping = sleeps.then_some(observation.at);
                self.heat = Some(heat);
            }
            (true, None) => {
                let early = self.early.take().filter(|early| observation.at.saturating_sub(early.at) <= JUST_BEFORE);
                self.heat = Some(Box::new(HotHistory::new(early.map(|early| *early), observation)));
            }
            (false, _) => self.push_calm(observation),
        }
    }

    fn end_heat(&mut self) {
        let Some(heat) = self.heat.take() else { return };
        if !self.calm.are_enough() {
            // Many programs are hot as they start. Their calm begins about where that heat was last observed.
            self.calm = CalmObservations::default();
            self.calm.push(&heat.latest);
        } else if heat.latest.at.saturating_sub(heat.first.at) >= LONG_HEAT {
            self.calm_after_heat = Some(CalmObservations::default());
        }
    }

    fn push_calm(&mut self, observation: &Observation) {
        self.early = observation.connections.is_some().then(|| Box::new(observation.clone()));
        if self.early.is_none() || self.calm.0.is_empty() {
            self.calm_after_heat.as_mut().unwrap_or(&mut self.calm).push(observation);
        }
        if let Some(calm) = self.calm_after_heat.take_if(|calm| calm.are_enough()) {
            self.calm = calm;
        }
    }

    fn advance(&self, heat: &mut HotHistory, pod: &Pod, observation: &Observation) {
        let before = std::mem::replace(&mut heat.latest, Observation { threads: Vec::new(), ..observation.clone() });
        let (after, rates) = (&heat.latest, Rates::between(&before, observation));
        let used_nanos = after.used_nanos.saturating_sub(before.used_nanos);
        (heat.hottest, heat.rates) =
            (heat.threads.update(observation, (after.at - before.at) / 1_000_000, used_nanos / 1_000_000), Some(rates));
        heat.connections.update(&before, after);
        let leads_into_heat = self.calm_after_heat.is_none();
        let past = heat.past.get_or_insert_with(|| Past::new(pod, &self.calm, leads_into_heat, &heat.first, &rates));
        if before.connections.is_none() || after.connections.is_none() {
            heat.forget_signs();
            return heat.doubt = Doubt::TooManySockets;
        } else if after.at - before.at > LONGEST_STEP {
            return heat.forget_signs();
        }
        let step = Step {
            pod,
            before: &before,
            after,
            rates,
            threads: &heat.hottest,
            thread_count: heat.threads.len(),
            past,
            used_listeners: &self.used_listeners,
            at_heat_start: &heat.connections,
            hot_since: heat.first.at,
            was_swamped: heat.was_swamped,
        };
        let hold = |mut finding: Finding| {
            let key = |finding: &Finding| (finding.sign.name(), finding.subject);
            let so_far = heat.signs.iter().find(|held| key(&held.finding) == key(&finding));
            finding.is_confirmed |= so_far.is_some_and(|held| held.finding.is_confirmed);
            let (first_seen, used_before) = so_far.map_or((before.at, 0), |held| (held.first_seen, held.used_nanos));
            HeldSign { finding, first_seen, used_nanos: used_before.saturating_add(used_nanos) }
        };
        heat.signs = stuck_signs(&step).into_iter().map(hold).collect();
        heat.was_swamped |= begins_without_answering(&step);
        heat.doubt = Doubt::of(&step);
        // Silence may be one piece of work. Any other doubt, in two steps in a row, ends the progress seen before.
        let earlier = heat.progress.filter(|(_, at)| matches!(heat.doubt, Doubt::Silent(_)) || *at == before.at);
        heat.progress = progress_sign(&step).map(|sign| (sign, after.at)).or(earlier);
    }
}

impl HotHistory {
    fn new(early: Option<Observation>, observation: &Observation) -> HotHistory {
        let mut threads = Threads::default();
        threads.update(observation, 0, 0);
        let latest = Observation { threads: Vec::new(), ..observation.clone() };
        let detailed = observation.threads.iter().filter(|thread| thread.details.is_some()).cloned().collect();
        HotHistory {
            connections: FirstConnections::new(early.as_ref(), observation),
            first: Observation { threads: detailed, ..latest.clone() },
            early,
            latest,
            threads,
            ..HotHistory::default()
        }
    }

    fn forget_signs(&mut self) {
        (self.signs, self.progress, self.doubt) = (Vec::new(), None, Doubt::NotObserved);
    }
}

/// The counters of a network namespace fall only when the pod's sandbox is made anew.
fn follows(next: &Observation, last: &Observation) -> bool {
    next.at > last.at
        && next.used_nanos >= last.used_nanos
        && next.traffic.sent_bytes >= last.traffic.sent_bytes
        && next.traffic.received_bytes >= last.traffic.received_bytes
        && next.written_segments() >= last.written_segments()
}
