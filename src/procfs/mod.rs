//! The threads and the traffic of a pod's processes, from the host's `/proc`.
//!
//! Only `cgroup`, `stat`, `status` and files under `net/` are opened. Reading can take long, so
//! the sampler leaves it to another thread.

mod files;
mod host;
mod network;
mod pod;
mod processes;
mod threads;

pub use self::host::HostProc;
pub use self::pod::PodReader;
