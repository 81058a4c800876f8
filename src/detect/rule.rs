//! The rule: has use been at or over the threshold for the whole of the last `forSeconds`?
//!
//! A *stretch* is any `checkIntervalSeconds` of consecutive samples. A window violates only if it starts
//! with a hot sample and every stretch in it is hot. So only the *streak* is kept: the samples since
//! the first hot one after the latest stretch that was not hot. A calm pod keeps nothing.

use std::collections::VecDeque;

use crate::model::policy::Timing;
use crate::model::reading::CounterDelta;

/// Samples are never exactly a second apart, so a span may be this many nanoseconds short.
pub const JITTER: u64 = 10_000_000;
/// Every sample is kept until there are this many, so windows and stretches up to this long are exact.
const EXACT_SAMPLES: usize = 320;
/// Of a longer window or stretch, this many evenly spaced samples are kept.
const SPACED_SAMPLES: u64 = 256;

/// The rate at which use counts as hot, in microcores times percent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Threshold {
    pub unthrottled: u64,
    /// The rate for a span in which the cgroup was throttled.
    pub throttled: u64,
    /// Nanoseconds of CPU that are added to the use of such a span, as the kernel may not have counted them yet.
    pub credit: u64,
}

impl Threshold {
    fn reached(&self, from: &Point, to: &Point, credit: u64) -> bool {
        let used = to.used.wrapping_sub(from.used);
        let (used, rate) = match to.throttled == from.throttled {
            true => (used, self.unthrottled),
            false => (used.saturating_add(credit), self.throttled),
        };
        u128::from(used) * 100_000_000 >= u128::from(to.at - from.at) * u128::from(rate)
    }

    fn hot(&self, from: &Point, to: &Point) -> bool {
        self.reached(from, to, self.credit)
    }

    /// Over a whole window the credit is at most the use itself. Otherwise a throttled pod that used
    /// nothing could violate under a small quota and a short window.
    fn hot_overall(&self, from: &Point, to: &Point) -> bool {
        self.reached(from, to, self.credit.min(to.used.wrapping_sub(from.used)))
    }

    /// How many nanoseconds of a burst's first or last sample lay outside the burst. If that sample
    /// used a quarter as much as its neighbour inside the burst, three quarters of it did.
    fn outside_burst(&self, edge: &Interval, inner: &Interval) -> u64 {
        let credit = if edge.delta.throttled > 0 { self.credit } else { 0 };
        let rate = inner.delta.used as f64 / inner.length as f64;
        let covered = edge.delta.used.saturating_add(credit) as f64 / rate;
        if rate > 0.0 { edge.length.saturating_sub(covered as u64) } else { 0 }
    }
}

/// Running totals. They may wrap: only differences are used.
#[derive(Clone, Copy, Debug, Default)]
struct Point {
    at: u64,
    used: u64,
    periods: u32,
    throttled: u32,
}

#[derive(Clone, Copy, Debug)]
struct Interval {
    length: u64,
    delta: CounterDelta,
}

/// Where a window could start.
#[derive(Clone, Copy, Debug)]
struct Start {
    point: Point,
    /// Whether the sample after `point` was hot.
    hot: bool,
    /// How many microseconds into that sample the high use began.
    late_micros: u32,
}

/// Use over a span of time.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub length: u64,
    pub delta: CounterDelta,
}

#[derive(Debug, Default)]
pub struct Streak {
    now: Point,
    previous: Option<Interval>,
    /// The streak, back to where the window starts.
    starts: VecDeque<Start>,
    /// The streak, back to where the latest stretch starts.
    recent: VecDeque<Point>,
    /// When the streak's first sample began, and how far into that sample the high use began.
    onset: u64,
    late: u64,
    over: u64,
    violating: bool,
}

impl Streak {
    pub fn restart(&mut self) {
        *self = Streak::default();
    }

    pub fn violating(&self) -> bool {
        self.violating
    }

    pub fn in_streak(&self) -> bool {
        !self.starts.is_empty()
    }

