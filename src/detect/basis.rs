//! The basis: which counters measure a pod or a container, and how much CPU counts as its 100%.

use serde::{Deserialize, Serialize};

use crate::api::evidence::THRESHOLD_CPU;
use crate::api::units::Percent;
use crate::detect::rule::Threshold;
use crate::detect::series::SummedCgroups;
use crate::model::pod::{Container, Pod};
use crate::model::policy::Policy;
use crate::model::reading::{CgroupReading, CounterDelta, Quota, WHOLE_POD};
use crate::model::units::Cpu;

/// The kubelet enforces nothing smaller, and the systemd driver rounds quotas up to steps of this.
const QUOTA_STEP: Cpu = Cpu::millis(10);
/// The kernel charges CPU time a tick late, and the slowest kernels tick every 10 ms.
const TICK_NANOS: u64 = 10_000_000;
/// A pinned cgroup loses a little of each period, and can read as low as this.
const PINNED_PERCENT: u64 = 96;
/// One busy thread under a limit of 1, or four under a limit of 4, is rarely throttled. Interrupts and
/// other processes take a little of its time, so it can read as low as this. One such loop read from 97.3% to 100.2%
/// in single seconds, and about 99% over 10 s.
const UNTHROTTLED_PINNED_PERCENT: u64 = 98;
const CORE: Cpu = Cpu::millis(1000);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BasisSource {
    Quota,
    Limit,
    Request,
    PodLimit,
    PodRequest,
    Mixed,
    ThresholdCpu,
}

impl BasisSource {
    pub fn name(self) -> &'static str {
        match self {
            BasisSource::Quota => "quota",
            BasisSource::Limit => "limit",
            BasisSource::Request => "request",
            BasisSource::PodLimit => "pod_limit",
            BasisSource::PodRequest => "pod_request",
            BasisSource::Mixed => "mixed",
            BasisSource::ThresholdCpu => THRESHOLD_CPU,
        }
    }

    pub fn phrase(self) -> &'static str {
        match self {
            BasisSource::Quota => "the quota that the kernel enforces",
            BasisSource::Limit => "the limit in the API",
            BasisSource::Request => "the request, as there is no limit",
            BasisSource::PodLimit => "the pod-level limit",
            BasisSource::PodRequest => "the pod-level request, as there is no limit",
            BasisSource::Mixed => "its containers' limits and requests together",
            BasisSource::ThresholdCpu => "the policy's thresholdCpu",
        }
    }
}

/// Why use cannot be compared with a threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unknown {
    NotRunning,
    NoBasis,
    NoCgroup,
    Unreadable,
    Inseparable,
    TooLarge,
    Starting,
    StartupGrace,
}

impl Unknown {
    pub fn name(self) -> &'static str {
        match self {
            Unknown::NotRunning => "not_running",
            Unknown::NoBasis => "no_basis",
            Unknown::NoCgroup => "no_cgroup",
            Unknown::Unreadable => "unreadable",
            Unknown::Inseparable => "inseparable",
            Unknown::TooLarge => "too_large",
            Unknown::Starting => "starting",
            Unknown::StartupGrace => "startup_grace",
        }
    }

    pub fn phrase(self) -> &'static str {
        match self {
            Unknown::NotRunning => "no container is running",
            Unknown::NoBasis => "no container has a CPU limit or request that counts",
            Unknown::NoCgroup => "its cgroup was not found",
            Unknown::Unreadable => "its cgroup cannot be read",
            Unknown::Inseparable => "only the pod's total is known, and it includes containers that do not count",
            Unknown::TooLarge => "it has more containers than the agent follows in one pod",
            Unknown::Starting => {
                "the pod is still Pending or in its init containers, or a startup probe has yet to pass"
            }
            Unknown::StartupGrace => "a container is within startupGraceSeconds",
        }
    }

    /// Whether the pod should have a figure, and the agent failed to get it.
    pub fn is_fault(self) -> bool {
        matches!(self, Unknown::NoCgroup | Unknown::Unreadable | Unknown::Inseparable | Unknown::TooLarge)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Basis {
    /// The positions in a sample of the cgroups whose use is summed.
    pub cgroups: Vec<usize>,
    /// The containers whose use that sum covers.
    pub containers: Vec<usize>,
    /// Whether the pod's own cgroup has the quota, so that throttling is counted there.
    pod_throttling: bool,
    /// Whether the pod's total is used because a sandbox hides its containers' cgroups.
    sandboxed: bool,
    pub cpu: Cpu,
    pub source: BasisSource,
    /// The threshold as the policy states it, in the units of `Threshold`.
    stated: u64,
    pub threshold: Threshold,
}

pub fn container_basis(
    container: &Container,
    quota: Option<Quota>,
    require_limits: bool,
) -> Option<(Cpu, BasisSource)> {
    let request = container.request.filter(|_| !require_limits);
    [
        (quota.map(Quota::cpu), BasisSource::Quota),
        (container.limit, BasisSource::Limit),
        (request, BasisSource::Request),
    ]
    .into_iter()
    .find_map(|(cpu, source)| Some((cpu.filter(|cpu| cpu.0 > 0)?.min(Cpu::MAX), source)))
}

/// A container that counts towards a basis.
struct BasisContainer<'a> {
    index: usize,
    container: &'a Container,
    quota: Option<Quota>,
    percent: Percent,
}

