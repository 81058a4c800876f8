//! The threads and the traffic of a pod's processes, from the host's `/proc`.
//!
//! Only `uptime`, and of a process `cgroup`, `stat`, `status`, `schedstat` and files under `net/`, are opened.
//! Reading can take long, so the sampler leaves it to another thread.

mod counters;
mod files;
mod pod;
mod processes;
mod sockets;
mod threads;

pub use self::pod::PodReader;
pub use self::processes::ProcessList;
