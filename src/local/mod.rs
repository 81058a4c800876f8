//! Running without a cluster: pods and policies from files, and the demo's fake cgroupfs.

pub mod demo;
mod documents;
pub mod fake_proc;
mod files;
pub mod manifest;
mod metadata;
mod object;
mod policies;

pub use self::files::Files;