/// Every cgroup's reading, by its position in a sample.
#[derive(Clone, Copy)]
struct Readings<'a>(&'a [CgroupReading]);

impl<'a> Readings<'a> {
    fn get(self, position: usize) -> &'a CgroupReading {
        self.0.get(position).unwrap_or(&CgroupReading::Absent)
    }

    fn quota(self, position: usize) -> Option<Quota> {
        self.get(position).quota().filter(|quota| quota.cpu().0 > 0)
    }
}

/// The running containers that the policy does not ignore. With `only`, that container alone.
fn members<'a>(
    pod: &'a Pod,
    readings: Readings,
    policy: Option<&Policy>,
    only: Option<usize>,
) -> Result<Vec<BasisContainer<'a>>, Unknown> {
    let mut running = pod.running().filter(|(index, _)| only.is_none_or(|only| only == *index)).peekable();
    let is_too_large = pod.over_limit.is_some() && pod.containers.is_empty();
    running.peek().ok_or(if is_too_large { Unknown::TooLarge } else { Unknown::NotRunning })?;
    let threshold = policy.map_or(Percent(100), |policy| policy.spec.threshold_percent);
    let member = |(index, container): (usize, &'a Container)| {
        let entry = policy.and_then(|policy| policy.container(&container.name));
        let percent = entry.and_then(|entry| entry.threshold_percent).unwrap_or(threshold);
        let quota = readings.quota(index + 1);
        entry.is_none_or(|entry| !entry.ignore).then_some(BasisContainer { index, container, quota, percent })
    };
    Some(running.filter_map(member).collect::<Vec<_>>()).filter(|members| !members.is_empty()).ok_or(Unknown::NoBasis)
}

impl Basis {
    /// The basis of the container `only`, or of the whole pod. With no policy, the defaults apply.
    pub fn new(
        pod: &Pod,
        readings: &[CgroupReading],
        policy: Option<&Policy>,
        only: Option<usize>,
    ) -> Result<Basis, Unknown> {
        let readings = Readings(readings);
        let members = members(pod, readings, policy, only)?;
        let require_limits = policy.is_some_and(|policy| policy.spec.require_limits);
        let pod_quota = readings.quota(WHOLE_POD);

        let mut basis = Basis::empty(BasisSource::Mixed);
        for BasisContainer { index, container, quota, percent } in &members {
            let Some((cpu, source)) = container_basis(container, *quota, require_limits) else { continue };
            basis.source =
                if basis.containers.is_empty() || basis.source == source { source } else { BasisSource::Mixed };
            basis.add(cpu, source, *percent, *quota);
            basis.containers.push(*index);
        }

        let has_limit = |container, quota| container_basis(container, quota, true).is_some();
        let all_limited = members.iter().all(|member| has_limit(member.container, member.quota));
        let none_limited = !pod.running().any(|(index, container)| has_limit(container, readings.quota(index + 1)));
        let pod_limit = pod.limit.map(|limit| pod_quota.map_or(limit, Quota::cpu));
        let pod_request = pod.request.filter(|_| !require_limits && !all_limited);
        let shared = match (pod_limit, pod_request, pod_quota) {
            // Containers whose own limits add up to less can never reach the pod's.
            (Some(limit), ..) if all_limited && (basis.cpu < limit || only.is_some()) => None,
            (Some(limit), ..) => Some((limit, BasisSource::PodLimit)),
            (_, Some(request), _) if request > basis.cpu && (only.is_none() || basis.containers.is_empty()) => {
                Some((request, BasisSource::PodRequest))
            }
            (.., Some(quota)) if basis.containers.is_empty() && none_limited => Some((quota.cpu(), BasisSource::Quota)),
            _ => None,
        };
        if let Some((cpu, source)) = shared {
            // The containers have no shares of the pod's amount by which to weigh their thresholds.
            let highest = members.iter().map(|member| member.percent).max().unwrap_or(Percent(100));
            basis = Basis::empty(source);
            basis.containers = members.iter().map(|member| member.index).collect();
            basis.add(cpu, source, highest, pod_quota.filter(|_| source != BasisSource::PodRequest));
            basis.pod_throttling = source == BasisSource::PodLimit;
        }
        if basis.containers.is_empty() {
            return Err(Unknown::NoBasis);
        }

        basis.choose_cgroups(pod, readings)?;
        if basis.cgroups == [WHOLE_POD] {
            basis.add_sandbox(pod, pod_quota);
        }
        if let Some(quota) = pod_quota.filter(|quota| quota.cpu() <= basis.cpu) {
            basis.lower_to_pod_quota(quota);
        }
        basis.threshold.credit = basis.threshold.credit.saturating_add(TICK_NANOS);
        Ok(basis)
    }

