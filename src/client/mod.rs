//! How `top`, `explain` and `record` reach the agents.

pub mod agents;
