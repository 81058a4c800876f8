//! One pod's latest counters, and its windows under the policies that select it.

use std::sync::Arc;

use crate::api::diagnosis::Diagnosis;
use crate::api::spec::Scope;
use crate::detect::diagnosis::{Heat, History, PolicyView, diagnose};
use crate::detect::load::LoadHistory;
use crate::detect::recovery::StuckEpisode;
use crate::detect::restart::{HOT_FOR_AT_LEAST, LastEvidence};
use crate::detect::rule::JITTER;
use crate::detect::series::{PodCounterSeries, Usage};
use crate::detect::spacing::Spacing;
use crate::detect::window::UsageWindow;
use crate::model::candidate::Candidate;
use crate::model::namespace::Namespace;
use crate::model::pod::Pod;
use crate::model::policy::{Policy, Timing};
use crate::model::reading::{CgroupReading, CounterDelta, SHARE_OF_A_STARVED_LOOP, Sample};
use crate::model::units::{MonoNanos, Nanos, Now, SECOND, nanos};

/// A recording has enough observations of a hot pod for a replay with this `forSeconds`.
const REPLAYED_WINDOW: Nanos = 20 * SECOND;
/// The diagnosis treats a container that uses this share of its quota as hot.
const NEARLY: f64 = 0.9;

#[derive(Debug)]
pub struct PolicyWindows {
    pub policy: Arc<Policy>,
    pub timing: Timing,
    pub windows: Vec<UsageWindow>,
}

impl PolicyWindows {
    /// The window that is nearest to a violation.
    pub fn worst(&self) -> Option<&UsageWindow> {
        self.windows.iter().max_by_key(|window| (window.streak.violating(), window.streak.over(), window.basis.is_ok()))
    }
}

/// How long a pod must be over the threshold to count as a hot replica. It is at most half of the
/// window, so that a workload's replicas are counted before the first of them violates.
pub fn hot_after(timing: &Timing) -> Nanos {
    timing.stretch.min(timing.window / 2)
}

/// Counts the rest of a core as withheld from a loop that waits much, as the kernel's figure for the wait is too low.
/// Nothing counts as withheld from a pod that is no loop.
fn with_withheld_time(delta: CounterDelta, length: Nanos, may_loop: bool) -> CounterDelta {
    let waits_much = delta.starved as f64 >= SHARE_OF_A_STARVED_LOOP * length as f64;
    let rest_of_a_core = if waits_much { length.saturating_sub(delta.used) } else { 0 };
    CounterDelta { starved: if may_loop { delta.starved.max(rest_of_a_core) } else { 0 }, ..delta }
}

/// Cuts a delta down to what its quota allows in one sample of this `length`. A cgroup's periods can lag while its use
/// is light, and then all arrive at once.
fn within(delta: CounterDelta, reading: &CgroupReading, length: Nanos) -> CounterDelta {
    let Some(quota) = reading.quota() else { return delta };
    let most = length.div_ceil(u64::from(quota.period_micros.get()) * 1000).max(delta.throttled);
    let allowed = ((quota.cpu().cores() * length as f64) as Nanos).saturating_add(1);
    let starved = delta.starved.min(allowed.saturating_sub(delta.used));
    CounterDelta { periods: delta.periods.min(most), starved, ..delta }
}

#[derive(Debug, Default)]
pub struct PodTracker {
    pub pod: Arc<Pod>,
    pub namespace: Namespace,
    pub sample: Sample,
    /// How much each cgroup's counters grew in the last sample, and that sample's length in nanoseconds.
    pub deltas: Vec<Option<CounterDelta>>,
    pub length: Nanos,
    pub policies: Vec<PolicyWindows>,
    /// The CPU time of its containers, over all samples so far.
    pub used_nanos: Nanos,
    pub history: History,
    pub spacing: Spacing,
    pub load: LoadHistory,
    stuck: Option<Box<StuckEpisode>>,
    last_evidence: Option<Box<LastEvidence>>,
    pub(super) series: PodCounterSeries,
    started: Vec<i64>,
    basis_is_current: bool,
}

