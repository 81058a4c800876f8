//! Running without a cluster: pods and policies from files, and the demo's fake cgroupfs.

#[cfg(target_os = "linux")]
pub mod demo;
mod documents;
#[cfg(target_os = "linux")]
mod fake_inspector;
pub mod fake_proc;
#[cfg(target_os = "linux")]
mod files;
pub mod manifest;
mod metadata;
mod object;
mod policies;

#[cfg(target_os = "linux")]
pub use self::files::Files;
