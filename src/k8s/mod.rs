//! Everything that talks to the API server.

mod backlog;
mod cluster;
mod connection;
mod credentials;
mod deployments;
mod events;
mod failure;
#[cfg(target_os = "linux")]
mod inventory;
mod leases;
mod lists;
mod pause;
mod policies;
mod port_forward;
mod reader;
mod removal;
mod reports;
mod retry;
mod rights;
mod second_pod;
mod slim;
mod status;
mod status_timers;
mod swaps;
mod sweep;
#[cfg(test)]
mod tests;
mod transport;
mod updates;
mod watch;
mod watch_service;
mod writer;

pub use self::cluster::KubeCluster;
pub use self::connection::{Connection, escape, get};
pub use self::events::POLICY_ANNOTATION;
pub use self::failure::Failure;
#[cfg(target_os = "linux")]
pub use self::inventory::{SOURCES, follow};
pub use self::lists::next_chunk;
pub use self::pause::follow_pause;
pub use self::writer::DecisionWriter;
