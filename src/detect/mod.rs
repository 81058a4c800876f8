//! Turns counters into candidates for a reap. No I/O, no async and no clock: time is an argument.

pub mod basis;
pub mod detector;
pub mod diagnosis;
mod limits;
pub mod load;
pub mod plot;
mod recovery;
pub mod report;
mod restart;
pub mod rule;
pub mod series;
mod spacing;
pub mod tracker;
pub mod window;

#[cfg(test)]
mod tests;
