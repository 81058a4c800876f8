//! One series, readable between its samples. cAdvisor dates each container's samples itself, so a
//! pod's containers have no moment in common.

use super::client::Point;

#[derive(Debug, Default)]
pub struct Curve(Vec<Point>);

impl Curve {
    /// Two jobs that scrape the same kubelet give the same counter twice.
    pub fn extend(&mut self, points: impl Iterator<Item = Point>) {
        self.0.extend(points.filter(|(_, value)| value.is_finite() && *value >= 0.0));
        self.0.sort_by_key(|(at, _)| *at);
        self.0.dedup_by_key(|(at, _)| *at);
    }

    /// Keeps what a reading at `at` or later needs.
    pub fn forget_before(&mut self, at: i64) {
        self.0.drain(..self.0.partition_point(|point| point.0 <= at).saturating_sub(1));
    }

    pub fn ends(&self) -> Option<i64> {
        self.0.last().map(|(at, _)| *at)
    }

    fn around(&self, at: i64) -> Option<(Point, Point)> {
        let after = self.0.partition_point(|point| point.0 <= at);
        Some((*self.0.get(after.checked_sub(1)?)?, *self.0.get(after)?))
    }

    /// Whether it has samples on both sides of `at`, however far apart.
    pub fn spans(&self, at: i64) -> bool {
        self.around(at).is_some()
    }

    /// Unknown across a reset, or a gap of over `gap` milliseconds.
    pub fn counter(&self, at: i64, gap: i64) -> Option<f64> {
        let ((from, low), (to, high)) = self.around(at)?;
        (to - from <= gap && low <= high).then(|| low + (high - low) * (at - from) as f64 / (to - from) as f64)
    }

    /// The latest value, or the first if it begins later.
    pub fn gauge(&self, at: i64) -> Option<f64> {
        Some(self.0.get(self.0.partition_point(|point| point.0 <= at).saturating_sub(1))?.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_is_unknown_outside_its_samples_and_across_gaps_and_resets() {
        let mut curve = Curve::default();
        curve.extend([(10, 1.0), (20, 3.0), (20, 3.0), (25, f64::NAN), (90, 9.0), (100, 0.0), (110, 4.0)].into_iter());
        let read = [5, 15, 50, 95, 105, 115].map(|at| curve.counter(at, 30));
        assert_eq!(read, [None, Some(2.0), None, None, Some(2.0), None]);
    }
}
