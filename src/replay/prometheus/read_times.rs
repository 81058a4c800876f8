//! When a sample was really read.
//!
//! cAdvisor reads a cgroup every 10 to 20 s, and each scrape gets the latest reading. With
//! `honor_timestamps: false` that reading carries the time of the scrape, so a container that is steady
//! at its limit seems to swing between 50% and 150% of it. All times here are in seconds.

use std::ops::Range;

/// The oldest that a reading is at a scrape, unless the series shows older ones.
pub const USUAL_AGE: f64 = 20.0;
/// If the periods seem to show readings older than this, their length is not what it was taken for.
const OLDEST_AGE: f64 = 120.0;
/// Periods that run further ahead of the timestamps than this prove those wrong.
const TOLERANCE: f64 = 1.5;
/// Periods stop while a cgroup is idle, so they are trusted as a clock only over spans this long. In such a span,
/// being idle for a tenth of the time loses more periods than the age of a reading can explain.
const SHORTEST_ACTIVE_SPAN: f64 = 240.0;
/// How many samples at each end of a series decide where its estimate begins and ends.
const SAMPLES_AT_AN_END: usize = 20;

/// The times at which the samples were read, or nothing if their timestamps are those times. `active` is
/// the CFS periods multiplied by their length, which keeps true time while the cgroup is not idle.
pub fn estimate(stamps: &[f64], used: &[f64], active: Option<&[f64]>) -> Option<Vec<f64>> {
    let idle: Vec<f64> = stamps.iter().zip(active.unwrap_or_default()).map(|(stamp, active)| stamp - active).collect();
    let oldest = Some(largest_fall(&idle)).filter(|age| active.is_some() && *age <= OLDEST_AGE);
    let is_proven = oldest.is_some_and(|age| age > TOLERANCE);
    if stamps.len() < 3 || !(is_proven || is_on_schedule(stamps) && is_uneven(stamps, used)) {
        return None;
    }
    let max_age = USUAL_AGE.max(oldest.unwrap_or(0.0) + TOLERANCE);
    let mut bounds: Vec<(f64, f64)> = stamps.iter().map(|stamp| (stamp - max_age, *stamp)).collect();
    if let Some(active) = active.filter(|_| oldest.is_some()) {
        for span in active_spans(stamps, &idle, max_age) {
            let offset = idle[span.clone()].iter().copied().fold(f64::INFINITY, f64::min);
            span.for_each(|index| bounds[index] = (active[index] + offset, active[index] + offset));
        }
    }
    // A tiny rise with each sample keeps the progress of an idle cgroup from standing still.
    let counter = active.unwrap_or(used);
    let progress = counter.iter().enumerate().map(|(index, value)| value - counter[0] + index as f64 * 1e-7);
    let progress: Vec<f64> = progress.collect();
    let (count, near) = (stamps.len(), SAMPLES_AT_AN_END.min(stamps.len()));
    for (end, samples) in [(0, 0..near), (count - 1, count - near..count)] {
        let time = line_at(&progress[samples.clone()], &stamps[samples], progress[end]) - max_age / 2.0;
        let time = time.max(bounds[end].0).min(bounds[end].1);
        bounds[end] = (time, time);
    }
    Some(steadiest(&progress, &bounds))
}

fn largest_fall(values: &[f64]) -> f64 {
    let fall = |(peak, fall): (f64, f64), value: &f64| (peak.max(*value), fall.max(peak - value));
    values.iter().fold((f64::NEG_INFINITY, 0.0), fall).1
}

/// Scrapes keep to their interval, and cAdvisor's own readings do not.
fn is_on_schedule(stamps: &[f64]) -> bool {
    let even = stamps.windows(3).filter(|three| ((three[2] - three[1]) - (three[1] - three[0])).abs() < 0.1);
    even.count() * 2 > stamps.len() - 2
}

/// Whether the rate often changes from one sample to the next, as readings of varying age make it.
fn is_uneven(stamps: &[f64], used: &[f64]) -> bool {
    let rate = |index: usize| (used[index] - used[index - 1]) / (stamps[index] - stamps[index - 1]);
    let changes = (2..stamps.len()).filter(|index| (rate(*index) - rate(index - 1)).abs() > rate(*index) * 0.02);
    changes.count() * 3 > stamps.len()
}

/// The long spans in which the periods keep up with the timestamps, give or take the age of a reading.
fn active_spans(stamps: &[f64], idle: &[f64], max_age: f64) -> Vec<Range<usize>> {
    let count_within_age = |values: &mut dyn Iterator<Item = &f64>| {
        let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
        let fits = |value: &&f64| {
            (low, high) = (low.min(**value), high.max(**value));
            high - low <= max_age
        };
        values.take_while(fits).count()
    };
    let (mut longest, mut next) = (Vec::new(), 0);
    while next < idle.len() {
        let start = next + 1 - count_within_age(&mut idle[..=next].iter().rev());
        next = start + count_within_age(&mut idle[start..].iter());
        longest.push(start..next);
    }
    // Where spans overlap, the longer one keeps the samples.
    longest.sort_by_key(|span| std::cmp::Reverse(span.len()));
    let (mut taken, mut spans) = (vec![false; idle.len()], Vec::new());
    for span in longest {
        let mut free = span.filter(|index| !taken[*index]);
        if let Some((first, last)) = free.next().zip(free.next_back())
            && stamps[last] - stamps[first] >= SHORTEST_ACTIVE_SPAN
        {
            taken[first..=last].fill(true);
            spans.push(first..last + 1);
        }
    }
    spans
}

