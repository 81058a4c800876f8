//! Turns a container's counter series into tracks. A track is the readings of one cgroup from one
//! source, with no gap and no reset. Tracks overlap where two jobs scrape a kubelet, and for some
//! minutes after a restart, while cAdvisor still reports the dead container.

use std::collections::BTreeMap;

use super::curve::Curve;
use super::metric::Metric;
use super::read_times;
use super::store::{SeriesSet, cgroup_uid, median, run_id};
use crate::model::pod::Labels;

/// Samples this many times further apart than usual have a gap between them. cAdvisor's spacing varies twofold.
pub const GAP_SAMPLES: i64 = 4;
/// Use has jumped if it is this many times higher on one side of an interval than on the other.
const JUMP: f64 = 1.25;
pub const DEFAULT_PERIOD_MICROS: f64 = 100_000.0;

#[derive(Clone, Copy)]
pub struct ScrapedCounters {
    /// Unix milliseconds.
    pub at: i64,
    /// Seconds of CPU.
    pub used: f64,
    pub periods: Option<f64>,
    /// In periods.
    pub throttled: Option<f64>,
}

impl ScrapedCounters {
    /// The counters at `at`, if they grew steadily from this reading to `next`.
    fn towards(&self, next: &ScrapedCounters, at: i64) -> ScrapedCounters {
        let between = |(low, high): (f64, f64)| low + (high - low) * (at - self.at) as f64 / (next.at - self.at) as f64;
        ScrapedCounters {
            at,
            used: between((self.used, next.used)),
            periods: self.periods.zip(next.periods).map(between),
            throttled: self.throttled.zip(next.throttled).map(between),
        }
    }
}

/// A [`ScrapedCounters`] in two thirds of the memory, as a large cluster has millions at once. An unknown counter is NaN.
#[derive(Clone, Copy)]
struct PackedReading {
    at: i64,
    used: f64,
    periods: f64,
    throttled: f64,
}

impl PackedReading {
    fn new(&ScrapedCounters { at, used, periods, throttled }: &ScrapedCounters) -> PackedReading {
        PackedReading { at, used, periods: periods.unwrap_or(f64::NAN), throttled: throttled.unwrap_or(f64::NAN) }
    }

