//! The checks that can hold a violating pod. `attempt.rs` asks them in order.

pub mod local;
pub mod replicas;
