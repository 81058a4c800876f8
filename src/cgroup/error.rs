//! Why a cgroup's file gave no value.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct ReadError {
    path: PathBuf,
    cause: io::Error,
}

impl ReadError {
    pub fn new(path: PathBuf, cause: io::Error) -> ReadError {
        ReadError { path, cause }
    }

    pub fn malformed(path: PathBuf, text: &str) -> ReadError {
        ReadError { path, cause: io::Error::new(ErrorKind::InvalidData, format!("cannot make sense of {text:?}")) }
    }

    /// Whether the cgroup was removed, as it is whenever a container ends.
    pub fn is_removal(&self) -> bool {
        !self.path.parent().is_some_and(Path::exists)
            || self.cause.raw_os_error() == Some(rustix::io::Errno::NODEV.raw_os_error())
    }

    /// Makes a missing file no error: the files of the cpu controller are absent where it is not enabled.
    pub fn optional<T>(result: Result<T, ReadError>) -> Result<Option<T>, ReadError> {
        match result {
            Err(error) if error.cause.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some),
        }
    }
}
