//! A cgroup's CPU quota, read through cgroups-rs.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::num::NonZeroU32;
use std::path::Path;

use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::error::Error;

use super::error::ReadError;
use super::hierarchy::Hierarchy;
use crate::model::reading::Quota;

/// The quota of the cgroup in `folder`, or none if it is unlimited or has no cpu controller.
///
/// Reading the period opens a second file. That is skipped if the quota still equals `known`.
pub fn read(tree: &Hierarchy, folder: &Path, known: Option<Quota>) -> Result<Option<Quota>, ReadError> {
    let folder = tree.cpu.join(folder);
    let controller = CpuController::new(folder.clone(), tree.cpu.clone(), tree.v2);
    let [quota_file, period_file] = if tree.v2 { ["cpu.max"; 2] } else { ["cpu.cfs_quota_us", "cpu.cfs_period_us"] };
    let read = || {
        let micros = match read_file(tree, &folder.join(quota_file), || controller.cfs_quota())? {
            micros @ 0.. => micros.unsigned_abs(),
            _ => return Ok(None),
        };
        if known.is_some_and(|known| known.micros == micros) {
            return Ok(known);
        }
        let path = folder.join(period_file);
        let period = read_file(tree, &path, || controller.cfs_period())?;
        let period_micros = u32::try_from(period).ok().and_then(NonZeroU32::new);
        let period_micros = period_micros.ok_or_else(|| ReadError::malformed(path, &period.to_string()))?;
        Ok(Some(Quota { micros, period_micros }))
    };
    ReadError::optional(read()).map(Option::flatten)
}

fn read_file<T>(tree: &Hierarchy, path: &Path, read: impl FnOnce() -> Result<T, Error>) -> Result<T, ReadError> {
    // Opening a pipe in a fake tree would stall the sample loop.
    if !tree.real && path.metadata().is_ok_and(|file| !file.is_file()) {
        return Err(ReadError::new(path.into(), io::Error::other("it is not a regular file")));
    }
    read().map_err(|error| {
        let cause = match error.source().and_then(|cause| cause.downcast_ref::<io::Error>()) {
            Some(cause) => cause.raw_os_error().map_or_else(|| cause.kind().into(), io::Error::from_raw_os_error),
            None => io::Error::new(ErrorKind::InvalidData, error),
        };
        ReadError::new(path.into(), cause)
    })
}
