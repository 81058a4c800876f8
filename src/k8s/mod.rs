//! Everything that talks to the API server.

mod cluster;
mod requests;
#[cfg(test)]
mod tests;
mod watches;
mod writes;

pub use self::cluster::controllers::protections;
pub use self::cluster::kube_cluster::KubeCluster;
pub use self::requests::connection::{ApiConnection, escape, get};
pub use self::requests::lists::next_chunk;
#[cfg(target_os = "linux")]
pub use self::watches::inventory::{SOURCES, follow};
pub use self::watches::pause::follow_pause;
pub use self::writes::events::POLICY_ANNOTATION;
pub use self::writes::writer::DecisionWriter;
