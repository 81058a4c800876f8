//! One sliding window: a policy's view of a pod, or of one of its containers.

use crate::api::diagnosis::Diagnosis;
use crate::api::evidence::Evidence;
use crate::detect::basis::{Basis, Unknown};
use crate::detect::plot::Plot;
use crate::detect::rule::Streak;
use crate::detect::series::{PodCounterSeries, Usage};
use crate::model::pod::Pod;
use crate::model::policy::{Policy, Timing};
use crate::model::reading::{CgroupReading, CounterDelta};
use crate::model::units::{Cpu, MonoNanos, Nanos, SECOND, seconds};

#[derive(Debug)]
pub struct UsageWindow {
    /// The container that it measures alone, under `scope: Container`.
    pub container: Option<usize>,
    /// The policy's `thresholdCpu`, if this window compares use with that and not with `thresholdPercent`.
    pub threshold_cpu: Option<Cpu>,
    pub basis: Result<Basis, Unknown>,
    pub streak: Streak,
    pub plot: Plot,
    /// Whether the latest sample ran partly under another basis.
    basis_has_changed: bool,
    /// Whether one of the basis's containers is still starting.
    is_starting: bool,
    /// Samples that begin before this monotonic time are in the startup grace.
    counts_from: MonoNanos,
    /// The CPU that each of the basis's cgroups has used in this streak.
    shares: Vec<u64>,
}

impl UsageWindow {
    pub fn new(container: Option<usize>, threshold_cpu: Option<Cpu>) -> UsageWindow {
        let basis = Err(Unknown::NotRunning);
        UsageWindow {
            container,
            threshold_cpu,
            basis,
            streak: Streak::default(),
            plot: Plot::default(),
            basis_has_changed: false,
            is_starting: false,
            counts_from: MonoNanos::ORIGIN,
            shares: Vec::new(),
        }
    }

    /// `started` holds each container's start in monotonic nanoseconds, which can precede the origin.
    pub fn update_basis(&mut self, pod: &Pod, readings: &[CgroupReading], policy: &Policy, started: &[i64]) {
        let mut basis = match self.threshold_cpu {
            Some(cpu) => Basis::fixed(cpu, pod, readings, Some(policy), self.container),
            None => Basis::new(pod, readings, Some(policy), self.container),
        };
        // Without the diagnosis, a healthy pod on a full node would be reaped for waiting.
        basis.iter_mut().for_each(|basis| basis.threshold.counts_starvation = policy.spec.is_only_if_stuck());
        let containers = || basis.iter().flat_map(|basis| &basis.containers);
        self.is_starting = containers().any(|index| pod.containers[*index].starting);
        let latest = containers().filter_map(|index| started.get(*index)).max();
        self.counts_from = match (latest, policy.spec.startup_grace_seconds.0) {
            (Some(started), grace @ 1..) => {
                MonoNanos(started.saturating_add(grace * SECOND as i64).max(0).unsigned_abs())
            }
            _ => MonoNanos::ORIGIN,
        };
        match (&mut self.basis, basis) {
            (Ok(old), Ok(new)) if self.streak.in_streak() && old.is_same_fixed_amount(&new) => {
                old.threshold = new.threshold
            }
            (old, new) if *old != new => {
                self.basis_has_changed = old.is_ok();
                *old = new;
                self.streak.restart();
            }
            _ => {}
        }
    }

    /// Why use at this monotonic time does not count, if that is so.
    pub fn not_counted(&self, at: MonoNanos) -> Option<Unknown> {
        if self.is_starting {
            Some(Unknown::Starting)
        } else {
            (at < self.counts_from).then_some(Unknown::StartupGrace)
        }
    }

