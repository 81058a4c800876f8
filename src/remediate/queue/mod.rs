//! One node's candidates, and which task is due for each.

mod entry;
mod overlap;
pub mod pacing;
pub mod scheduler;
pub mod shared_holds;
mod state;
