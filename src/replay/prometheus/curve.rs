//! The samples of one series, in order of time.

use super::client::TimedValue;

#[derive(Debug, Default)]
pub struct Curve(Vec<TimedValue>);

impl Curve {
    /// Two pages can both hold the sample at their border.
    pub fn extend(&mut self, points: impl Iterator<Item = TimedValue>) {
        self.0.extend(points.filter(|(_, value)| value.is_finite() && *value >= 0.0));
        self.0.sort_by_key(|(at, _)| *at);
        self.0.dedup_by_key(|(at, _)| *at);
        self.0.shrink_to_fit();
    }

    /// For a gauge, which reads the same without the samples that repeat a value. The last sample stays too.
    pub fn keep_only_changes(&mut self) {
        let last = self.0.pop();
        self.0.dedup_by_key(|(_, value)| *value);
        self.0.extend(last);
        self.0.shrink_to_fit();
    }

    pub fn points(&self) -> &[TimedValue] {
        &self.0
    }

    /// Keeps what a reading at `at` or later needs.
    pub fn forget_before(&mut self, at: i64) {
        self.0.drain(..self.0.partition_point(|point| point.0 <= at).saturating_sub(1));
    }

    pub fn start(&self) -> Option<i64> {
        self.0.first().map(|(at, _)| *at)
    }

    pub fn end(&self) -> Option<i64> {
        self.0.last().map(|(at, _)| *at)
    }

    /// How many milliseconds `at` lies before the first sample or after the last.
    pub fn distance(&self, at: i64) -> i64 {
        self.0.first().zip(self.0.last()).map_or(i64::MAX, |(first, last)| (first.0 - at).max(at - last.0).max(0))
    }

    /// A counter's value. It is unknown outside the samples, and across a reset.
    pub fn counter(&self, at: i64) -> Option<f64> {
        let after = self.0.partition_point(|point| point.0 <= at);
        let (from, low) = *self.0.get(after.checked_sub(1)?)?;
        if from == at {
            return Some(low);
        }
        let (to, high) = *self.0.get(after)?;
        (low <= high).then(|| low + (high - low) * (at - from) as f64 / (to - from) as f64)
    }

    /// A gauge's latest value, or its first if the series begins later.
    pub fn gauge(&self, at: i64) -> Option<f64> {
        Some(self.0.get(self.0.partition_point(|point| point.0 <= at).saturating_sub(1))?.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_is_unknown_outside_its_samples_and_across_resets() {
        let mut curve = Curve::default();
        curve.extend([(10, 1.0), (20, 3.0), (20, 3.0), (25, f64::NAN), (90, 9.0), (100, 0.0), (110, 4.0)].into_iter());
        let read = [5, 15, 90, 95, 105, 110, 115].map(|at| curve.counter(at));
        assert_eq!(read, [None, Some(2.0), Some(9.0), None, Some(2.0), Some(4.0), None]);
    }
}