    /// A basis of `cpu` for the containers that are not ignored, whatever their limits and requests. Use is hot from
    /// 100% of `cpu`.
    pub fn fixed(
        cpu: Cpu,
        pod: &Pod,
        readings: &[CgroupReading],
        policy: Option<&Policy>,
        only: Option<usize>,
    ) -> Result<Basis, Unknown> {
        let readings = Readings(readings);
        let mut basis = Basis::empty(BasisSource::ThresholdCpu);
        basis.containers = members(pod, readings, policy, only)?.iter().map(|member| member.index).collect();
        basis.pod_throttling = readings.quota(WHOLE_POD).is_some();
        basis.choose_cgroups(pod, readings)?;
        let quotas = basis.cgroups.iter().filter_map(|position| readings.quota(*position));
        let micros = quotas.map(|quota| quota.micros).reduce(u64::saturating_add);
        let micros = micros.or(readings.quota(WHOLE_POD).map(|quota| quota.micros)).unwrap_or(0);
        let (rate, credit) = (cpu.0.saturating_mul(100), micros.saturating_mul(1000).saturating_add(TICK_NANOS));
        Ok(Basis {
            cpu,
            stated: rate,
            threshold: Threshold { unthrottled: rate, throttled: rate, credit, counts_starvation: false },
            ..basis
        })
    }

    fn empty(source: BasisSource) -> Basis {
        Basis {
            cgroups: Vec::new(),
            containers: Vec::new(),
            pod_throttling: false,
            sandboxed: false,
            cpu: Cpu(0),
            source,
            stated: 0,
            threshold: Threshold::default(),
        }
    }

    /// Measures by the containers' cgroups, or by the pod's own where the containers cannot be told apart.
    fn choose_cgroups(&mut self, pod: &Pod, readings: Readings) -> Result<(), Unknown> {
        self.cgroups = self.containers.iter().map(|index| index + 1).collect();
        let any_is = |state| self.cgroups.iter().any(|position| *readings.get(*position) == state);
        let pod_unreadable = *readings.get(WHOLE_POD) == CgroupReading::Unreadable;
        if any_is(CgroupReading::Unreadable) || self.pod_throttling && pod_unreadable {
            return Err(Unknown::Unreadable);
        }
        let all_unused = pod.running().all(|(index, _)| readings.get(index + 1).is_unused());
        let identified = pod.running().any(|(_, container)| container.id.is_some());
        let has_total = readings.get(WHOLE_POD).reading().is_some_and(|total| total.used_nanos > 0 || !identified);
        if has_total && all_unused {
            if self.containers.len() != pod.running().count() {
                return Err(Unknown::Inseparable);
            }
            (self.cgroups, self.pod_throttling, self.sandboxed) = (vec![WHOLE_POD], false, identified);
        } else if any_is(CgroupReading::Absent) {
            return Err(if pod_unreadable { Unknown::Unreadable } else { Unknown::NoCgroup });
        }
        Ok(())
    }

