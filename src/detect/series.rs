//! A hot pod's recent samples, which all of its windows share. A calm pod keeps none.

use std::collections::VecDeque;

use crate::model::reading::CounterDelta;
use crate::model::units::{MonoNanos, Nanos};

/// Samples are never exactly a second apart, so a span may be this many nanoseconds short.
pub const JITTER: Nanos = 10_000_000;
/// The most points that a pod's series hold together. Each series has an equal share.
const POINTS_PER_POD: usize = 3072;
/// A series has room for this many however small its share is.
const LEAST_POINTS: usize = 16;
/// The latest points are never thinned out, so that windows and check intervals of up to 320 samples are exact.
const EXACT_POINTS: usize = 322;
/// Enough older points are kept that the gap between two of them is at most their age divided by this.
const FINEST_DETAIL: f64 = 256.0;

/// Running totals at the end of a sample. They may wrap: only differences are used.
#[derive(Clone, Copy, Debug, Default)]
pub struct CounterTotals {
    pub at: MonoNanos,
    used: Nanos,
    starved: Nanos,
    periods: u32,
    throttled: u32,
}

impl CounterTotals {
    pub fn until(&self, to: &CounterTotals) -> Usage {
        let delta = CounterDelta {
            used: to.used.wrapping_sub(self.used),
            starved: to.starved.wrapping_sub(self.starved),
            periods: to.periods.wrapping_sub(self.periods).into(),
            throttled: to.throttled.wrapping_sub(self.throttled).into(),
        };
        Usage { length: to.at - self.at, delta }
    }

    pub fn spans(&self, to: &CounterTotals, length: Nanos) -> bool {
        to.at - self.at + JITTER >= length
    }
}

/// Use over a span of time.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub length: Nanos,
    pub delta: CounterDelta,
}

/// The summed counters of some cgroups, oldest first. There is always a point.
#[derive(Debug)]
pub struct CounterSeries {
    points: VecDeque<CounterTotals>,
    /// No point has been thinned out from this time on.
    complete_from: MonoNanos,
    /// Where the longest window over this series begins. None until a window has called `keep_from` since the last
    /// sample.
    needed_from: Option<MonoNanos>,
}

impl CounterSeries {
    fn new(at: MonoNanos) -> CounterSeries {
        CounterSeries {
            points: [CounterTotals { at, ..CounterTotals::default() }].into(),
            complete_from: at,
            needed_from: None,
        }
    }

    pub fn latest(&self) -> CounterTotals {
        self.points[self.points.len() - 1]
    }

    /// The samples from the latest backwards, each with the point at which it began.
    pub fn backwards(&self) -> impl Iterator<Item = (CounterTotals, Usage)> {
        self.points.iter().rev().zip(self.points.iter().rev().skip(1)).map(|(to, from)| (*from, from.until(to)))
    }

    /// The spans between its points from the time `from` on, each with the point at which it began.
    pub fn since(&self, from: MonoNanos) -> impl Iterator<Item = (CounterTotals, Usage)> {
        let later = self.points.range(self.points.partition_point(|point| point.at < from)..);
        later.clone().zip(later.skip(1)).map(|(from, to)| (*from, from.until(to)))
    }

    /// Whether the spans from this point on are single samples.
    pub fn is_complete_from(&self, point: &CounterTotals) -> bool {
        point.at >= self.complete_from
    }

    /// Where the shortest span begins that ends now and is at least `length` long. It is never the latest point.
    pub fn start_of(&self, length: Nanos) -> Option<CounterTotals> {
        let now = self.latest();
        let long_enough = self.points.partition_point(|point| point.at < now.at && point.spans(&now, length));
        Some(self.points[long_enough.checked_sub(1)?])
    }

    /// Keeps the points from this one on until the next sample has been judged.
    pub fn keep_from(&mut self, point: &CounterTotals) {
        self.needed_from = Some(self.needed_from.map_or(point.at, |at| at.min(point.at)));
    }

    fn push(&mut self, Usage { length, delta }: Usage) {
        let last = self.latest();
        // Doubling would leave up to half of the memory unused.
        if self.points.len() == self.points.capacity() {
            self.points.reserve_exact(self.points.len() / 8 + 4);
        }
        self.points.push_back(CounterTotals {
            at: last.at + length,
            used: last.used.wrapping_add(delta.used),
            starved: last.starved.wrapping_add(delta.starved),
            periods: last.periods.wrapping_add(delta.periods as u32),
            throttled: last.throttled.wrapping_add(delta.throttled as u32),
        });
    }

    /// Drops old points, the oldest most, until there is room for more. The first point always stays.
    fn thin_out(&mut self, most: usize) {
        let (wanted, now) = (most - most / 16, self.latest().at);
        let exact = self.points.split_off(self.points.len() - EXACT_POINTS.min(wanted - wanted / 16 - 4));
        let mut old = Vec::from(std::mem::take(&mut self.points));
        old.push(exact[0]);
        let mut detail = FINEST_DETAIL;
        while old.len() + exact.len() > wanted {
            let mut kept = 0;
            for index in 1..old.len() {
                let is_spare =
                    |next: &CounterTotals| (next.at - old[kept].at) as f64 * detail <= (now - next.at) as f64;
                if !old.get(index + 1).is_some_and(is_spare) {
                    kept += 1;
                    old[kept] = old[index];
                }
            }
            old.truncate(kept + 1);
            detail *= 0.75;
        }
        self.complete_from = self.complete_from.max(exact[0].at);
        old.extend(exact.iter().skip(1));
        old.shrink_to_fit();
        self.points = old.into();
    }
}

/// The positions in a sample of the cgroups that a series sums, and whether the pod's own throttling counts.
pub type SummedCgroups<'a> = (&'a [usize], bool);

/// One series for each set of cgroups over which some window is hot.
#[derive(Debug, Default)]
pub struct PodCounterSeries(Vec<(Box<[usize]>, bool, CounterSeries)>);

impl PodCounterSeries {
    /// The series of `source`, which ends with the sample that began at `from`.
    pub fn with_sample(&mut self, source: SummedCgroups, from: MonoNanos, sample: Usage) -> &mut CounterSeries {
        let found = self.0.binary_search_by_key(&source, |(cgroups, pod_throttling, _)| (cgroups, *pod_throttling));
        let index = found.unwrap_or_else(|index| {
            self.0.insert(index, (source.0.into(), source.1, CounterSeries::new(from)));
            index
        });
        let series = &mut self.0[index].2;
        if series.latest().at == from {
            series.push(sample);
        }
        series
    }

    /// Drops what no window asked to keep. Call it once every window has had the sample.
    pub fn trim(&mut self) {
        if self.0.is_empty() {
            return;
        }
        self.0.retain(|(.., series)| series.needed_from.is_some());
        self.0.shrink_to_fit();
        let share = (POINTS_PER_POD / self.0.len().max(1)).max(LEAST_POINTS);
        for (.., series) in &mut self.0 {
            let needed_from = series.needed_from.take();
            while series.points.get(1).is_some_and(|next| Some(next.at) <= needed_from) {
                series.points.pop_front();
            }
            if series.points.len() > share {
                series.thin_out(share);
            } else if series.points.capacity() > 2 * series.points.len() + LEAST_POINTS {
                series.points.shrink_to_fit();
            }
        }
    }

    #[cfg(test)]
    pub fn points(&self) -> usize {
        self.0.iter().map(|(.., series)| series.points.len()).sum()
    }
}