    fn unpack(self) -> ScrapedCounters {
        let known = |counter: f64| (!counter.is_nan()).then_some(counter);
        ScrapedCounters { at: self.at, used: self.used, periods: known(self.periods), throttled: known(self.throttled) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Timestamps {
    Original,
    CorrectedByPeriods,
    Smoothed,
}

pub struct Track<'a> {
    pub labels: &'a Labels,
    pub pod_uid: Option<String>,
    pub timestamps: Timestamps,
    /// The usual milliseconds between its samples.
    pub spacing: i64,
    pub period_micros: f64,
    pub start: i64,
    pub end: i64,
    /// The last reading in which the use had grown.
    pub last_growth: Option<i64>,
    readings: Vec<PackedReading>,
}

impl<'a> Track<'a> {
    /// The tracks of the counter `metric`. `usual_spacing` is the milliseconds between the samples of most containers.
    pub fn all(set: &'a SeriesSet, metric: Metric, usual_spacing: i64) -> Vec<Track<'a>> {
        let mut tracks = Vec::new();
        for UsageSeries { labels, period_micros, readings } in sources(set, metric) {
            let spacing = median(readings.windows(2).map(|pair| pair[1].at - pair[0].at));
            // The spacing of very few samples may be a gap.
            let spacing = spacing.filter(|_| readings.len() > 3).unwrap_or(usual_spacing);
            let gap = GAP_SAMPLES * spacing.max(usual_spacing);
            for unbroken in readings.chunk_by(|a, b| b.at - a.at <= gap && b.used >= a.used) {
                let (readings, timestamps) = correct_times(unbroken, period_micros);
                let readings = with_edges(&readings);
                let last_growth = readings.windows(2).rfind(|pair| pair[1].used > pair[0].used).map(|pair| pair[1].at);
                let (start, end) = (readings[0].at, readings[readings.len() - 1].at);
                let pod_uid = cgroup_uid(labels);
                tracks.push(Track {
                    labels,
                    pod_uid,
                    timestamps,
                    spacing,
                    period_micros,
                    start,
                    end,
                    last_growth,
                    readings: readings.iter().map(PackedReading::new).collect(),
                });
            }
        }
        tracks
    }

    pub fn covers(&self, at: i64) -> bool {
        (self.start..=self.end).contains(&at)
    }

    /// The counters at `at`, or at the track's nearest end.
    pub fn reading(&self, at: i64) -> ScrapedCounters {
        let after = self.readings.partition_point(|reading| reading.at <= at);
        let from = self.readings[after.saturating_sub(1)].unpack();
        self.readings.get(after).filter(|_| at > from.at).map_or(from, |to| from.towards(&to.unpack(), at))
    }

    /// The best of `tracks` for the time from `from` to `at`.
    pub fn best<'t>(tracks: impl Iterator<Item = &'t Track<'a>>, from: i64, at: i64) -> Option<&'t Track<'a>> {
        tracks.filter(|track| track.covers(at)).max_by_key(|track| {
            let is_alive = track.last_growth > Some(from);
            let detail = (track.readings[0].unpack().throttled.is_some(), track.pod_uid.is_some());
            (is_alive, track.covers(from), detail, track.last_growth, track.start)
        })
    }
}

/// Whether two series of cAdvisor with these labels can be of one cgroup.
pub fn may_be_same_cgroup(a: &Labels, b: &Labels) -> bool {
    ["id", "name"].iter().all(|name| a.get(*name).zip(b.get(*name)).is_none_or(|(a, b)| a == b))
}

/// A series of use, with the other counters that were scraped with it.
struct UsageSeries<'a> {
    labels: &'a Labels,
    period_micros: f64,
    readings: Vec<ScrapedCounters>,
}

fn sources(set: &SeriesSet, metric: Metric) -> Vec<UsageSeries<'_>> {
    let mut all: Vec<UsageSeries> =
        totals(set, metric).into_iter().map(|(labels, used)| source(set, labels, &used)).collect();
    all.retain(|source| !source.readings.is_empty());
    all.sort_by_key(|source| source.readings[0].at);
    // A change of scrape labels ends one series and begins another for the same cgroup.
    let mut joined: Vec<UsageSeries> = Vec::new();
    for source in all {
        let continues = |earlier: &&mut UsageSeries| {
            run_id(earlier.labels) == run_id(source.labels)
                && earlier.readings.last().is_some_and(|last| last.at < source.readings[0].at)
        };
        match joined.iter_mut().find(continues) {
            Some(earlier) => earlier.readings.extend(source.readings),
            None => joined.push(source),
        }
    }
    joined
}

/// Adds up the series of single CPUs where cAdvisor has no `cpu="total"`.
fn totals(set: &SeriesSet, metric: Metric) -> Vec<(&Labels, BTreeMap<i64, f64>)> {
    let mut sums = BTreeMap::new();
    for (labels, curve) in set.all(metric) {
        let is_part = |name: &str, value: &str| name == "cpu" && value != "total";
        let key = Vec::from_iter(labels.iter().filter(|(name, value)| !is_part(name, value)));
        let (_, sum) = sums.entry(key).or_insert((labels, BTreeMap::new()));
        curve.points().iter().for_each(|(at, used)| *sum.entry(*at).or_default() += used);
    }
    sums.into_values().collect()
}

