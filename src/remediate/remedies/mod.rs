//! What is done about a pod once its turn is claimed.

pub mod actuator;
pub mod remedy;
pub mod removal;
pub mod replace;
