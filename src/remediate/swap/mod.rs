//! The remedy of `Replace`: start the replacement, wait until it is Ready, and then evict or keep the old pod.

pub mod backoff;
pub mod checks;
pub mod keep;
pub mod resume;
pub mod steps;
pub mod tracked;
