//! One pod's cgroups.

use std::path::{Path, PathBuf};

use super::group::{Attention, Buffer, Group};
use super::hierarchy::Hierarchy;
use super::quota::CpuLevel;
use crate::detect::report::Totals;
use crate::model::pod::Pod;
use crate::model::reading::{CgroupReading, Quota, Sample, WHOLE_POD};
use crate::model::units::Cpu;

#[derive(Debug, Default)]
enum CgroupState {
    /// The container is not running, or has no id to search for.
    #[default]
    Unwanted,
    Missing,
    Found(Box<Group>),
    /// The cgroup was found once and then removed, so the pod's total must not be used in its place.
    Lost,
}

#[derive(Debug, Default)]
pub(super) struct CgroupSlot {
    state: CgroupState,
    /// crun can give a container two cgroups, one inside the other. This is the cgroup that is not being read.
    other: Option<Box<Group>>,
    /// The pod's UID or the container's id.
    pub(super) id: Option<Box<str>>,
    /// Whether its present failure has been logged.
    logged: bool,
}

impl CgroupSlot {
    pub(super) fn is_sought(&self) -> bool {
        matches!(self.state, CgroupState::Missing | CgroupState::Lost)
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        match &self.state {
            CgroupState::Found(group) => Some(&group.folder),
            _ => None,
        }
    }

    pub(super) fn found_pod(&mut self, folder: &Path) {
        self.state = CgroupState::Found(Box::new(Group::new(folder)));
    }

    /// crun runs a container in a child cgroup named `container`. Either of the two can have the quota.
    pub(super) fn found_container(&mut self, tree: &Hierarchy, folder: &Path) {
        let (mut group, child) = (Box::new(Group::new(folder)), folder.join("container"));
        self.other = tree.usage.join(&child).is_dir().then(|| Box::new(Group::new(&child)));
        if let Some(child) = &mut self.other
            && child.quota(tree, CpuLevel::Calm, 1).is_some()
        {
            std::mem::swap(&mut group, child);
        }
        self.state = CgroupState::Found(group);
    }

    fn quota(&mut self, tree: &Hierarchy, activity: CpuLevel, samples: u16) -> Option<Cpu> {
        let CgroupState::Found(group) = &mut self.state else { return None };
        group.quota(tree, activity, samples).map(Quota::cpu)
    }

    fn read(&mut self, tree: &Hierarchy, attention: Attention, buffer: &mut Buffer, errors: &mut u64) -> CgroupReading {
        let group = match &mut self.state {
            CgroupState::Unwanted | CgroupState::Missing => return CgroupReading::Absent,
            CgroupState::Lost => return CgroupReading::Unreadable,
            CgroupState::Found(group) => group,
        };
        // The kernel enforces the lower quota, and counts the throttling in the cgroup that has it.
        let quota = |group: &mut Group| group.quota(tree, CpuLevel::Calm, attention.samples()).map(Quota::cpu);
        if let Some(other) = &mut self.other
            && quota(other).is_some_and(|theirs| quota(group).is_none_or(|ours| theirs < ours))
        {
            std::mem::swap(group, other);
        }
        match group.read(tree, attention, buffer) {
            Ok(reading) => {
                self.logged = false;
                return CgroupReading::Read(reading);
            }
            Err(error) if error.is_removal() => self.state = CgroupState::Lost,
            Err(error) => {
                *errors += 1;
                if !std::mem::replace(&mut self.logged, true) {
                    tracing::warn!(cause = error.to_string(), "cannot read a cgroup, so its pod is not judged");
                }
            }
        }
        CgroupReading::Unreadable
    }
}

#[derive(Debug, Default)]
pub struct PodCgroups {
    /// The pod's own cgroup, then each container's, as in a sample.
    pub(super) targets: Vec<CgroupSlot>,
    pod_level_limit: bool,
    /// The sum of the containers' counters in the last sample.
    used_nanos: u64,
    /// Passes of the finder that have left some target unfound.
    pub(super) misses: u32,
}

impl PodCgroups {
    /// Follows the pod's running containers, keeping what is already open.
    pub fn follow(&mut self, pod: &Pod) {
        let whole = pod.running().next().map(|_| pod.cgroup_uid());
        let containers = pod.containers.iter().map(|container| container.id.as_deref().filter(|_| container.running));
        self.targets.reserve_exact((pod.containers.len() + 1).saturating_sub(self.targets.len()));
        self.targets.resize_with(pod.containers.len() + 1, CgroupSlot::default);
        for (target, id) in self.targets.iter_mut().zip([whole].into_iter().chain(containers)) {
            if target.id.as_deref() != id {
                let state = if id.is_some() { CgroupState::Missing } else { CgroupState::Unwanted };
                *target = CgroupSlot { state, id: id.map(Box::from), ..CgroupSlot::default() };
                self.misses = 0;
            } else if let CgroupState::Found(group) = &mut target.state {
                group.recheck();
                target.other.iter_mut().for_each(|other| other.recheck());
            }
        }
        self.pod_level_limit = pod.limit.is_some();
    }

