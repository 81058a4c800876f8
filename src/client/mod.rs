//! How `top`, `explain` and `record` reach the agents, and what they read from the API server.

pub mod agents;
pub mod past;
