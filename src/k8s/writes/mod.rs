//! Writes Events, reports and the policies' status, in the background.

pub mod backlog;
pub mod events;
pub mod reports;
pub mod rights;
pub mod status;
pub mod status_timers;
pub mod writer;
