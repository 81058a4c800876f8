//! The process's clocks.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::model::units::Now;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn mono() -> Duration {
    ORIGIN.elapsed()
}

pub fn now() -> Now {
    Now { mono: mono(), wall: Timestamp::now() }
}
