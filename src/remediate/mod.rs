//! Turns candidates into decisions: the queue, the guards, the budgets and the remedies. The agent, `run --from`,
//! replay and the simulation all run this code, and reach their cluster through three small traits.

mod attempt;
pub mod budget;
mod cluster;
pub mod guards;
pub mod in_memory;
pub mod queue;
mod remedies;
mod task;
#[cfg(test)]
mod tests;

pub use self::attempt::run_task;
pub use self::budget::claim::Claim;
pub use self::cluster::error::{ApiError, REQUEST_TIMEOUT};
pub use self::cluster::reader::ClusterReader;
pub use self::cluster::store::{BudgetStore, HotMarker, HotReplicas, Stored};
pub use self::remedies::actuator::{Cluster, DeploymentCount, PodActuator, PodChange, PodSwapper, Reply};
pub use self::remedies::replace::keep::Surroundings;
