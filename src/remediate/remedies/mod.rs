//! What is done about a pod once its turn is claimed. A new remedy is a module here that implements `Remedy`, and
//! an arm of the `match` in `choose.rs`.

pub mod actuator;
pub mod choose;
pub mod remedy;
mod removal;
pub mod replace;
