//! One cgroup's counters.
//!
//! They are read directly, not through cgroups-rs. It reports a failed read of the use as 0, which would
//! look like an idle pod, and it opens a file for every read, which is too dear for every pod every second.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use super::error::ReadError;
use super::files::{CounterFile, ReadRate};
use super::hierarchy::Hierarchy;
use super::quota::{CachedQuota, CpuLevel};
use super::waiting::Waiting;
use crate::model::reading::{Counters, Quota};
use crate::model::units::{MonoNanos, Nanos};

/// Larger than any `cpu.stat` so far.
pub type Buffer = [u8; 1024];

/// The throttling of a cgroup in light use is read after this many samples, if nobody has asked for it.
const MAX_LIGHT_SAMPLES: u16 = 60;

static EPOCHS: AtomicU32 = AtomicU32::new(0);

/// How closely a pod is followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attention {
    Usual,
    /// Its reads are spaced out, and this one spans so many samples.
    Seldom(u16),
    /// A replay may judge it by any threshold, so no counter may lag.
    Recorded,
    /// The cgroup is over a threshold.
    Hot,
}

impl Attention {
    pub(super) fn samples(self) -> u16 {
        if let Attention::Seldom(samples) = self { samples } else { 1 }
    }
}

#[derive(Clone, Copy)]
enum Name {
    Usage,
    Stat,
    Pressure,
}

/// The time in which some task of a cgroup waited for a CPU.
pub struct Pressure {
    pub total_micros: u64,
    /// Over about the last 10 s.
    pub recent_percent: Option<f64>,
}

/// A folder that is made again has a new inode, or on a disk that reuses them, a new birth time.
type Identity = (u64, Option<SystemTime>);

#[derive(Debug)]
pub struct Group {
    files: [CounterFile; 3],
    last: Option<Counters>,
    quota: CachedQuota,
    /// Samples of light use since its throttling was read.
    light_samples: u16,
    /// Whether the last read of its throttling found more of it.
    was_throttled: bool,
    has_pressure: bool,
    waiting: Waiting,
    identity: Option<Identity>,
    /// Below the hierarchy's root.
    pub folder: Box<Path>,
}

impl Group {
    pub fn new(folder: &Path) -> Group {
        Group {
            files: Default::default(),
            last: None,
            quota: CachedQuota::default(),
            light_samples: 0,
            was_throttled: false,
            has_pressure: true,
            waiting: Waiting::default(),
            identity: None,
            folder: folder.into(),
        }
    }

    pub fn read(&mut self, tree: &Hierarchy, attention: Attention, buffer: &mut Buffer) -> Result<Counters, ReadError> {
        let mut last = self.last.take();
        // An open descriptor fails once its cgroup is removed. Without one, the folder must be checked.
        if !self.files[if tree.v2 { Name::Stat } else { Name::Usage } as usize].is_open() {
            let identity =
                tree.usage.join(&self.folder).metadata().ok().map(|folder| (folder.ino(), folder.created().ok()));
            if std::mem::replace(&mut self.identity, identity) != identity {
                (last, self.files) = (None, Default::default());
                self.quota.expire();
            }
        }
        let mut reading =
            last.unwrap_or_else(|| Counters { epoch: EPOCHS.fetch_add(1, Ordering::Relaxed), ..Counters::default() });
        self.read_use(tree, ReadRate::EverySample, buffer, &mut reading)?;
        if !tree.v2 && (!tree.real || last.is_none_or(|it| self.throttling_is_due(&it, reading.used_nanos, attention)))
        {
            self.read_throttling(tree, buffer, &mut reading)?;
        }
        let activity = match last {
            _ if attention == Attention::Hot => CpuLevel::Hot,
            Some(last) if last.throttled_periods != reading.throttled_periods => CpuLevel::Throttled,
            Some(last) => CpuLevel::of_use(reading.used_nanos.wrapping_sub(last.used_nanos), attention.samples()),
            None => CpuLevel::Calm,
        };
        reading.quota = self.quota.get(tree, &self.folder, activity, attention.samples())?;
        self.last = Some(reading);
        Ok(reading)
    }

    /// On v2 the same file has the throttling.
    fn read_use(
        &mut self,
        tree: &Hierarchy,
        rate: ReadRate,
        buffer: &mut Buffer,
        into: &mut Counters,
    ) -> Result<(), ReadError> {
        match tree.v2 {
            true => self.parse(tree, Name::Stat, rate, buffer, |text| stat(text, into)?.then_some(())),
            false => self.parse(tree, Name::Usage, rate, buffer, number).map(|used| into.used_nanos = used),
        }
    }

    /// On v1 the throttling counters are in a second file. A cgroup can have been throttled only if it has a quota and
    /// has run. Throttling is also unlikely if the cgroup used a small part of one period's quota, so its counters may
    /// then lag until they are asked for.
    fn throttling_is_due(&mut self, last: &Counters, used_nanos: u64, attention: Attention) -> bool {
        let Some(quota) = last.quota.filter(|_| used_nanos != last.used_nanos) else { return false };
        self.light_samples = self.light_samples.saturating_add(attention.samples());
        matches!(attention, Attention::Recorded | Attention::Hot)
            || self.was_throttled
            || used_nanos.wrapping_sub(last.used_nanos) / 1000 >= quota.micros / 4
            || self.light_samples >= MAX_LIGHT_SAMPLES
    }

