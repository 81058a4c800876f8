//! A cgroup's CPU quota, read through cgroups-rs.

use std::error::Error as _;
use std::fs;
use std::io::{self, ErrorKind};
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::atomic::{AtomicU16, Ordering};

use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::error::{Error, ErrorKind as LibraryError};

use super::error::ReadError;
use super::hierarchy::Hierarchy;
use crate::model::reading::Quota;

/// Samples between two reads of a calm cgroup's quota. A hot pod's is read in every sample.
const CALM_EVERY: u16 = 60;
/// The same for a cgroup that is being throttled, which may mean that its quota was lowered.
const THROTTLED_EVERY: u16 = 5;
/// The same for an idle cgroup. When it wakes, its quota is read at once if a calm cgroup's read would be due by then.
const IDLE_EVERY: u16 = 600;
/// The least quota that the kernel takes. A cgroup that uses less in a sample is not held back by one.
const LEAST_QUOTA_NANOS: u64 = 1_000_000;

/// Spreads the reads out, so that pods that were found together are not all read in one sample.
static STAGGER: AtomicU16 = AtomicU16::new(0);

#[derive(Clone, Copy, PartialEq)]
pub enum CpuLevel {
    /// The cgroup used too little CPU for any quota to matter.
    Idle,
    Calm,
    Throttled,
    /// The pod is over a threshold. It may be reaped, so the quota must be current.
    Hot,
}

impl CpuLevel {
    /// The level of a cgroup that is neither hot nor throttled, and that used `nanos` of CPU time in `samples` samples.
    pub fn of_use(nanos: u64, samples: u16) -> CpuLevel {
        if nanos < LEAST_QUOTA_NANOS * u64::from(samples) { CpuLevel::Idle } else { CpuLevel::Calm }
    }
}

/// The quota as it was last read. The library opens a file for every read, so reads are kept rare.
#[derive(Debug, Default)]
pub struct CachedQuota {
    value: Option<Quota>,
    /// The number of samples since the quota was read. None means that the quota must be read now.
    age: Option<u16>,
}

impl CachedQuota {
    /// `samples` have passed since the last call.
    pub fn get(
        &mut self,
        tree: &Hierarchy,
        folder: &Path,
        activity: CpuLevel,
        samples: u16,
    ) -> Result<Option<Quota>, ReadError> {
        let (every, known) = match activity {
            _ if !tree.real => (1, None),
            CpuLevel::Idle => (IDLE_EVERY, self.value),
            CpuLevel::Hot => (1, None),
            CpuLevel::Throttled => (THROTTLED_EVERY, None),
            // A change of the period alone is seen once it makes the pod hot or throttled.
            CpuLevel::Calm => (CALM_EVERY, self.value),
        };
        self.age = Some(match self.age.take() {
            Some(age) if age + samples < every => age + samples,
            Some(_) => {
                self.value = read(tree, folder, known)?;
                0
            }
            None => {
                self.value = read(tree, folder, None)?;
                STAGGER.fetch_add(1, Ordering::Relaxed) % CALM_EVERY
            }
        });
        Ok(self.value)
    }

    pub fn expire(&mut self) {
        self.age = None;
    }
}

/// The quota of the cgroup in `folder`, or none if it is unlimited or has no cpu controller.
/// Reading the period opens a second file, which is skipped if the quota still equals `known`.
fn read(tree: &Hierarchy, folder: &Path, known: Option<Quota>) -> Result<Option<Quota>, ReadError> {
    let folder = tree.cpu.join(folder);
    let path = folder.join(if tree.v2 { "cpu.max" } else { "cpu.cfs_quota_us" });
    // Opening a pipe in a fake tree would stall the sample loop.
    let is_special = |path: &Path| path.metadata().is_ok_and(|file| !file.is_file());
    if !tree.real && (is_special(&path) || is_special(&folder.join("cpu.cfs_period_us"))) {
        return Err(ReadError::new(path, io::Error::other("the quota is not in a regular file")));
    }
    let controller = CpuController::new(folder, tree.cpu.clone(), tree.v2);
    let numbers = controller.cfs_quota().and_then(|micros| match (u64::try_from(micros), known) {
        (Err(_), _) => Ok(None),
        (Ok(micros), Some(known)) if known.micros == micros => Ok(Some((micros, known.period_micros.get().into()))),
        (Ok(micros), _) => Ok(Some((micros, controller.cfs_period()?))),
    });
    let numbers = match numbers {
        Err(error) if matches!(error.kind(), LibraryError::Common(_)) => read_with_burst(&path),
        numbers => numbers.map_err(|error| ReadError::new(path.clone(), cause(error))),
    };
    let Some((micros, period)) = ReadError::optional(numbers)?.flatten() else { return Ok(None) };
    let period_micros = u32::try_from(period).ok().and_then(NonZeroU32::new);
    let period_micros = period_micros.ok_or_else(|| ReadError::malformed(path, &format!("{micros} {period}")))?;
    Ok(Some(Quota { micros, period_micros }))
}

/// Some vendors' kernels add the burst to `cpu.max` as a third field, and cgroups-rs refuses such a file.
fn read_with_burst(path: &Path) -> Result<Option<(u64, u64)>, ReadError> {
    let text = fs::read_to_string(path).map_err(|cause| ReadError::new(path.into(), cause))?;
    let numbers = match text.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        ["max", _, _] => return Ok(None),
        [micros, period, _] => micros.parse().ok().zip(period.parse().ok()),
        _ => None,
    };
    numbers.map(Some).ok_or_else(|| ReadError::malformed(path.into(), &text))
}

fn cause(error: Error) -> io::Error {
    let code = error.source().and_then(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    code.map_or_else(|| io::Error::new(ErrorKind::InvalidData, error), io::Error::from_raw_os_error)
}
