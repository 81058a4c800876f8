//! A copy of the detector's figures, for scrapes and people to read without touching the sampler.

use std::sync::Arc;

use crate::api::diagnosis::Diagnosis;
use crate::api::stack::StackEvidence;
use crate::detect::basis::{Basis, BasisSource, Unknown, container_basis};
use crate::detect::diagnosis::Heat;
use crate::detect::load::Load;
use crate::detect::plot::Plot;
use crate::detect::tracker::{PodTracker, PolicyWindows};
use crate::detect::window::UsageWindow;
use crate::model::namespace::Namespace;
use crate::model::pod::{Labels, Pod};
use crate::model::policy::{Checked, Policy, PolicyId};
use crate::model::reading::{CounterDelta, Counters, Sample};
use crate::model::units::{Cpu, Nanos, seconds};

#[derive(Debug, Default)]
pub struct NodeReport {
    pub node: Option<Labels>,
    pub pods: Vec<PodReport>,
    pub policies: Vec<(PolicyId, Checked)>,
}

/// The counters of the pod's own cgroup, which no verdict needs and which are read on demand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub used_nanos: Option<Nanos>,
    /// Time in which some task waited for a CPU.
    pub pressure_micros: Option<u64>,
    /// The share of about the last 10 s in which some task waited for a CPU, in percent.
    pub pressure_percent: Option<f64>,
}

/// How much each cgroup's counters grew in a pod's last sample. If later samples left the pod unread, this is the
/// growth since that sample.
struct Growth {
    deltas: Vec<Option<CounterDelta>>,
    length: Nanos,
}

impl Growth {
    fn new(tracker: &PodTracker, current: &Sample) -> Growth {
        if current.at <= tracker.sample.at {
            return Growth { deltas: tracker.deltas.clone(), length: tracker.length };
        }
        let deltas = current.readings.iter().zip(&tracker.sample.readings).map(|(now, then)| now.since(then));
        Growth { deltas: deltas.collect(), length: current.at - tracker.sample.at }
    }
}

/// The use in the last sample, and the basis that it is compared with.
#[derive(Clone, Copy, Debug)]
pub struct Utilization {
    pub basis: Cpu,
    pub source: BasisSource,
    pub cores: Option<f64>,
    /// The share of periods that were throttled.
    pub throttled: Option<f64>,
}

impl Utilization {
    pub fn ratio(&self) -> Option<f64> {
        Some(self.cores? / self.basis.cores())
    }

    fn new(basis: &Result<Basis, Unknown>, growth: &Growth) -> Result<Utilization, Unknown> {
        let basis = basis.as_ref().map_err(|unknown| *unknown)?;
        let delta = basis.delta(&growth.deltas);
        if delta.is_none() && basis.is_sandboxed() {
            return Err(Unknown::NoCgroup);
        }
        let share = |delta: CounterDelta| (delta.throttled as f64 / delta.periods.max(1) as f64).min(1.0);
        let cores = delta.map(|delta| delta.used as f64 / growth.length as f64);
        Ok(Utilization { basis: basis.cpu, source: basis.source, cores, throttled: delta.map(share) })
    }
}

fn cores_without_basis(
    tracker: &PodTracker,
    growth: &Growth,
    utilization: &Result<Utilization, Unknown>,
    policy: Option<&Policy>,
    only: Option<usize>,
) -> Option<f64> {
    let Err(Unknown::NoBasis | Unknown::Starting | Unknown::StartupGrace) = utilization else { return None };
    let any_basis = Basis::fixed(Cpu::MAX, &tracker.pod, &tracker.sample.readings, policy, only);
    Utilization::new(&any_basis, growth).ok()?.cores
}

#[derive(Debug)]
pub struct PodReport {
    pub pod: Arc<Pod>,
    pub namespace: Namespace,
    pub totals: Totals,
    pub utilization: Result<Utilization, Unknown>,
    /// The use in the last sample, where it was measured and there is nothing to compare it with.
    pub cores: Option<f64>,
    /// Whether the pod could be read in `/proc` at the last attempt.
    pub is_readable: Option<bool>,
    pub stack: Option<StackEvidence>,
    pub recent_load: Option<Load>,
    pub earliest_load: Option<Load>,
    pub containers: Vec<ContainerReport>,
    pub policies: Vec<PolicyReport>,
}

#[derive(Debug)]
pub struct ContainerReport {
    pub index: usize,
    pub reading: Counters,
    pub basis: Option<(Cpu, BasisSource)>,
}