impl PodTracker {
    pub fn update(&mut self, pod: Arc<Pod>, namespace: Namespace, now: Now) {
        let count = pod.containers.len();
        self.sample.readings.resize(count + 1, CgroupReading::Absent);
        self.deltas.resize(count + 1, None);
        self.started.resize(count, 0);
        for (index, container) in pod.containers.iter().enumerate() {
            let same_run = self.pod.containers.get(index).is_some_and(|old| {
                (&old.name, &old.id, old.running, old.started)
                    == (&container.name, &container.id, container.running, container.started)
            });
            if !same_run {
                // The API rounds start times down to the second, so assume the latest possible start.
                let age = container.started.map_or(0, |started| now.wall.duration_since(started).as_secs() - 1);
                self.started[index] = (nanos(now.mono) as i64).saturating_sub(age.max(0).saturating_mul(SECOND as i64));
                self.sample.readings[index + 1] = CgroupReading::Absent;
                self.deltas[index + 1] = None;
                self.load = LoadHistory::default();
            }
        }
        self.last_evidence = self.last_evidence.take().and_then(|it| it.after_change(&pod)).map(Box::new);
        (self.pod, self.namespace) = (pod, namespace);
        self.spacing.read_next();
    }

    /// Follows exactly these policies, keeping the windows that still count.
    pub fn select<'a>(&mut self, policies: impl Iterator<Item = &'a Arc<Policy>>) {
        let mut before = std::mem::take(&mut self.policies);
        for policy in policies {
            let timing = policy.timing(&self.pod);
            let kept = before
                .iter_mut()
                .find(|old| old.policy.id == policy.id && old.timing == timing && old.policy.measures_like(policy));
            let mut windows = kept.map(|old| std::mem::take(&mut old.windows)).unwrap_or_default();
            let (wanted, alone) = match policy.spec.scope {
                Scope::Pod => (1, false),
                Scope::Container => (self.pod.containers.len(), true),
            };
            // The pod, or each container, has a window for thresholdPercent, and one more if there is a thresholdCpu.
            // The window for thresholdCpu comes first, so that `worst` prefers the window for thresholdPercent when
            // both have been hot equally long.
            let thresholds: Vec<_> = policy.threshold_cpu.map(Some).into_iter().chain([None]).collect();
            let count = wanted * thresholds.len();
            let window =
                |at: usize| UsageWindow::new(alone.then_some(at / thresholds.len()), thresholds[at % thresholds.len()]);
            windows.truncate(count);
            windows.reserve_exact(count - windows.len());
            windows.extend((windows.len()..count).map(window));
            self.policies.push(PolicyWindows { policy: policy.clone(), timing, windows });
        }
        self.policies.shrink_to_fit();
        self.basis_is_current = false;
        self.spacing.read_next();
    }

    /// Takes the next sample. One that comes more than `max_gap` nanoseconds late restarts every window.
    pub fn observe(&mut self, sample: &Sample, max_gap: Nanos) {
        let (from, span) = (self.sample.at, self.spacing.span());
        let max_gap = max_gap.saturating_mul(span.into());
        self.length = sample.at.since(from);
        let may_loop = self.history.may_loop(sample.at);
        let continuous = (1..=max_gap).contains(&self.length);
        for (index, (last, delta)) in self.sample.readings.iter_mut().zip(&mut self.deltas).enumerate() {
            let next = sample.readings.get(index).unwrap_or(&CgroupReading::Absent);
            let growth = next.since(last).filter(|_| continuous);
            *delta = growth.map(|growth| within(with_withheld_time(growth, self.length, may_loop), next, self.length));
            self.basis_is_current &= match delta {
                Some(_) => (next.is_unused(), next.quota()) == (last.is_unused(), last.quota()),
                None => next == last,
            };
            *last = *next;
        }
        self.sample.at = sample.at;
        self.used_nanos = self.used_nanos.saturating_add(self.last_used_nanos());
        for selected in &mut self.policies {
            for window in &mut selected.windows {
                if !self.basis_is_current {
                    window.update_basis(&self.pod, &self.sample.readings, &selected.policy, &self.started);
                }
                let length = self.length.clamp(1, max_gap);
                match span {
                    1 => window.push(from, length, &self.deltas, &selected.timing, &mut self.series),
                    _ => window.push_several(span, length, &self.deltas, &selected.timing),
                }
            }
        }
        self.series.trim();
        self.basis_is_current = true;
        self.follow_stuck_episode();
        self.keep_last_evidence();
        if self.is_measured() {
            self.load.push(
                sample.at,
                self.length,
                self.last_used_nanos(),
                self.shares_of_quotas(self.length).reduce(f64::max),
                &self.deltas,
            );
        }
    }

    /// Decides in which sample the pod is read next. A replay has all samples, and does not call this.
    pub fn plan_next_read(&mut self, interval: Nanos) {
        let timings = self.policies.iter().map(|selected| selected.timing);
        let share = || (!self.needs_every_sample()).then(|| self.share_of_a_hot_sample(interval));
        self.spacing = self.spacing.next(interval, timings, share);
    }

    fn needs_every_sample(&self) -> bool {
        let may_be_hot_with_little_use = |(reading, delta): (&CgroupReading, &Option<CounterDelta>)| match reading {
            CgroupReading::Absent => false,
            CgroupReading::Unreadable => true,
            CgroupReading::Read(counters) => counters.waited_nanos.is_some() || delta.is_none_or(|it| it.throttled > 0),
        };
        self.is_hot()
            || self.stuck.is_some()
            || self.last_evidence.is_some()
            || self.sample.readings.iter().zip(&self.deltas).any(may_be_hot_with_little_use)
    }

    /// The latest use, where 1 is the least that makes one sample hot, under a policy or for the diagnosis.
    fn share_of_a_hot_sample(&self, interval: Nanos) -> f64 {
        let windows = self.policies.iter().flat_map(|selected| &selected.windows);
        let by_policy = windows.filter_map(|window| {
            let basis = window.basis.as_ref().ok()?;
            Some(basis.threshold.judged_ratio(&Usage { length: interval, delta: basis.delta(&self.deltas)? }))
        });
        let by_quota = self.shares_of_quotas(interval).map(|share| share / NEARLY);
        by_policy.chain(by_quota).fold(0.0, f64::max)
    }

    /// Each cgroup's latest use, over what its quota allows in this time.
    fn shares_of_quotas(&self, length: Nanos) -> impl Iterator<Item = f64> {
        let cgroups = self.sample.readings.iter().zip(&self.deltas);
        cgroups.filter_map(move |(reading, delta)| {
            Some(delta.as_ref()?.used as f64 / (reading.quota()?.cpu().cores() * length as f64))
        })
    }

    fn follow_stuck_episode(&mut self) {
        if self.stuck.is_none() && !self.history.has_sign() {
            return;
        }
        let wanted = self.deltas.iter().skip(1).flatten().map(|delta| delta.used as f64 + delta.starved as f64);
        let (cores, now) = (wanted.sum::<f64>() / self.length as f64, self.sample.at);
        let found = self.hot_candidates().filter(|it| it.violating && (it.is_stuck() || it.is_suspect()));
        if let Some(candidate) = found.min_by_key(|candidate| !candidate.is_stuck()) {
            let earlier = self.stuck.take().map(|earlier| *earlier);
            return self.stuck = Some(Box::new(StuckEpisode::new(candidate, earlier, cores, now)));
        }
        let calm_cores = (self.is_measured() && !self.is_hot()).then_some(cores);
        self.stuck.take_if(|episode| !episode.follow(&self.pod, calm_cores, now));
    }

    /// Keeps the evidence of a hot pod, in case its container restarts. The evidence comes from a policy that enforces,
    /// if there is one, and then from the policy with the shortest window.
    fn keep_last_evidence(&mut self) {
        let now = self.sample.at;
        self.last_evidence.take_if(|evidence| evidence.has_expired(now, &self.deltas));
        let windows = self.policies.iter().filter_map(|selected| Some((selected, selected.worst()?)));
        let hot = windows.filter(|(_, window)| window.streak.over() + JITTER >= HOT_FOR_AT_LEAST);
        let first = hot.min_by_key(|(selected, _)| (selected.policy.spec.dry_run, selected.timing.window));
        let found = first.and_then(|(selected, window)| {
            Some((self.candidate(selected, window, self.diagnose(selected, window))?, window.hottest_container()?))
        });
        if let Some((candidate, container)) = found {
            let earlier = self.last_evidence.take().map(|earlier| *earlier);
            self.last_evidence = Some(Box::new(LastEvidence::hot(candidate, container, now, earlier)));
        }
    }

    fn is_measured(&self) -> bool {
        self.pod.running().all(|(index, _)| self.deltas[index + 1].is_some())
    }

    /// Whether the pod is over some policy's threshold, for however short a time.
    pub fn is_hot(&self) -> bool {
        self.policies.iter().flat_map(|selected| &selected.windows).any(|window| window.streak.in_streak())
    }

    pub fn is_only_if_stuck(&self) -> bool {
        self.policies.iter().any(|selected| selected.policy.spec.is_only_if_stuck())
    }

    fn last_used_nanos(&self) -> Nanos {
        self.deltas.iter().skip(1).flatten().fold(0, |sum, delta| sum.saturating_add(delta.used))
    }

    fn last_cores(&self) -> f64 {
        self.last_used_nanos() as f64 / self.length.max(1) as f64
    }

    /// How closely the diagnosis should follow the pod. A container at its quota counts as hot even if no policy
    /// selects it, because a policy may be applied later. While `recording`, so does a pod that uses a whole core,
    /// because a replay may set `thresholdCpu`.
    pub fn heat(&self, recording: bool) -> Heat {
        let at_quota = self.shares_of_quotas(self.length).any(|share| share >= NEARLY);
        let streaks = || self.policies.iter().flat_map(|selected| &selected.windows).map(|window| &window.streak);
        if at_quota || recording && self.last_cores() >= NEARLY || streaks().any(|streak| streak.over() > 0) {
            Heat::Hot
        } else if self.is_hot() {
            Heat::Pausing
        } else {
            Heat::Calm
        }
    }

    /// The shortest `forSeconds` that the diagnosis may be asked about, and when its signs will have held for each.
    pub fn deadlines(&self, recording: bool) -> (Nanos, Vec<MonoNanos>) {
        let windows = self.policies.iter().map(|selected| selected.timing.window);
        let windows = windows.chain(recording.then_some(REPLAYED_WINDOW));
        let for_suspects = self.policies.iter().filter_map(|selected| selected.policy.spec.suspect_for_seconds);
        let lengths = windows.clone().chain(for_suspects.map(|seconds| seconds.0.unsigned_abs() * SECOND));
        let deadlines = lengths.flat_map(|length| self.history.sign_deadlines(&self.pod, length)).collect();
        (windows.min().unwrap_or(Nanos::MAX), deadlines)
    }

    /// A pod has a diagnosis under a policy once it has stayed hot for a check interval, or for half of `forSeconds`.
    pub(super) fn diagnosis(&self, policy: &PolicyWindows, window: &UsageWindow) -> Option<Diagnosis> {
        let over = window.streak.over();
        (over > 0 && over + JITTER >= hot_after(&policy.timing)).then(|| self.diagnose(policy, window))?
    }

    fn diagnose(&self, policy: &PolicyWindows, window: &UsageWindow) -> Option<Diagnosis> {
        let (basis, over) = (window.basis.as_ref().ok()?, window.streak.over());
        let question = PolicyView {
            pod: &self.pod,
            containers: &basis.containers,
            hottest_container: window.hottest_container(),
            window: policy.timing.window,
            wanted_cores: window.wanted_cores().unwrap_or(0.0),
            hot_since: self.sample.at.saturating_sub(over),
            now: self.sample.at,
        };
        Some(diagnose(&self.history, &question))
    }

    pub fn candidates(&self) -> impl Iterator<Item = Candidate> + '_ {
        let recovered = self.stuck.iter().filter_map(|episode| episode.recovered());
        let restarted = self.last_evidence.iter().filter_map(|evidence| evidence.restarted());
        self.hot_candidates().chain(recovered.chain(restarted).cloned())
    }

    fn hot_candidates(&self) -> impl Iterator<Item = Candidate> + '_ {
        self.policies.iter().filter_map(move |selected| {
            let window = selected.worst().filter(|window| window.streak.over() > 0)?;
            let counted = selected.policy.spec.budget.max_hot_percent.is_some();
            let enough = if counted { hot_after(&selected.timing) } else { selected.timing.window };
            if window.streak.over() + JITTER < enough {
                return None;
            }
            self.candidate(selected, window, self.diagnosis(selected, window))
        })
    }

    fn candidate(
        &self,
        selected: &PolicyWindows,
        window: &UsageWindow,
        diagnosis: Option<Diagnosis>,
    ) -> Option<Candidate> {
        Some(Candidate {
            pod: self.pod.clone(),
            policy: selected.policy.clone(),
            violating: window.streak.violating(),
            ending: None,
            is_also_enforced: false,
            evidence: window.evidence(&self.pod, diagnosis)?,
        })
    }
}
