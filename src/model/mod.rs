//! The types that every other part shares: pods, policies, counters and decisions.

pub mod candidate;
pub mod change;
pub mod conditions;
pub mod decision;
pub mod function_names;
pub mod hold;
pub mod inspection;
pub mod limits;
pub mod namespace;
pub mod observation;
pub mod pod;
pub mod pod_cgroup;
pub mod policy;
pub mod reading;
pub mod schedule;
pub mod swap;
pub mod units;
