//! How far a process has got in the regular files that it holds open. Reading a file that is cached, or writing over
//! one, shows nowhere else.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::process::PodProcess;

const MAX_DESCRIPTORS: usize = 512;

#[derive(Serialize, Deserialize)]
pub struct FilePositions {
    cpu_time: Duration,
    /// By the descriptor's number and the file's path.
    positions: BTreeMap<String, u64>,
}

impl FilePositions {
    pub fn read(process: &PodProcess) -> Result<FilePositions> {
        let position = |(number, path): (RawFd, PathBuf)| {
            // Sockets and pipes have no path, and the kernel's own files hold no work.
            if !path.is_absolute() || ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder)) {
                return None;
            }
            let info = fs::read_to_string(process.path(&format!("fdinfo/{number}"))).ok()?;
            let position = info.lines().next()?.strip_prefix("pos:")?.trim().parse().ok()?;
            Some((format!("{number} {:.200}", path.display().to_string()), position))
        };
        let positions = process.descriptors()?.take(MAX_DESCRIPTORS).filter_map(position).collect();
        Ok(FilePositions { positions, cpu_time: process.cpu_time()? })
    }

    pub fn bytes_per_cpu_second_since(&self, earlier: &FilePositions) -> u64 {
        let moved = |(file, now): (&String, &u64)| Some(now.abs_diff(*earlier.positions.get(file)?) as f64);
        let seconds = self.cpu_time.saturating_sub(earlier.cpu_time).as_secs_f64();
        (self.positions.iter().filter_map(moved).sum::<f64>() / seconds.max(0.01)) as u64
    }
}