/// The value at `at` of the least-squares line through the points.
fn line_at(xs: &[f64], ys: &[f64], at: f64) -> f64 {
    let [mean_x, mean_y] = [xs, ys].map(|values| values.iter().sum::<f64>() / values.len() as f64);
    let covariance: f64 = xs.iter().zip(ys).map(|(x, y)| (x - mean_x) * (y - mean_y)).sum();
    mean_y + (at - mean_x) * covariance / xs.iter().map(|x| (x - mean_x).powi(2)).sum::<f64>()
}

/// The times within `bounds` that make `progress` as steady as it can be: the shortest path through the
/// bounds, known as the taut string. The first and the last bounds are single times.
fn steadiest(progress: &[f64], bounds: &[(f64, f64)]) -> Vec<f64> {
    let mut times = vec![bounds[0].0];
    while times.len() < bounds.len() {
        let from = times.len() - 1;
        let start = times[from];
        // The least and the greatest slope that pass all bounds so far, each with the sample that sets it.
        let (mut least, mut greatest) = ((f64::NEG_INFINITY, from + 1), (f64::INFINITY, from + 1));
        let mut bend = None;
        for (index, (earliest, latest)) in bounds.iter().enumerate().skip(from + 1) {
            let [low, high] = [earliest, latest].map(|time| (time - start) / (progress[index] - progress[from]));
            if low > greatest.0 || high < least.0 {
                bend = Some(if low > greatest.0 { greatest } else { least });
                break;
            }
            least = if low >= least.0 { (low, index) } else { least };
            greatest = if high <= greatest.0 { (high, index) } else { greatest };
        }
        let (slope, to) = bend.unwrap_or(least);
        times.extend((from + 1..=to).map(|index| start + slope * (progress[index] - progress[from])));
    }
    times
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rates between an hour's scrapes, after correction. `active` gives the seconds of work up to a time.
    fn rates(seed: u64, has_periods: bool, active: impl Fn(f64) -> f64) -> Vec<f64> {
        let (mut random, mut read, mut next) = (fastrand::Rng::with_seed(seed), 0.0, 0.0);
        let stamps: Vec<f64> = (1..=120).map(|scrape| f64::from(scrape) * 30.0).collect();
        let latest_reading = |stamp: &f64| {
            while next <= *stamp {
                (read, next) = (next, next + 10.0 + 10.0 * random.f64());
            }
            active(read)
        };
        let used: Vec<f64> = stamps.iter().map(latest_reading).collect();
        let times = estimate(&stamps, &used, has_periods.then_some(&used)).unwrap();
        (1..used.len()).map(|index| (used[index] - used[index - 1]) / (times[index] - times[index - 1])).collect()
    }

    fn longest_at_limit(rates: &[f64]) -> usize {
        rates.split(|rate| *rate < 0.97).map(<[f64]>::len).max().unwrap()
    }

    #[test]
    fn steady_use_reads_steady_with_or_without_periods() {
        for seed in 0..200 {
            assert!(rates(seed, true, |at| at).iter().all(|rate| (rate - 1.0).abs() < 1e-6), "{seed}");
            assert!(longest_at_limit(&rates(seed, false, |at| at)) > 90, "{seed}");
        }
    }

    #[test]
    fn ten_minutes_at_the_limit_between_idle_times_keep_their_length() {
        for seed in 0..200 {
            let samples = longest_at_limit(&rates(seed, true, |at| (at - 1000.0).clamp(0.0, 600.0)));
            assert!((18..=21).contains(&samples), "{seed}: {samples}");
        }
    }

    #[test]
    fn frequent_short_pauses_are_not_taken_for_old_readings() {
        for (seed, has_periods) in (0..200).flat_map(|seed| [(seed, true), (seed, false)]) {
            let four_in_five = |at: f64| (at / 5.0).floor() * 4.0 + (at % 5.0).min(4.0);
            assert!(longest_at_limit(&rates(seed, has_periods, four_in_five)) < 2, "{seed}");
        }
    }

    #[test]
    fn cadvisors_own_timestamps_are_kept() {
        let (stamps, used) = ([0.0, 24.0, 61.0, 88.0, 121.0], [0.0, 24.0, 51.0, 78.0, 111.0]);
        assert_eq!((estimate(&stamps, &used, Some(&used)), estimate(&stamps, &used, None)), (None, None));
    }
}
