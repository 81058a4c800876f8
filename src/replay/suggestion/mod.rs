//! A policy that would have spared the episodes that ended by themselves, and what it would have reaped.
//!
//! `choice` picks the `forSeconds`, `draft` makes a policy with it, `trial` replays that policy, and `wording` says
//! what came of it.

mod choice;
mod draft;
mod trial;
mod wording;

pub use self::choice::Bounds;
pub use self::draft::Draft;
pub use self::trial::{Promise, Trial};
pub use self::wording::{Suggestion, comment};