    fn read_throttling(&mut self, tree: &Hierarchy, buffer: &mut Buffer, into: &mut Counters) -> Result<(), ReadError> {
        let before = into.throttled_periods;
        ReadError::optional(self.parse(tree, Name::Stat, ReadRate::EverySample, buffer, |text| stat(text, into)))?;
        (self.light_samples, self.was_throttled) = (0, into.throttled_periods != before);
        Ok(())
    }

    /// The last sample's counters, with the throttling brought up to date if that lagged, and the use if it `is_unread`.
    pub fn catch_up(&mut self, tree: &Hierarchy, is_unread: bool, buffer: &mut Buffer) -> Option<Counters> {
        let last = self.last?;
        let mut reading = last;
        if is_unread {
            self.read_use(tree, ReadRate::EverySample, buffer, &mut reading).ok()?;
        }
        let has_run_since = !tree.v2 && reading.used_nanos != last.used_nanos;
        if self.light_samples > 0 || has_run_since {
            self.read_throttling(tree, buffer, &mut reading).ok()?;
            self.last = Some(Counters { used_nanos: last.used_nanos, ..reading });
        }
        Some(reading)
    }

    /// Makes the next sample read the quota.
    pub fn recheck(&mut self) {
        self.quota.expire();
    }

    /// The quota alone, for a cgroup whose counters may not be needed. One that cannot be read is none.
    pub fn quota(&mut self, tree: &Hierarchy, activity: CpuLevel, samples: u16) -> Option<Quota> {
        self.quota.get(tree, &self.folder, activity, samples).ok().flatten()
    }

    pub fn used_nanos(&mut self, tree: &Hierarchy, buffer: &mut Buffer) -> Option<u64> {
        let mut reading = Counters::default();
        self.read_use(tree, ReadRate::Seldom, buffer, &mut reading).ok().map(|()| reading.used_nanos)
    }

    /// Call this once for each sample, after `read`.
    pub fn waited_nanos(&mut self, tree: &Hierarchy, now: MonoNanos, buffer: &mut Buffer) -> Option<Nanos> {
        let used_nanos = self.last?.used_nanos;
        let mut waiting = std::mem::take(&mut self.waiting);
        let total = waiting.total(now, used_nanos, || self.pressure(tree, buffer)?.total_micros.checked_mul(1000));
        self.waiting = waiting;
        total
    }

    /// Kernels can lack the file, or have it and refuse to read it. After one failure it is not tried again.
    pub fn pressure(&mut self, tree: &Hierarchy, buffer: &mut Buffer) -> Option<Pressure> {
        if tree.unified.is_none() || !self.has_pressure && tree.real {
            return None;
        }
        let pressure = self.parse(tree, Name::Pressure, ReadRate::Seldom, buffer, pressure).ok();
        self.has_pressure = pressure.is_some();
        pressure
    }

    fn parse<T>(
        &mut self,
        tree: &Hierarchy,
        name: Name,
        rate: ReadRate,
        buffer: &mut Buffer,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, ReadError> {
        let path = || {
            let (root, file) = match name {
                Name::Usage => (&tree.usage, "cpuacct.usage"),
                Name::Stat => (&tree.cpu, "cpu.stat"),
                Name::Pressure => (tree.unified.as_ref().unwrap_or(&tree.cpu), "cpu.pressure"),
            };
            [root, &*self.folder, Path::new(file)].iter().collect::<PathBuf>()
        };
        let text = self.files[name as usize].read(path, rate, &tree.descriptors, buffer);
        let text = text.map_err(|cause| ReadError::new(path(), cause))?;
        parse(text).ok_or_else(|| ReadError::malformed(path(), text))
    }
}

fn pressure(text: &str) -> Option<Pressure> {
    let line = text.lines().find(|line| line.starts_with("some "))?;
    let field = |key: &str| line.split(' ').find_map(|field| field.strip_prefix(key));
    let recent_percent = field("avg10=").and_then(|percent| percent.parse().ok());
    Some(Pressure { total_micros: field("total=")?.parse().ok()?, recent_percent })
}

fn number(text: &str) -> Option<u64> {
    text.trim_ascii().parse().ok()
}

/// Reads `cpu.stat` of either version by key, and says whether it held the use.
fn stat(text: &str, reading: &mut Counters) -> Option<bool> {
    let mut has_usage = false;
    let mut words = text.split_ascii_whitespace();
    while let (Some(key), Some(value)) = (words.next(), words.next()) {
        let (counter, scale) = match key {
            "usage_usec" => {
                has_usage = true;
                (&mut reading.used_nanos, 1000)
            }
            "nr_periods" => (&mut reading.periods, 1),
            "nr_throttled" => (&mut reading.throttled_periods, 1),
            "throttled_time" => (&mut reading.throttled_nanos, 1),
            "throttled_usec" => (&mut reading.throttled_nanos, 1000),
            _ => continue,
        };
        *counter = value.parse::<u64>().ok()?.checked_mul(scale)?;
    }
    Some(has_usage)
}
