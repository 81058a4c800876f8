//! The rule: has use been at or over the threshold for the whole of the last `forSeconds`?
//!
//! A *check interval* is any `checkIntervalSeconds` of consecutive samples. A window violates only if it starts with a
//! hot sample and every check interval in it is hot. So only the *streak* matters. The streak begins at the first hot
//! sample after the latest check interval that was not hot. The samples themselves are in a [`CounterSeries`].

pub use crate::detect::series::JITTER;
use crate::detect::series::{CounterSeries, CounterTotals, Usage};
use crate::model::policy::Timing;
use crate::model::reading::CounterDelta;
use crate::model::units::Nanos;

/// The rate at which use counts as hot, in microcores times percent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Threshold {
    pub unthrottled: u64,
    /// The rate for a span in which the cgroup was throttled.
    pub throttled: u64,
    /// Nanoseconds of CPU that are added to the use of such a span, as the kernel may not have counted them yet.
    pub credit: u64,
    /// Whether the CPU time that a full node withheld counts as use.
    pub counts_starvation: bool,
}

impl Threshold {
    pub fn counted(&self, delta: &CounterDelta) -> Nanos {
        delta.used.saturating_add(if self.counts_starvation { delta.starved } else { 0 })
    }

    /// The CPU use with its credit added, and the least use that would be hot. Both are in the same unit.
    fn used_and_needed(&self, Usage { length, delta }: &Usage, credit: u64) -> (u128, u128) {
        let (used, rate) = match delta.throttled {
            0 => (self.counted(delta), self.unthrottled),
            _ => (self.counted(delta).saturating_add(credit), self.throttled),
        };
        (u128::from(used) * 100_000_000, u128::from(*length) * u128::from(rate))
    }

    fn reached(&self, usage: &Usage, credit: u64) -> bool {
        let (used, needed) = self.used_and_needed(usage, credit);
        used >= needed
    }

    /// A whole window's use as it is judged, where 1 is the threshold.
    pub fn judged_ratio(&self, usage: &Usage) -> f64 {
        let (used, needed) = self.used_and_needed(usage, self.credit.min(usage.delta.used));
        used as f64 / needed.max(1) as f64
    }

    pub fn hot(&self, usage: &Usage) -> bool {
        self.reached(usage, self.credit)
    }

    /// Over a whole window the credit is at most the use itself. Otherwise a throttled pod that used
    /// nothing could violate under a small quota and a short window.
    fn hot_overall(&self, usage: &Usage) -> bool {
        self.reached(usage, self.credit.min(usage.delta.used))
    }

    /// How many nanoseconds of a burst's first or last sample lay outside the burst. For example, if that sample used a
    /// quarter as much as its neighbour inside the burst, then three quarters of the sample lay outside.
    fn outside_burst(&self, edge: &Usage, inner: &Usage) -> Nanos {
        let credit = if edge.delta.throttled > 0 { self.credit } else { 0 };
        let rate = self.counted(&inner.delta) as f64 / inner.length as f64;
        let covered = self.counted(&edge.delta).saturating_add(credit) as f64 / rate;
        if rate > 0.0 { edge.length.saturating_sub(covered as u64) } else { 0 }
    }
}

#[derive(Debug, Default)]
pub struct Streak {
    /// Where the streak's first sample began.
    onset: CounterTotals,
    /// How many nanoseconds into the streak's first sample the high use began. This is known only after the second
    /// sample.
    late: Option<u64>,
    /// Use over the window, or over as much of it as has been hot. None outside a streak.
    usage: Option<Usage>,
    over: Nanos,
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
        self.usage.is_some()
    }

    /// For how many nanoseconds use has been over the threshold.
    pub fn over(&self) -> Nanos {
        self.over
    }

    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// Judges the latest sample of `series`. A streak must be given each sample until it ends.
    pub fn advance(&mut self, series: &mut CounterSeries, threshold: &Threshold, timing: &Timing) {
        match self.judge(series, threshold, timing) {
            Some(first) => series.keep_from(&first),
            None => self.restart(),
        }
    }

    /// Gives the point at which the window starts, or none if there is no streak.
    fn judge(&mut self, series: &CounterSeries, threshold: &Threshold, timing: &Timing) -> Option<CounterTotals> {
        let (now, mut backwards) = (series.latest(), series.backwards());
        let (began, sample) = backwards.next()?;
        let previous = backwards.next().filter(|_| self.in_streak());
        let hot = threshold.hot(&sample);
        if !self.in_streak() {
            self.onset = hot.then_some(began)?;
        }
        if let Some(from) = self.start_of(series, timing.stretch).filter(|from| !threshold.hot(&from.until(&now))) {
            self.cut(series, threshold, &from)?;
        }
        if self.late.is_none() {
            let mut samples = series.since(self.onset.at).map(|(_, sample)| sample);
            self.late = samples.next().zip(samples.next()).map(|(edge, inner)| threshold.outside_burst(&edge, &inner));
        }

        let start = self.start_of(series, timing.window);
        let (full, first) = (start.is_some(), start.unwrap_or(self.onset));
        let usage = first.until(&now);
        let overall = threshold.hot_overall(&usage);
        let streak = now.at - self.onset.at;
        // A tall spike makes the samples at its edges hot while covering only a part of them.
        let early = previous.map_or(0, |(_, previous)| threshold.outside_burst(&sample, &previous));
        let lasted = streak.saturating_sub(self.late.unwrap_or(0) + early) + JITTER >= timing.window;
        // If the window's first sample was thinned out, it is taken to be hot, because every check interval around it
        // was hot.
        let starts_hot = || {
            !series.is_complete_from(&first) || series.since(first.at).next().is_some_and(|(_, it)| threshold.hot(&it))
        };
        self.usage = Some(usage);
        self.over = if overall || full { streak } else { 0 };
        self.violating = full && overall && hot && lasted && starts_hot();
        Some(first)
    }

    /// Where the latest span of this length starts, if the streak is that long.
    fn start_of(&self, series: &CounterSeries, length: Nanos) -> Option<CounterTotals> {
        let later = || series.start_of(length).filter(|start| start.at > self.onset.at);
        self.onset.spans(&series.latest(), length).then(|| later().unwrap_or(self.onset))
    }

    /// Moves the onset to the first hot sample that began after `cool_from`, the start of a check interval that was not
    /// hot. Gives None if there is no such sample.
    fn cut(&mut self, series: &CounterSeries, threshold: &Threshold, cool_from: &CounterTotals) -> Option<()> {
        let mut later = series.since(cool_from.at + 1);
        let (began, _) = later.find(|(_, usage)| threshold.hot(usage))?;
        (self.onset, self.late) = match series.is_complete_from(&began) {
            true => (began, None),
            // The first hot sample is somewhere in that span, so the streak is counted from its end.
            false => (later.next()?.0, Some(0)),
        };
        Some(())
    }
}