    /// Takes the sample that began at `from`.
    pub fn push(
        &mut self,
        from: MonoNanos,
        length: Nanos,
        deltas: &[Option<CounterDelta>],
        timing: &Timing,
        series: &mut PodCounterSeries,
    ) {
        let measured = self.basis.as_ref().ok().and_then(|basis| Some((basis, basis.delta(deltas)?)));
        let (used, basis) = measured.map_or((None, Cpu(0)), |(basis, delta)| (Some(delta.used), basis.cpu));
        self.plot.push(length, used, basis, timing.window);
        let counts = !std::mem::take(&mut self.basis_has_changed) && self.not_counted(from).is_none();
        let Some((basis, delta)) = measured.filter(|_| counts) else {
            return self.streak.restart();
        };
        let (continued, sample) = (self.streak.in_streak(), Usage { length, delta });
        if continued || basis.threshold.hot(&sample) {
            self.streak.advance(series.with_sample(basis.series_source(), from, sample), &basis.threshold, timing);
        }
        if self.streak.in_streak() {
            if !continued {
                self.shares = vec![0; basis.cgroups.len()];
            }
            for (share, cgroup) in self.shares.iter_mut().zip(&basis.cgroups) {
                *share = share.saturating_add(deltas[*cgroup].map_or(0, |delta| delta.used));
            }
        }
    }

    /// Takes a read that spans several samples. Its use is shown to users, but never counts as hot.
    pub fn push_several(&mut self, samples: u16, length: Nanos, deltas: &[Option<CounterDelta>], timing: &Timing) {
        let each = |total: Nanos| total.div_ceil(samples.into());
        let basis = self.basis.as_ref().ok();
        let used = basis.and_then(|basis| basis.delta(deltas)).map(|delta| each(delta.used));
        for _ in 0..samples {
            self.plot.push(each(length), used, basis.map_or(Cpu(0), |basis| basis.cpu), timing.window);
        }
        self.basis_has_changed = false;
        self.streak.restart();
    }

    /// The container that has used the most in this streak, if containers can be told apart.
    pub fn hottest_container(&self) -> Option<usize> {
        let basis = self.basis.as_ref().ok()?;
        let busiest = self.shares.iter().zip(&basis.cgroups).max().and_then(|(_, cgroup)| cgroup.checked_sub(1));
        if let [only] = basis.containers[..] { Some(only) } else { busiest }
    }

    /// The cores used in this streak, plus what a full node withheld if the policy counts that.
    pub fn wanted_cores(&self) -> Option<f64> {
        let (basis, usage) = (self.basis.as_ref().ok()?, self.streak.usage()?);
        Some(basis.threshold.counted(&usage.delta) as f64 / usage.length as f64)
    }

    pub fn evidence(&self, pod: &Pod, diagnosis: Option<Diagnosis>) -> Option<Evidence> {
        let (basis, usage) = (self.basis.as_ref().ok()?, self.streak.usage()?);
        let cores = usage.delta.used as f64 / usage.length as f64;
        let wanted = self.wanted_cores()?;
        let [measured, with_starvation, judged, threshold_percent] = [
            cores * 100.0 / basis.cpu.cores(),
            wanted * 100.0 / basis.cpu.cores(),
            basis.threshold.judged_ratio(&usage) * basis.threshold_percent(),
            basis.threshold_percent(),
        ]
        .map(|percent| percent.round() as u64);
        let needs_allowance = measured < threshold_percent && judged > measured;
        let is_starved = needs_allowance && with_starvation > measured;
        Some(Evidence {
            usage_millicores: (cores * 1000.0).round() as u64,
            basis_millicores: basis.cpu.0.div_ceil(1000),
            basis_source: basis.source.name().into(),
            usage_percent: if needs_allowance { judged } else { measured },
            measured_percent: needs_allowance.then_some(measured),
            starved_millicores: is_starved.then(|| ((wanted - cores) * 1000.0).round() as u64),
            threshold_percent,
            duration_seconds: seconds(self.streak.over()).round() as u64,
            throttled_percent: (usage.delta.throttled * 100).checked_div(usage.delta.periods).unwrap_or(0).min(100),
            remedy: None,
            diagnosis,
            hottest_container: self
                .hottest_container()
                .and_then(|index| pod.containers.get(index))
                .map(|container| container.name.clone()),
        })
    }
}
