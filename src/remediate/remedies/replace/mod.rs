//! `action: Replace`: the replacement is started first.

pub mod checks;
pub mod keep;
pub mod resume;
pub mod steps;
pub mod tracked;
