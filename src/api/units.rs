//! Whole seconds and percents. They are wide and signed because the original CRD stores any integer.

use std::ops::Add;
use std::time::Duration;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::span;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[display("{}", span(self.0 as f64))]
#[serde(transparent)]
pub struct Seconds(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Percent(pub i64);

impl Seconds {
    /// A negative number of seconds is no time at all.
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.max(0).unsigned_abs())
    }
}

impl From<Duration> for Seconds {
    /// Rounds down.
    fn from(duration: Duration) -> Seconds {
        Seconds(duration.as_secs().try_into().unwrap_or(i64::MAX))
    }
}

impl Add for Seconds {
    type Output = Seconds;

    fn add(self, other: Seconds) -> Seconds {
        Seconds(self.0.saturating_add(other.0))
    }
}

impl Percent {
    pub fn ratio(self) -> f64 {
        self.0 as f64 / 100.0
    }

    /// Whether `part` is more than this share of `whole`.
    pub fn is_exceeded(self, part: u32, whole: u32) -> bool {
        i64::from(part) * 100 > self.0 * i64::from(whole)
    }
}
