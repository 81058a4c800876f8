//! Turns candidates into decisions. The agent, `run --from`, replay and the simulation all run this code, and reach
//! their cluster through a few small traits.
//!
//! `queue` says which `task` is due. An `attempt` asks the `guards`, claims a turn in the `budget`, and starts one of
//! the `remedies`. All of that comes to one `ending`, from which the queue makes the decision.

mod attempt;
mod budget;
mod cluster;
mod ending;
mod guards;
mod in_memory;
mod queue;
mod remedies;
mod task;
#[cfg(test)]
mod tests;

pub use self::budget::claim::Claim;
pub use self::budget::lease::{decode, encode};
pub use self::cluster::error::{ApiError, REQUEST_TIMEOUT};
pub use self::cluster::reader::{ClusterReader, ReplicaCount};
pub use self::cluster::store::{BudgetStore, HotMarker, HotReplicas, Stored};
pub use self::ending::Ending;
pub use self::guards::local::{local_guards, swap_hold};
pub use self::guards::protection::{exemption, longest_for_seconds};
pub use self::in_memory::InMemoryCluster;
pub use self::queue::pacing::{ALL_REQUESTS, TokenBucket};
pub use self::queue::scheduler::RemediationQueue;
pub use self::remedies::actuator::{Cluster, DeploymentCount, PodActuator, PodChange, PodSwapper, Reply};
pub use self::remedies::replace::keep::Surroundings;
pub use self::task::run_task;
