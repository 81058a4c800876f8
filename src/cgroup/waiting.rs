//! When to read how long a cgroup has waited for a CPU. That is a second file, which most pods never need.

use crate::model::reading::SHARE_OF_A_STARVED_LOOP;
use crate::model::units::{MonoNanos, Nanos, SECOND};

/// The wait of a cgroup that was not waiting much is read at least this often.
const LOOK_AGAIN_WITHIN: Nanos = 5 * SECOND + SECOND / 2;
/// In cores. A cgroup that uses less is idle: even a loop with the least request gets more of a full node.
const LEAST_USE: f64 = 0.002;
/// A cgroup that waits this share of the time is read in every sample, until it waits less than a starved loop does.
const SHARE_TO_BEGIN: f64 = 0.3;

#[derive(Debug, Default)]
pub struct Waiting {
    /// When the cgroup was last checked, with its CPU time and its wait at that time.
    last: (MonoNanos, Nanos, Option<Nanos>),
    last_read: MonoNanos,
    state: WaitLevel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum WaitLevel {
    #[default]
    WaitsLittle,
    /// The cgroup was idle and there is no earlier total to compare with, so its wait is read in the next sample too.
    JustWoke,
    /// The cgroup's wait is read whenever its use is read.
    WaitsMuch,
}

impl Waiting {
    /// Call this after each read of the use. It gives the total that `read` gives, while the cgroup waits much of the time.
    pub fn total(&mut self, now: MonoNanos, used: Nanos, read: impl FnOnce() -> Option<Nanos>) -> Option<Nanos> {
        let (at, used_then, waited_then) = self.last;
        let length = now.since(at);
        // The next read is taken to be as far off as the last one.
        let until_next_read = now.since(std::mem::replace(&mut self.last_read, now));
        if self.state == WaitLevel::WaitsLittle && length + until_next_read < LOOK_AGAIN_WITHIN {
            return None;
        }
        let share = |now: Nanos, then: Nanos| now.saturating_sub(then) as f64 / length as f64;
        let is_idle = self.state == WaitLevel::WaitsLittle && share(used, used_then) < LEAST_USE;
        let waited = if is_idle { None } else { read() };
        let needed = if self.state == WaitLevel::WaitsMuch { SHARE_OF_A_STARVED_LOOP } else { SHARE_TO_BEGIN };
        self.state = match (waited, waited_then) {
            (Some(_), None) => WaitLevel::JustWoke,
            (Some(now), Some(then)) if share(now, then) >= needed => WaitLevel::WaitsMuch,
            _ => WaitLevel::WaitsLittle,
        };
        self.last = (now, used, waited);
        waited.filter(|_| self.state != WaitLevel::WaitsLittle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_read_in_every_sample_only_while_the_cgroup_waits() {
        // It is idle for 20 s, calm for 20, starved for 10, and calm again.
        let (mut waiting, mut used, mut waited) = (Waiting::default(), 0, 0);
        let mut is_read = |second: &u64| {
            used += if *second > 20 { SECOND / 50 } else { 0 };
            waited += if (41..=50).contains(second) { SECOND * 9 / 10 } else { 0 };
            let mut is_read = false;
            waiting.total(MonoNanos(second * SECOND), used, || Some(waited).inspect(|_| is_read = true));
            is_read
        };
        assert_eq!(Vec::from_iter((1..60).filter(&mut is_read)), [25, 26, 31, 36, 41, 46, 47, 48, 49, 50, 51, 56]);
    }

    #[test]
    fn a_cgroup_that_waits_less_for_a_moment_is_still_followed() {
        let followed = |percents: &[u64]| {
            let (mut waiting, mut waited) = (Waiting::default(), 0);
            let second = |(second, percent): (u64, &u64)| {
                waited += percent * SECOND / 100;
                waiting.total(MonoNanos(second * SECOND), second * SECOND / 5, || Some(waited)).is_some()
            };
            (5..).zip(percents).map(second).skip(1).collect::<Vec<_>>()
        };
        assert_eq!(followed(&[0, 45, 20, 45, 10]), [true, true, true, false]);
        assert_eq!(followed(&[0, 20, 20]), [false, false]);
    }
}
