//! Values that several commands' flags take.

use std::time::Duration;

use clap::ValueEnum;
use jiff::{Span, SpanRelativeTo};

pub const CGROUP_ROOT: &str = "/sys/fs/cgroup";
pub const PROC_ROOT: &str = "/proc";

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Output {
    #[default]
    Text,
    Json,
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let spelt = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok();
    let duration = text.parse().map_or_else(|_| spelt(), |seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "expected a duration such as 500ms, 30s, 1h30m or 7d".into())
}

pub fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(300);
    Some(duration(text)?).filter(|interval| allowed.contains(interval)).ok_or_else(|| "must be from 10ms to 5m".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_write_them() {
        for (text, millis) in [("500ms", 500), ("1.5", 1500), ("1.5s", 1500), ("1h30m", 5_400_000), ("1w", 604_800_000)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "0", "-1s", "soon", "NaN", "1e99", "1mo"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
