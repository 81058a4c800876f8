//! Counter files, kept open for as long as the process has descriptors to spare.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Left for HTTP connections, the API server and files that are opened for one read.
const RESERVED: u64 = 256;

/// Counts the files that are kept open: each holds a clone of `token`.
#[derive(Debug)]
pub struct Descriptors {
    token: Arc<()>,
    most: usize,
}

impl Descriptors {
    /// Raises the process's limit on open files as far as it may.
    pub fn new(keep_open: bool) -> Descriptors {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let raised = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).is_ok();
        let limit = if raised { maximum } else { current }.unwrap_or(u64::MAX);
        let most = if keep_open { usize::try_from(limit.saturating_sub(RESERVED)).unwrap_or(usize::MAX) } else { 0 };
        Descriptors { token: Arc::new(()), most }
    }
}

#[derive(Clone, Copy)]
pub enum ReadRate {
    EverySample,
    /// Kept open only while descriptors are plentiful.
    Seldom,
}

#[derive(Debug, Default)]
pub struct CounterFile(Option<(OwnedFd, Arc<()>)>);

impl CounterFile {
    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// One read gives the whole file: the kernel's are short, and what matters comes first.
    pub fn read<'a>(
        &mut self,
        path: impl FnOnce() -> PathBuf,
        rate: ReadRate,
        descriptors: &Descriptors,
        buffer: &'a mut [u8],
    ) -> io::Result<&'a str> {
        let held = match self.0.take() {
            Some(held) => held,
            // Not blocking, so that a pipe in a fake tree cannot stall the sample loop.
            None => {
                let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
                (rustix::fs::open(path(), flags, Mode::empty())?, descriptors.token.clone())
            }
        };
        let length = rustix::io::pread(&held.0, &mut *buffer, 0)?;
        let most = match rate {
            ReadRate::EverySample => descriptors.most,
            ReadRate::Seldom => descriptors.most / 8,
        };
        if Arc::strong_count(&descriptors.token) <= most {
            self.0 = Some(held);
        }
        std::str::from_utf8(&buffer[..length]).map_err(io::Error::other)
    }
}
