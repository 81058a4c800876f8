//! The types that every other part shares: pods, policies, counters and decisions.

pub mod hold;
pub mod pod;
pub mod policy;
pub mod reading;
pub mod schedule;
pub mod units;
