//! One cgroup's counters.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use super::files::{CounterFile, ReadRate};
use super::hierarchy::Hierarchy;
use crate::model::reading::{Counters, Quota};

/// Larger than any `cpu.stat` so far.
pub type Buffer = [u8; 1024];

/// Samples between looks at the quota of a cgroup that gives no reason to look.
const QUOTA_EVERY: u8 = 60;

static EPOCHS: AtomicU32 = AtomicU32::new(0);

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct ReadError {
    path: PathBuf,
    cause: io::Error,
}

impl ReadError {
    /// Whether the cgroup was removed, as it is whenever a container ends.
    pub fn is_removal(&self) -> bool {
        !self.path.parent().is_some_and(Path::exists)
            || self.cause.raw_os_error() == Some(rustix::io::Errno::NODEV.raw_os_error())
    }

    fn is_missing(&self) -> bool {
        self.cause.kind() == ErrorKind::NotFound
    }
}

#[derive(Clone, Copy)]
enum Name {
    Usage,
    Stat,
    Quota,
    Period,
    Pressure,
}

/// A folder that is made again has a new inode, or on a disk that reuses them, a new birth time.
type Identity = (u64, Option<SystemTime>);

#[derive(Debug)]
pub struct Group {
    files: [CounterFile; 5],
    last: Option<Counters>,
    /// Samples until the quota is read whatever happens.
    countdown: u8,
    has_pressure: bool,
    identity: Option<Identity>,
    /// Below the hierarchy's root.
    pub folder: Box<Path>,
}

impl Group {
    pub fn new(folder: &Path) -> Group {
        Group {
            files: Default::default(),
            last: None,
            countdown: 0,
            has_pressure: true,
            identity: None,
            folder: folder.into(),
        }
    }

    /// `hot` says that the pod is over a threshold. It may be reaped, so the quota must be current.
    pub fn read(&mut self, tree: &Hierarchy, hot: bool, buffer: &mut Buffer) -> Result<Counters, ReadError> {
        let mut last = self.last.take();
        // An open descriptor fails once its cgroup is removed. Without one, the folder must be checked.
        if !self.files[if tree.v2 { Name::Stat } else { Name::Usage } as usize].is_open() {
            let identity =
                tree.usage.join(&self.folder).metadata().ok().map(|folder| (folder.ino(), folder.created().ok()));
            if std::mem::replace(&mut self.identity, identity) != identity {
                (last, self.files) = (None, Default::default());
            }
        }
        let mut reading =
            last.unwrap_or_else(|| Counters { epoch: EPOCHS.fetch_add(1, Ordering::Relaxed), ..Counters::default() });
        let always = last.is_none() || hot || !tree.real || self.countdown == 0;
        if tree.v2 {
            self.parse(tree, Name::Stat, ReadRate::EverySample, buffer, |text| {
                stat(text, &mut reading)?.then_some(())
            })?;
        } else {
            reading.used_nanos = self.parse(tree, Name::Usage, ReadRate::EverySample, buffer, number)?;
            // Only a cgroup that has a quota, and ran, can have been throttled.
            if always || reading.quota.is_some() && last.is_some_and(|last| last.used_nanos != reading.used_nanos) {
                optional(self.parse(tree, Name::Stat, ReadRate::EverySample, buffer, |text| stat(text, &mut reading)))?;
            }
        }
        if always || last.is_some_and(|last| last.throttled_periods != reading.throttled_periods) {
            reading.quota = optional(self.quota(tree, buffer))?.flatten();
            // Staggered, so that pods that were found together are not all checked in one sample.
            self.countdown =
                if last.is_none() { (reading.epoch % u32::from(QUOTA_EVERY)) as u8 + 1 } else { QUOTA_EVERY };
        }
        self.countdown -= 1;
        self.last = Some(reading);
        Ok(reading)
    }

    /// Makes the next sample read the quota.
    pub fn recheck(&mut self) {
        self.countdown = 0;
    }

    pub fn used_nanos(&mut self, tree: &Hierarchy, buffer: &mut Buffer) -> Option<u64> {
        let mut reading = Counters::default();
        match tree.v2 {
            true => self.parse(tree, Name::Stat, ReadRate::Seldom, buffer, |text| {
                stat(text, &mut reading)?.then_some(reading.used_nanos)
            }),
            false => self.parse(tree, Name::Usage, ReadRate::Seldom, buffer, number),
        }
        .ok()
    }

    /// Kernels can lack the file, or have it and refuse to read it. After one failure it is not tried again.
    pub fn pressure_micros(&mut self, tree: &Hierarchy, buffer: &mut Buffer) -> Option<u64> {
        if tree.unified.is_none() || !self.has_pressure && tree.real {
            return None;
        }
        let total =
            |text: &str| text.lines().find(|line| line.starts_with("some "))?.rsplit_once("total=")?.1.parse().ok();
        let micros = self.parse(tree, Name::Pressure, ReadRate::Seldom, buffer, total).ok();
        self.has_pressure = micros.is_some();
        micros
    }

    pub fn quota(&mut self, tree: &Hierarchy, buffer: &mut Buffer) -> Result<Option<Quota>, ReadError> {
        let limited = |text: &str| if matches!(text, "max" | "-1") { Some(None) } else { text.parse().ok().map(Some) };
        if tree.v2 {
            return self.parse(tree, Name::Quota, ReadRate::Seldom, buffer, |text| {
                let (micros, period) = text.trim().split_once(' ')?;
                let period_micros = period.parse().ok()?;
                Some(limited(micros)?.map(|micros| Quota { micros, period_micros }))
            });
        }
        let Some(micros) = self.parse(tree, Name::Quota, ReadRate::Seldom, buffer, |text| limited(text.trim()))? else {
            return Ok(None);
        };
        let period_micros =
            self.parse(tree, Name::Period, ReadRate::Seldom, buffer, |text| text.trim().parse().ok())?;
        Ok(Some(Quota { micros, period_micros }))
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
                Name::Quota if tree.v2 => (&tree.cpu, "cpu.max"),
                Name::Quota => (&tree.cpu, "cpu.cfs_quota_us"),
                Name::Period => (&tree.cpu, "cpu.cfs_period_us"),
                Name::Pressure => (tree.unified.as_ref().unwrap_or(&tree.cpu), "cpu.pressure"),
            };
            [root, &*self.folder, Path::new(file)].iter().collect::<PathBuf>()
        };
        self.files[name as usize]
            .read(path, rate, &tree.descriptors, buffer)
            .and_then(|text| parse(text).ok_or_else(|| io::Error::other(format!("cannot make sense of {text:?}"))))
            .map_err(|cause| ReadError { path: path(), cause })
    }
}

/// The files of the cpu controller are absent where it is not enabled.
fn optional<T>(result: Result<T, ReadError>) -> Result<Option<T>, ReadError> {
    match result {
        Err(error) if error.is_missing() => Ok(None),
        result => result.map(Some),
    }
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
