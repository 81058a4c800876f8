//! One sliding window: a policy's view of a pod, or of one of its containers.

use crate::api::evidence::Evidence;
use crate::detect::basis::{Plan, Unknown};
use crate::detect::plot::Plot;
use crate::detect::rule::{Timing, Window};
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::model::reading::{Slot, Step};
use crate::model::units::{Cpu, SECOND, seconds};

#[derive(Debug)]
pub struct Gauge {
    /// The container judged alone, if any.
    pub container: Option<usize>,
    pub plan: Result<Plan, Unknown>,
    pub window: Window,
    pub plot: Plot,
    /// Samples that begin before this monotonic time are in the startup grace.
    pub counts_from: u64,
    /// The CPU that each of the plan's slots has used in this streak.
    shares: Vec<u64>,
}

impl Gauge {
    pub fn new(container: Option<usize>) -> Gauge {
        let plan = Err(Unknown::NotRunning);
        Gauge { container, plan, window: Window::default(), plot: Plot::default(), counts_from: 0, shares: Vec::new() }
    }

    /// `started` holds each container's start in monotonic nanoseconds, which can precede the origin.
    pub fn replan(&mut self, pod: &Pod, slots: &[Slot], policy: &Policy, started: &[i64]) {
        let plan = Plan::new(pod, slots, Some(policy), self.container);
        let latest = plan.iter().flat_map(|plan| &plan.containers).filter_map(|index| started.get(*index)).max();
        self.counts_from = match (latest, policy.spec.startup_grace_seconds) {
            (Some(started), grace @ 1..) => started.saturating_add(grace * SECOND as i64).max(0).unsigned_abs(),
            _ => 0,
        };
        if plan != self.plan {
            self.plan = plan;
            self.window.restart();
        }
    }

    /// Takes the sample that began at `from`.
    pub fn push(&mut self, from: u64, length: u64, steps: &[Option<Step>], timing: &Timing) {
        let measured = self.plan.as_ref().ok().and_then(|plan| Some((plan, plan.step(steps)?)));
        let (used, basis) = measured.map_or((None, Cpu(0)), |(plan, step)| (Some(step.used), plan.basis));
        self.plot.push(length, used, basis, timing.window);
        let Some((plan, step)) = measured.filter(|_| from >= self.counts_from) else {
            return self.window.restart();
        };
        let continued = self.window.in_streak();
        self.window.push(length, step, &plan.bar, timing);
        if self.window.in_streak() {
            if !continued {
                self.shares = vec![0; plan.slots.len()];
            }
            for (share, slot) in self.shares.iter_mut().zip(&plan.slots) {
                *share = share.saturating_add(steps[*slot].map_or(0, |step| step.used));
            }
        }
    }

    pub fn evidence(&self, pod: &Pod) -> Option<Evidence> {
        let (plan, usage) = (self.plan.as_ref().ok()?, self.window.usage()?);
        let cores = usage.step.used as f64 / usage.length as f64;
        let busiest = self.shares.iter().zip(&plan.slots).max().and_then(|(_, slot)| slot.checked_sub(1));
        let hottest = if let [only] = plan.containers[..] { Some(only) } else { busiest };
        Some(Evidence {
            usage_millicores: (cores * 1000.0).round() as u64,
            basis_millicores: plan.basis.0.div_ceil(1000),
            basis_source: plan.source.name().into(),
            usage_percent: (cores * 100.0 / plan.basis.cores()).round() as u64,
            threshold_percent: plan.threshold_percent().round() as u64,
            duration_seconds: seconds(self.window.over()).round() as u64,
            throttled_percent: (usage.step.throttled * 100).checked_div(usage.step.periods).unwrap_or(0).min(100),
            hottest_container: hottest
                .and_then(|index| pod.containers.get(index))
                .map(|container| container.name.clone()),
        })
    }
}