    pub fn is_searching(&self) -> bool {
        self.targets.iter().any(CgroupSlot::is_sought)
    }

    /// Fills `readings`, and adds to `errors` the files that could not be read.
    pub fn sample(
        &mut self,
        tree: &Hierarchy,
        attention: Attention,
        readings: &mut Vec<CgroupReading>,
        errors: &mut u64,
    ) {
        let mut buffer: Buffer = [0; _];
        readings.clear();
        let Some((whole, containers)) = self.targets.split_first_mut() else { return };
        readings.push(CgroupReading::Absent);
        readings.extend(containers.iter_mut().map(|target| target.read(tree, attention, &mut buffer, errors)));
        let counters = || readings.iter().filter_map(CgroupReading::reading);
        let used = counters().fold(0, |sum: u64, counters| sum.wrapping_add(counters.used_nanos));
        let samples = attention.samples();
        let activity = CpuLevel::of_use(used.wrapping_sub(std::mem::replace(&mut self.used_nanos, used)), samples);
        // The pod's own cgroup only repeats the sum of its containers. It is read when a sandbox hides
        // the containers, or when its quota can throttle them before their own do.
        let allowed = || {
            let quotas = counters().map(|counters| counters.quota);
            quotas.fold(0, |sum: u64, quota| sum.saturating_add(quota.map_or(Cpu::MAX, Quota::cpu).0))
        };
        if self.pod_level_limit
            || readings.iter().all(CgroupReading::is_unused)
            || whole.quota(tree, activity, samples).is_some_and(|quota| quota.0 < allowed())
        {
            readings[WHOLE_POD] = whole.read(tree, attention, &mut buffer, errors);
        }
    }

    /// Adds to the sample that was just taken how long its cgroups have waited for a CPU.
    pub fn add_waiting(&mut self, tree: &Hierarchy, sample: &mut Sample) {
        let mut buffer: Buffer = [0; _];
        for (target, reading) in self.targets.iter_mut().zip(&mut sample.readings) {
            if let (CgroupState::Found(group), CgroupReading::Read(counters)) = (&mut target.state, reading) {
                counters.waited_nanos = group.waited_nanos(tree, sample.at, &mut buffer);
            }
        }
    }

    /// The path of each container's `memory.stat`, by its index.
    pub fn memory_files(&self, tree: &Hierarchy) -> Vec<Option<PathBuf>> {
        let containers = self.targets.iter().skip(1);
        containers.map(|target| Some(tree.memory.join(target.folder()?).join("memory.stat"))).collect()
    }

    /// Brings up to date the counters that the samples have let lag.
    pub fn catch_up(&mut self, tree: &Hierarchy, is_unread: bool, readings: &mut [CgroupReading]) {
        let mut buffer: Buffer = [0; _];
        for (target, reading) in self.targets.iter_mut().zip(readings) {
            if let (CgroupState::Found(group), CgroupReading::Read(_)) = (&mut target.state, &reading) {
                // Old counters must not pass for new ones.
                let if_it_fails = if is_unread { CgroupReading::Unreadable } else { *reading };
                *reading = group.catch_up(tree, is_unread, &mut buffer).map_or(if_it_fails, CgroupReading::Read);
            }
        }
    }

    pub fn totals(&mut self, tree: &Hierarchy, readings: &[CgroupReading]) -> Totals {
        let mut buffer: Buffer = [0; _];
        let mut totals = Totals::default();
        if let Some(CgroupSlot { state: CgroupState::Found(group), .. }) = self.targets.first_mut() {
            totals.used_nanos = group.used_nanos(tree, &mut buffer);
            if let Some(pressure) = group.pressure(tree, &mut buffer) {
                totals.pressure_micros = Some(pressure.total_micros);
                totals.pressure_percent = pressure.recent_percent;
            }
        }
        // Containers that run outside their pod's folder are not in its total.
        let pod = self.targets.first().and_then(CgroupSlot::folder);
        for (target, reading) in self.targets.iter().zip(readings).skip(1) {
            if let (Some(folder), Some(counters)) = (target.folder(), reading.reading())
                && !pod.is_some_and(|pod| {
                    folder.as_os_str().as_encoded_bytes().starts_with(pod.as_os_str().as_encoded_bytes())
                })
            {
                totals.used_nanos = Some(totals.used_nanos.unwrap_or(0).saturating_add(counters.used_nanos));
            }
        }
        totals
    }
}
