//! Amounts of CPU, and instants.

use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;
use std::time::Duration;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::units::Seconds;

/// One moment on both clocks. `mono` is for measuring lengths of time, and `wall` is only for dates.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Monotonic time since an arbitrary origin.
    pub mono: Duration,
    pub wall: Timestamp,
}

/// Unix seconds on the API server's clock, which all agents share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display("{}", Timestamp::from_second(self.0).unwrap_or(Timestamp::MAX))]
#[serde(transparent)]
pub struct ServerTime(pub i64);

impl From<Timestamp> for ServerTime {
    fn from(time: Timestamp) -> ServerTime {
        ServerTime(time.as_second())
    }
}

impl Add<Seconds> for ServerTime {
    type Output = ServerTime;

    fn add(self, later: Seconds) -> ServerTime {
        ServerTime(self.0.saturating_add(later.0))
    }
}

impl Sub for ServerTime {
    type Output = Seconds;

    fn sub(self, earlier: ServerTime) -> Seconds {
        Seconds(self.0.saturating_sub(earlier.0))
    }
}

/// A rate of CPU use, in millionths of a core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display("{}m", (self.0 + 500) / 1000)]
#[serde(transparent)]
pub struct Cpu(pub u64);

impl Cpu {
    /// A million cores: above any machine, and far below where sums could overflow.
    pub const MAX: Cpu = Cpu(1_000_000_000_000);

    pub const fn millis(millis: u64) -> Cpu {
        Cpu(millis * 1000)
    }

    pub fn from_cores(cores: f64) -> Cpu {
        Cpu((cores * 1e6).round() as u64).min(Cpu::MAX)
    }

    pub fn cores(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a CPU quantity such as 100m, 0.5 or 2")]
pub struct BadQuantity(String);

impl FromStr for Cpu {
    type Err = BadQuantity;

    /// Reads a Kubernetes quantity exactly, rounding up to a millicore as the API server does.
    fn from_str(text: &str) -> Result<Cpu, BadQuantity> {
        millicores(text)
            .map(|millis| Cpu::millis(millis.min(u128::from(Cpu::MAX.0 / 1000)) as u64))
            .ok_or_else(|| BadQuantity(text.to_owned()))
    }
}

fn millicores(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = text.split_at(end.unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let (digits, exponent) = if let Some(step) = decimal.iter().position(|s| *s == suffix) {
        (digits, step as i32 * 3 - 9)
    } else if let Some(step) = binary.iter().position(|s| *s == suffix) {
        (digits.saturating_mul(1 << (10 * (step + 1))), 0)
    } else {
        let exponent: i16 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        (digits, i32::from(exponent))
    };
    let exponent = exponent + 3 - i32::try_from(fraction.len()).ok()?;
    let scale = 10u128.saturating_pow(exponent.unsigned_abs());
    Some(if exponent >= 0 { digits.saturating_mul(scale) } else { digits.div_ceil(scale) })
}

/// A length of time, or an amount of CPU time. Detection does its arithmetic in this type, which holds 584 years.
pub type Nanos = u64;

/// A moment on the monotonic clock of the node that was sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MonoNanos(pub u64);

impl MonoNanos {
    /// The clock's zero, which is earlier than every sample.
    pub const ORIGIN: MonoNanos = MonoNanos(0);

    /// The time that has passed since `earlier`, or 0 if `earlier` is in fact later.
    pub fn since(self, earlier: MonoNanos) -> Nanos {
        self.0.saturating_sub(earlier.0)
    }

    pub fn saturating_add(self, length: Nanos) -> MonoNanos {
        MonoNanos(self.0.saturating_add(length))
    }

    pub fn saturating_sub(self, length: Nanos) -> MonoNanos {
        MonoNanos(self.0.saturating_sub(length))
    }
}

impl From<Duration> for MonoNanos {
    fn from(since_origin: Duration) -> MonoNanos {
        MonoNanos(nanos(since_origin))
    }
}

impl Add<Nanos> for MonoNanos {
    type Output = MonoNanos;

    fn add(self, length: Nanos) -> MonoNanos {
        MonoNanos(self.0 + length)
    }
}

impl AddAssign<Nanos> for MonoNanos {
    fn add_assign(&mut self, length: Nanos) {
        self.0 += length;
    }
}

impl Sub for MonoNanos {
    type Output = Nanos;

    fn sub(self, earlier: MonoNanos) -> Nanos {
        self.0 - earlier.0
    }
}

pub fn nanos(duration: Duration) -> Nanos {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

pub const SECOND: Nanos = 1_000_000_000;

pub fn seconds(nanos: Nanos) -> f64 {
    nanos as f64 / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_exactly() {
        for (text, millis) in [
            ("100m", 100),
            ("0.1", 100),
            (".5", 500),
            ("1", 1000),
            ("+2.", 2000),
            ("1e3", 1_000_000),
            ("1E-1", 100),
            ("0.29", 290),
            ("1500u", 2),
            ("1n", 1),
            ("1k", 1_000_000),
            ("1Ki", 1_024_000),
            ("0", 0),
            ("9e999", 1_000_000_000),
        ] {
            assert_eq!(text.parse::<Cpu>().unwrap(), Cpu::millis(millis), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", "m", ".", "-1", "1.2.3", "1 m", "100mi", "1e", "0,5", "one", "１"] {
            assert!(text.parse::<Cpu>().is_err(), "{text}");
        }
    }
}
