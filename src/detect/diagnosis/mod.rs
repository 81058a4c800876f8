//! Tells a stuck pod from a busy one. `docs/diagnosis.md` has the table, and `verdict.rs` is that table.
//!
//! Two observations in a row make a [`ObservedStep`](step::ObservedStep). Each of the `signs` looks at one step, and `hot_period` notes
//! since when each has held. `facts` picks those that have held for a policy's whole window.

mod doubt;
mod facts;
mod functions;
mod history;
mod hot_period;
mod listeners;
mod past;
mod schedule;
mod signs;
mod stack;
mod step;
mod threads;
mod verdict;
mod wording;

pub use self::facts::PolicyView;
pub use self::history::History;
pub use self::hot_period::SHORTEST_SIGN;
pub use self::schedule::{Heat, ObservationSchedule, calm_round};
pub use self::wording::diagnose;
