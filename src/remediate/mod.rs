//! Turns candidates into decisions: the queue, the guards, the budgets and the remedies. The agent, `run --from`,
//! replay and the simulation all run this code, and reach their cluster through three small traits.

mod attempt;
pub mod budget;
mod claim;
mod cluster;
mod entry;
mod error;
mod guards;
mod hot_replicas;
mod hourly;
pub mod in_memory;
pub mod local_guards;
pub mod queue;
mod reader;
mod remedy;
mod removal;
mod shared_holds;
mod shares;
mod store;
mod swap;
mod task;
#[cfg(test)]
mod tests;
mod versioned;

pub use self::attempt::run_task;
pub use self::claim::Claim;
pub use self::cluster::{Cluster, DeploymentCount, PodActuator, PodChange, PodSwapper, Reply};
pub use self::error::{ApiError, REQUEST_TIMEOUT};
pub use self::reader::ClusterReader;
pub use self::store::{BudgetStore, HotMarker, HotReplicas, Stored};
pub use self::swap::keep::Surroundings;
