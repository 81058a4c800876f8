//! What agents share through Leases: turns, hourly budgets and the markers of hot replicas.

pub mod claim;
pub mod hot_replicas;
pub mod hourly;
pub mod lease;
pub mod undone_swap;
pub mod workload;
