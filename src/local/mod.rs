//! Running without a cluster: pods and policies from files, and the demo's fake cgroupfs.

pub mod demo;
mod documents;
mod fake_proc;
mod files;
pub mod manifest;

pub use self::files::Files;
