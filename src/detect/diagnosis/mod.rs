//! Tells a stuck pod from a busy one. `docs/diagnosis.md` lists the signs.
//!
//! Work has an effect: a program that makes progress takes input, gives output, or waits between two pieces of work.
//! Two observations in a row make a [`Step`](step::Step). Each of the `signs` looks at one step, the [`History`] notes
//! since when each has held, and `verdict` weighs them.

mod connections;
mod doubt;
mod history;
mod past;
mod schedule;
mod signs;
mod stack;
mod step;
mod threads;
mod verdict;

pub use self::history::History;
pub use self::schedule::{Heat, Schedule, calm_round};
pub use self::verdict::{Question, diagnose};
