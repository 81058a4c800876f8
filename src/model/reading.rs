//! Raw counters, as read from a pod's cgroups.

use std::num::NonZeroU32;

use crate::model::units::{Cpu, MonoNanos, Nanos};

/// A CFS quota: so many microseconds of CPU in each period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota {
    pub micros: u64,
    pub period_micros: NonZeroU32,
}

impl Quota {
    pub fn cpu(self) -> Cpu {
        Cpu(self.micros.saturating_mul(1_000_000) / u64::from(self.period_micros.get())).min(Cpu::MAX)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    /// Changes whenever the cgroup is a different one.
    pub epoch: u32,
    pub used_nanos: Nanos,
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled_nanos: Nanos,
    pub quota: Option<Quota>,
    /// The time in which one of its tasks waited for a CPU. It is read only while the cgroup waits much of the time.
    pub waited_nanos: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CgroupReading {
    /// No cgroup was found, or none was needed.
    #[default]
    Absent,
    /// There is or was one, but it gave no reading.
    Unreadable,
    Read(Counters),
}

impl CgroupReading {
    pub fn reading(&self) -> Option<&Counters> {
        match self {
            CgroupReading::Read(reading) => Some(reading),
            _ => None,
        }
    }

    /// A sandboxed runtime gives its containers no cgroup, or one in which nothing ever runs.
    pub fn is_unused(&self) -> bool {
        matches!(self, CgroupReading::Absent | CgroupReading::Read(Counters { used_nanos: 0, .. }))
    }

    pub fn quota(&self) -> Option<Quota> {
        self.reading()?.quota
    }

    /// What happened since `earlier`, if the two can be compared.
    pub fn since(&self, earlier: &CgroupReading) -> Option<CounterDelta> {
        let (now, then) = (self.reading()?, earlier.reading()?);
        let waited = now.waited_nanos.zip(then.waited_nanos).map_or(0, |(now, then)| now.saturating_sub(then));
        (now.epoch == then.epoch).then_some(CounterDelta {
            // A throttled task waits too, but for its own limit.
            starved: waited.saturating_sub(now.throttled_nanos.saturating_sub(then.throttled_nanos)),
            used: now.used_nanos.checked_sub(then.used_nanos)?,
            periods: now.periods.checked_sub(then.periods)?,
            throttled: now.throttled_periods.checked_sub(then.throttled_periods)?,
        })
    }
}

/// The kernel averages a cgroup's wait over the CPUs that the cgroup ran on. A starved loop is often moved between
/// CPUs, so the figure is about half of the true wait, and at times under a third. A cgroup that waits at least this
/// share of the time may have wanted a whole core.
pub const SHARE_OF_A_STARVED_LOOP: f64 = 0.15;

/// The position of the pod's own cgroup in a sample. Container `i` is at `i + 1`.
pub const WHOLE_POD: usize = 0;

/// One pod's counters at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// Monotonic nanoseconds.
    pub at: MonoNanos,
    pub readings: Vec<CgroupReading>,
}

/// The growth of a cgroup's counters between two samples.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CounterDelta {
    /// Nanoseconds of CPU.
    pub used: Nanos,
    /// The CPU time that the cgroup also wanted, and did not get because the node was full.
    pub starved: Nanos,
    pub periods: u64,
    pub throttled: u64,
}
