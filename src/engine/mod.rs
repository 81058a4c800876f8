//! What is measured and what is decided. No I/O, no async and no clock: time is an argument.

pub mod desk;
pub mod evidence;
pub mod gauge;
pub mod hold;
pub mod job;
pub mod judge;
pub mod ledger;
pub mod plan;
pub mod plot;
pub mod pod;
pub mod policy;
pub mod reading;
pub mod report;
pub mod schedule;
pub mod screen;
pub mod selector;
pub mod spec;
pub mod text;
pub mod tracked;
pub mod units;
pub mod window;

#[cfg(test)]
pub mod fixtures;
#[cfg(test)]
mod tests;