    fn add(&mut self, cpu: Cpu, source: BasisSource, percent: Percent, quota: Option<Quota>) {
        let percent = percent.0.unsigned_abs();
        let at_most = |pinned: u64| if percent <= 100 { percent.min(pinned) } else { percent };
        let is_limit = !matches!(source, BasisSource::Request | BasisSource::PodRequest);
        let whole_cores = is_limit && cpu.0.is_multiple_of(CORE.0);
        let unthrottled = if whole_cores { at_most(UNTHROTTLED_PINNED_PERCENT) } else { percent };
        let throttled = at_most(PINNED_PERCENT);
        self.cpu.0 = self.cpu.0.saturating_add(cpu.0);
        self.stated = self.stated.saturating_add(cpu.0.saturating_mul(percent));
        self.threshold.unthrottled = self.threshold.unthrottled.saturating_add(cpu.0.saturating_mul(unthrottled));
        self.threshold.throttled = self.threshold.throttled.saturating_add(cpu.0.saturating_mul(throttled));
        self.threshold.credit =
            self.threshold.credit.saturating_add(quota.map_or(0, |quota| quota.micros.saturating_mul(1000)));
    }

    /// Adjusts a basis whose use is the pod's total.
    fn add_sandbox(&mut self, pod: &Pod, quota: Option<Quota>) {
        // The total includes the sandbox's own work, for which the kubelet adds the overhead to the pod's quota.
        let in_basis = self.source == BasisSource::PodLimit && quota.is_some();
        if let Some(overhead) = pod.overhead.filter(|_| !in_basis) {
            self.rebase(Cpu(self.cpu.0.saturating_add(overhead.0)));
        }
        // The pod's quota becomes the basis only if it differs from the containers' sum by no more than rounding. An
        // init container can make the quota much larger.
        let rounded = self.cpu.0..self.cpu.0.saturating_add(QUOTA_STEP.0 * self.containers.len() as u64);
        if let Some(quota) = quota.filter(|quota| rounded.contains(&quota.cpu().0)) {
            self.rebase(quota.cpu());
            self.threshold.credit = quota.micros.saturating_mul(1000);
            if self.source == BasisSource::Limit {
                self.source = BasisSource::Quota;
            }
        }
    }

    /// Changes the basis to `cpu`, and scales the threshold with it.
    fn rebase(&mut self, cpu: Cpu) {
        for rate in [&mut self.stated, &mut self.threshold.unthrottled, &mut self.threshold.throttled] {
            *rate = (u128::from(*rate) * u128::from(cpu.0) / u128::from(self.cpu.0.max(1))) as u64;
        }
        self.cpu = cpu;
    }

    /// The containers cannot use more than their pod's quota, whatever their own limits are.
    fn lower_to_pod_quota(&mut self, quota: Quota) {
        let percent = Percent(self.stated.div_ceil(self.cpu.0.max(1)) as i64);
        (self.cpu, self.stated, self.threshold) = (Cpu(0), 0, Threshold::default());
        if self.source != BasisSource::PodLimit {
            self.source = BasisSource::Quota;
        }
        self.add(quota.cpu(), self.source, percent, Some(quota));
        self.pod_throttling = true;
    }

    /// How much the measured counters grew, given how much each cgroup's did.
    pub fn delta(&self, deltas: &[Option<CounterDelta>]) -> Option<CounterDelta> {
        let mut sum = CounterDelta::default();
        for index in &self.cgroups {
            let delta = deltas.get(*index)?.as_ref()?;
            sum.used = sum.used.saturating_add(delta.used);
            sum.starved = sum.starved.saturating_add(delta.starved);
            sum.periods = sum.periods.saturating_add(delta.periods);
            sum.throttled = sum.throttled.saturating_add(delta.throttled);
        }
        if let (true, Some(Some(pod))) = (self.pod_throttling, deltas.get(WHOLE_POD)) {
            sum.periods = sum.periods.max(pod.periods);
            sum.throttled = sum.throttled.max(pod.throttled);
        }
        // A sandbox always uses some CPU. A total that stands still means the containers run somewhere else.
        (sum.used > 0 || !self.sandboxed).then_some(sum)
    }

    /// Whether both compare the same cgroups with the same `thresholdCpu`, whatever their quotas are.
    pub fn is_same_fixed_amount(&self, other: &Basis) -> bool {
        self.source == BasisSource::ThresholdCpu
            && (self.source, self.cpu, &self.cgroups) == (other.source, other.cpu, &other.cgroups)
            && self.containers == other.containers
    }

    /// Bases with the same source have the same `delta`.
    pub fn series_source(&self) -> SummedCgroups<'_> {
        (&self.cgroups, self.pod_throttling)
    }

    pub fn is_sandboxed(&self) -> bool {
        self.sandboxed
    }

    /// The threshold in percent. Where containers have their own, it is their mean, weighted by basis.
    pub fn threshold_percent(&self) -> f64 {
        self.stated as f64 / self.cpu.0 as f64
    }
}
