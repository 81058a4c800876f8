//! A copy of the judge's figures, for scrapes and people to read without touching the sampler.

use std::sync::Arc;

use crate::detect::basis::{Plan, Source, Unknown, container_basis};
use crate::detect::plot::Plot;
use crate::detect::tracker::{Tracked, Watch};
use crate::detect::window::Gauge;
use crate::model::pod::{Labels, Pod};
use crate::model::policy::{Checked, Policy, PolicyId};
use crate::model::reading::{Reading, Step};
use crate::model::units::{Cpu, seconds};

#[derive(Debug, Default)]
pub struct Report {
    pub node: Option<Labels>,
    pub pods: Vec<PodReport>,
    pub policies: Vec<(PolicyId, Checked)>,
}

/// The counters of the pod's own cgroup, which no verdict needs and which are read on demand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub used_nanos: Option<u64>,
    /// Time in which some task waited for a CPU.
    pub pressure_micros: Option<u64>,
}

/// The last sample against a basis.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    pub basis: Cpu,
    pub source: Source,
    pub cores: Option<f64>,
    /// The share of periods that were throttled.
    pub throttled: Option<f64>,
}

impl Level {
    pub fn ratio(&self) -> Option<f64> {
        Some(self.cores? / self.basis.cores())
    }

    fn new(plan: &Result<Plan, Unknown>, tracked: &Tracked) -> Result<Level, Unknown> {
        let plan = plan.as_ref().map_err(|unknown| *unknown)?;
        let step = plan.step(&tracked.steps);
        if step.is_none() && plan.is_sandboxed() {
            return Err(Unknown::NoCgroup);
        }
        let share = |step: Step| (step.throttled as f64 / step.periods.max(1) as f64).min(1.0);
        let cores = step.map(|step| step.used as f64 / tracked.length as f64);
        Ok(Level { basis: plan.basis, source: plan.source, cores, throttled: step.map(share) })
    }
}

#[derive(Debug)]
pub struct PodReport {
    pub pod: Arc<Pod>,
    pub totals: Totals,
    pub level: Result<Level, Unknown>,
    pub containers: Vec<ContainerReport>,
    pub watches: Vec<WatchReport>,
}

#[derive(Debug)]
pub struct ContainerReport {
    pub index: usize,
    pub reading: Reading,
    pub basis: Option<(Cpu, Source)>,
}

#[derive(Debug)]
pub struct WatchReport {
    pub policy: Arc<Policy>,
    /// The container nearest to a violation, under `scope: Container`.
    pub container: Option<usize>,
    pub level: Result<Level, Unknown>,
    pub threshold_percent: f64,
    pub for_seconds: f64,
    pub over_seconds: f64,
    pub violating: bool,
    pub plot: Plot,
}

impl PodReport {
    pub fn new(tracked: &Tracked, mut totals: Totals) -> PodReport {
        let (pod, slots) = (&tracked.pod, &tracked.sample.slots);
        let containers: Vec<ContainerReport> = pod
            .running()
            .filter_map(|(index, container)| {
                let reading = *slots.get(index + 1)?.reading()?;
                Some(ContainerReport { index, reading, basis: container_basis(container, reading.quota, false) })
            })
            .collect();
        let level = match Level::new(&Plan::new(pod, slots, None, None), tracked) {
            Err(Unknown::NoBasis) if containers.is_empty() && totals.used_nanos.is_none() => Err(Unknown::NoCgroup),
            level => level,
        };
        if matches!(level, Err(Unknown::NoCgroup)) && containers.is_empty() {
            totals = Totals::default();
        }
        let watches = tracked.watches.iter().filter_map(|watch| WatchReport::new(watch, tracked)).collect();
        PodReport { pod: pod.clone(), totals, level, containers, watches }
    }
}

impl WatchReport {
    fn new(watch: &Watch, tracked: &Tracked) -> Option<WatchReport> {
        let level = |gauge: &Gauge| match tracked.sample.at < gauge.counts_from {
            true => Err(Unknown::StartupGrace),
            false => Level::new(&gauge.plan, tracked),
        };
        // While none is over the threshold, the busiest container is the one to show.
        let busyness = |gauge: &&Gauge| match level(gauge) {
            Ok(level) => 3 + (level.ratio().unwrap_or(0.0) * 1000.0).min(1e12) as u64,
            Err(Unknown::NotRunning) => 0,
            Err(Unknown::NoBasis) => 1,
            Err(_) => 2,
        };
        let gauge = watch
            .worst()
            .filter(|gauge| gauge.window.over() > 0)
            .or_else(|| watch.gauges.iter().max_by_key(busyness))?;
        Some(WatchReport {
            policy: watch.policy.clone(),
            container: gauge.container,
            level: level(gauge),
            threshold_percent: gauge
                .plan
                .as_ref()
                .map_or(watch.policy.spec.threshold_percent as f64, Plan::threshold_percent),
            for_seconds: seconds(watch.timing.window),
            over_seconds: seconds(gauge.window.over()),
            violating: gauge.window.violating(),
            plot: gauge.plot.clone(),
        })
    }
}