fn source<'a>(set: &'a SeriesSet, labels: &'a Labels, used: &BTreeMap<i64, f64>) -> UsageSeries<'a> {
    let companion = |metric: Metric| -> Option<&Curve> {
        let shared = |other: &Labels| other.iter().filter(|(name, value)| labels.get(*name) == Some(value)).count();
        // The kubelet's /metrics/resource has the use alone, without `id`, and on another schedule.
        let fits =
            |other: &Labels| may_be_same_cgroup(labels, other) && (run_id(labels).is_some() || run_id(other).is_none());
        Some(set.all(metric).filter(|(other, _)| fits(other)).max_by_key(|(other, _)| shared(other))?.1)
    };
    let [periods, throttled, throttled_seconds, period] =
        [Metric::Periods, Metric::ThrottledPeriods, Metric::ThrottledSeconds, Metric::Period].map(companion);
    let period_micros = period.and_then(|curve| curve.gauge(i64::MAX)).unwrap_or(DEFAULT_PERIOD_MICROS);
    let mut readings: Vec<ScrapedCounters> = Vec::new();
    for (&at, &used) in used {
        // A store that merges two replicas can give a slightly older reading after a newer one.
        if matches!(readings[..], [.., older, last] if used < last.used && used >= older.used) {
            continue;
        }
        let counter = |curve: Option<&Curve>| curve?.counter(at);
        let throttled = counter(throttled).or(counter(throttled_seconds).map(|seconds| seconds * 1e6 / period_micros));
        readings.push(ScrapedCounters { at, used, periods: counter(periods), throttled });
    }
    UsageSeries { labels, period_micros, readings }
}

fn correct_times(readings: &[ScrapedCounters], period_micros: f64) -> (Vec<ScrapedCounters>, Timestamps) {
    let origin = readings[0].at;
    let stamps: Vec<f64> = readings.iter().map(|reading| (reading.at - origin) as f64 / 1000.0).collect();
    let used: Vec<f64> = readings.iter().map(|reading| reading.used).collect();
    let active: Option<Vec<f64>> =
        readings.iter().map(|reading| Some(reading.periods? * period_micros / 1e6)).collect();
    let active = active.filter(|active| active.is_sorted() && active.first() < active.last());
    let Some(times) = read_times::estimate(&stamps, &used, active.as_deref()) else {
        return (readings.to_vec(), Timestamps::Original);
    };
    let mut corrected: Vec<ScrapedCounters> = Vec::new();
    for (reading, time) in readings.iter().zip(times) {
        let at = origin + (time * 1000.0).round() as i64;
        // Two scrapes can get the same reading.
        if corrected.last().is_none_or(|last| last.at < at) {
            corrected.push(ScrapedCounters { at, ..*reading });
        }
    }
    (corrected, if active.is_some() { Timestamps::CorrectedByPeriods } else { Timestamps::Smoothed })
}

/// Adds a reading wherever use jumps between two samples. An interval at 60% between one at 20% and one at
/// 100% becomes half of each. Left at 60%, it would lengthen a spike over a threshold of 50%, and shorten one
/// over a threshold of 90%.
fn with_edges(readings: &[ScrapedCounters]) -> Vec<ScrapedCounters> {
    let rate = |from: &ScrapedCounters, to: &ScrapedCounters| (to.used - from.used) / (to.at - from.at) as f64;
    let edges = readings.array_windows().filter_map(|[earlier, from, to, later]| {
        let (before, during, after) = (rate(earlier, from), rate(from, to), rate(to, later));
        let share_before = (after - during) / (after - before);
        let is_jump = before.max(after) > before.min(after) * JUMP && (0.0..1.0).contains(&share_before);
        let length =
            is_jump.then_some(((to.at - from.at) as f64 * share_before) as i64).filter(|length| *length > 0)?;
        Some(ScrapedCounters {
            used: (from.used + before * length as f64).min(to.used),
            ..from.towards(to, from.at + length)
        })
    });
    let mut all = Vec::from_iter(readings.iter().copied().chain(edges));
    all.sort_by_key(|reading| reading.at);
    all
}
