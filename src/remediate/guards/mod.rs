//! The checks that can hold a violating pod. One that needs no request belongs in `local.rs`. Any other gets a file
//! here, and a line in `claim_turn` of `attempt.rs`, which asks them cheapest first.

pub mod cooldown;
pub mod last_check;
pub mod local;
pub mod log;
pub mod pause;
pub mod protection;
pub mod recovery;
pub mod replicas;