    /// For how many nanoseconds use has been over the threshold.
    pub fn over(&self) -> u64 {
        self.over
    }

    /// Use over the window, or over as much of it as has been hot.
    pub fn usage(&self) -> Option<Usage> {
        let (from, to) = (&self.starts.front()?.point, &self.now);
        let delta = CounterDelta {
            used: to.used.wrapping_sub(from.used),
            periods: to.periods.wrapping_sub(from.periods).into(),
            throttled: to.throttled.wrapping_sub(from.throttled).into(),
        };
        Some(Usage { length: to.at - from.at, delta })
    }

    /// Adds a sample that lasted `length` nanoseconds, which is more than 0.
    pub fn push(&mut self, length: u64, delta: CounterDelta, threshold: &Threshold, timing: &Timing) {
        let from = self.now;
        let to = Point {
            at: from.at + length,
            used: from.used.wrapping_add(delta.used),
            periods: from.periods.wrapping_add(delta.periods as u32),
            throttled: from.throttled.wrapping_add(delta.throttled as u32),
        };
        let hot = threshold.hot(&from, &to);
        if !hot && self.starts.is_empty() {
            return;
        }
        self.now = to;
        let interval = Interval { length, delta };
        let previous = self.previous.replace(interval);
        if let (Some(start), Some(previous)) = (self.starts.back_mut(), &previous)
            && start.point.at + previous.length == from.at
        {
            start.late_micros = u32::try_from(threshold.outside_burst(previous, &interval) / 1000).unwrap_or(u32::MAX);
        }
        self.remember(from, hot, timing);
        self.cut_at_cool_stretch(threshold, timing);
        if let Some(first) = self.starts.front().filter(|first| first.point.at == self.onset) {
            self.late = u64::from(first.late_micros) * 1000;
        }
        while self.starts.get(1).is_some_and(|next| spans(&next.point, &to, timing.window)) {
            self.starts.pop_front();
        }
        let Some(first) = self.starts.front() else {
            return self.restart();
        };

        let early = previous.map_or(0, |previous| threshold.outside_burst(&interval, &previous));
        let streak = to.at - self.onset;
        let full = spans(&first.point, &to, timing.window);
        let overall = threshold.hot_overall(&first.point, &to);
        self.over = if overall || full { streak } else { 0 };
        // A tall spike makes the samples at its edges hot while covering only a part of them.
        let lasted = streak.saturating_sub(self.late + early) + JITTER >= timing.window;
        self.violating = full && overall && first.hot && hot && lasted;
    }

    fn remember(&mut self, point: Point, hot: bool, timing: &Timing) {
        let due = |last: &Point, span: u64| point.at - last.at >= span / SPACED_SAMPLES;
        if self.starts.is_empty() {
            self.onset = point.at;
        }
        if self.starts.len() < EXACT_SAMPLES
            || hot && self.starts.back().is_some_and(|last| due(&last.point, timing.window))
        {
            self.starts.push_back(Start { point, hot, late_micros: 0 });
        }
        if self.recent.len() < EXACT_SAMPLES || self.recent.back().is_some_and(|last| due(last, timing.stretch)) {
            self.recent.push_back(point);
        }
    }

    fn cut_at_cool_stretch(&mut self, threshold: &Threshold, timing: &Timing) {
        let to = self.now;
        while self.recent.get(1).is_some_and(|next| spans(next, &to, timing.stretch)) {
            self.recent.pop_front();
        }
        let Some(from) =
            self.recent.front().filter(|from| spans(from, &to, timing.stretch) && !threshold.hot(from, &to))
        else {
            return;
        };
        if self.onset <= from.at {
            while self.starts.pop_front_if(|start| start.point.at <= from.at || !start.hot).is_some() {}
            self.onset = self.starts.front().map_or(to.at, |start| start.point.at);
        }
    }

    #[cfg(test)]
    pub fn points(&self) -> usize {
        self.starts.len() + self.recent.len()
    }
}

fn spans(from: &Point, to: &Point, length: u64) -> bool {
    to.at - from.at + JITTER >= length
}