#[derive(Debug)]
pub struct PolicyReport {
    pub policy: Arc<Policy>,
    /// The container nearest to a violation, under `scope: Container`.
    pub container: Option<usize>,
    pub utilization: Result<Utilization, Unknown>,
    /// The use in the last sample, where it was measured and there is nothing to compare it with.
    pub cores: Option<f64>,
    pub threshold_percent: f64,
    pub for_seconds: f64,
    pub over_seconds: f64,
    pub violating: bool,
    pub plot: Plot,
    pub diagnosis: Option<Diagnosis>,
}

impl PodReport {
    /// The pod's diagnosis. If several policies find the pod hot, the policy with the shortest `forSeconds` gives it.
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        let diagnosed = self.policies.iter().filter(|policy| policy.diagnosis.is_some());
        diagnosed.min_by(|a, b| a.for_seconds.total_cmp(&b.for_seconds))?.diagnosis.as_ref()
    }

    /// `current` is the tracker's sample, with the counters that lagged brought up to date.
    pub fn new(tracker: &PodTracker, current: &Sample, mut totals: Totals) -> PodReport {
        let (pod, readings, growth) = (&tracker.pod, &current.readings, &Growth::new(tracker, current));
        let containers: Vec<ContainerReport> = pod
            .running()
            .filter_map(|(index, container)| {
                let reading = *readings.get(index + 1)?.reading()?;
                Some(ContainerReport { index, reading, basis: container_basis(container, reading.quota, false) })
            })
            .collect();
        let utilization = match Utilization::new(&Basis::new(pod, readings, None, None), growth) {
            Err(Unknown::NoBasis) if containers.is_empty() && totals.used_nanos.is_none() => Err(Unknown::NoCgroup),
            utilization => utilization,
        };
        if matches!(utilization, Err(Unknown::NoCgroup)) && containers.is_empty() {
            totals = Totals::default();
        }
        let mut policies = Vec::with_capacity(tracker.policies.len());
        policies.extend(tracker.policies.iter().filter_map(|selected| PolicyReport::new(selected, tracker, growth)));
        let cores = cores_without_basis(tracker, growth, &utilization, None, None);
        PodReport {
            pod: pod.clone(),
            namespace: tracker.namespace.clone(),
            totals,
            utilization,
            cores,
            is_readable: tracker.history.is_readable(),
            stack: tracker.history.stack(tracker.sample.at).filter(|_| tracker.heat(false) >= Heat::Pausing),
            recent_load: tracker.load.recent(current.at),
            earliest_load: tracker.load.earliest(current.at),
            containers,
            policies,
        }
    }
}

impl PolicyReport {
    fn new(selected: &PolicyWindows, tracker: &PodTracker, growth: &Growth) -> Option<PolicyReport> {
        let utilization = |window: &UsageWindow| match window.not_counted(tracker.sample.at) {
            Some(why) => Err(why),
            None => Utilization::new(&window.basis, growth),
        };
        let percent = |window: &UsageWindow| window.basis.as_ref().map(Basis::threshold_percent).ok();
        // While no window is over its threshold, the window that comes nearest is shown.
        let nearness = |window: &&UsageWindow| match utilization(window) {
            Ok(utilization) => {
                3 + (utilization.ratio().unwrap_or(0.0) / percent(window).unwrap_or(100.0) * 1e12).min(1e18) as u64
            }
            Err(Unknown::NotRunning) => 0,
            Err(Unknown::NoBasis) => 1,
            Err(_) => 2,
        };
        let window = selected
            .worst()
            .filter(|window| window.streak.over() > 0)
            .or_else(|| selected.windows.iter().max_by_key(nearness))?;
        let by_percent =
            selected.windows.iter().find(|other| other.container == window.container && other.threshold_cpu.is_none());
        Some(PolicyReport {
            policy: selected.policy.clone(),
            container: window.container,
            utilization: utilization(window),
            cores: cores_without_basis(tracker, growth, &utilization(window), Some(&selected.policy), window.container),
            threshold_percent: by_percent.and_then(percent).unwrap_or(selected.policy.spec.threshold_percent.0 as f64),
            for_seconds: seconds(selected.timing.window),
            over_seconds: seconds(window.streak.over()),
            violating: window.streak.violating(),
            plot: window.plot.clone(),
            diagnosis: tracker.diagnosis(selected, window),
        })
    }
}
