//! Which pods are replayed at which times. All times are Unix milliseconds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::summary::HOUR;
use crate::replay::prometheus::store::{CONTEXT_MILLIS, PodName};

/// Pages end at half past. Replaying 3:00 to 4:00 takes margins and context too, from 2:30 to 4:30, which is two pages.
pub const PAGE_OFFSET: i64 = HOUR / 2;
/// A page is longer than an hour only while it has at most this many pods times hours.
const FEW_POD_HOURS: i64 = 300;

/// In order, and apart from each other.
#[derive(Clone, Default)]
pub struct Times(Vec<Range<i64>>);

impl Times {
    pub fn add(&mut self, new: Range<i64>) {
        let first = self.0.partition_point(|known| known.end < new.start);
        let touched = first..self.0.partition_point(|known| known.start <= new.end);
        let joined = self.0[touched.clone()].iter().fold(new, |a, b| a.start.min(b.start)..a.end.max(b.end));
        self.0.splice(touched, [joined]);
    }

    pub fn ranges(&self) -> &[Range<i64>] {
        &self.0
    }

    pub fn contains(&self, at: i64) -> bool {
        self.overlaps(at..at + 1)
    }

    fn overlaps(&self, other: Range<i64>) -> bool {
        self.0.get(self.0.partition_point(|known| known.end <= other.start)).is_some_and(|next| next.start < other.end)
    }
}

pub struct Plan {
    pub pods: BTreeMap<PodName, Times>,
    /// The part of `pods` that decides the reaps and holds.
    pub deciding: BTreeMap<PodName, Times>,
    /// The labels that hold pods' names on this server.
    pub pod_labels: BTreeSet<&'static str>,
    /// Whether kube-state-metrics gives any pod's limits.
    pub has_limits: bool,
}

impl Plan {
    /// Whether any of the pod's samples between these times are needed.
    pub fn needs(&self, pod: &PodName, from: i64, to: i64) -> bool {
        self.pods.get(pod).is_some_and(|times| times.overlaps(from - CONTEXT_MILLIS..to + CONTEXT_MILLIS))
    }

    pub fn needed(&self, from: i64, to: i64) -> impl Iterator<Item = &PodName> {
        let page = from - CONTEXT_MILLIS..to + CONTEXT_MILLIS;
        self.pods.iter().filter(move |(_, times)| times.overlaps(page.clone())).map(|(name, _)| name)
    }

    /// Where the page that starts at `from` should end, at the `latest`.
    pub fn page_end(&self, from: i64, latest: i64) -> i64 {
        let mut end = ((from - PAGE_OFFSET).div_euclid(HOUR) + 1) * HOUR + PAGE_OFFSET;
        let is_small = |to: i64| self.needed(from, to).count() as i64 * (to - from) <= FEW_POD_HOURS * HOUR;
        while end + HOUR <= latest && is_small(end + HOUR) {
            end += HOUR;
        }
        end.min(latest)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn times_hold_what_was_added_and_nothing_else(added in prop::collection::vec((0..50i64, 1..10i64), 0..10)) {
            let (added, mut times) = (Vec::from_iter(added.iter().map(|(at, length)| *at..at + length)), Times::default());
            added.iter().for_each(|range| times.add(range.clone()));
            for at in -1..61 {
                prop_assert_eq!(times.contains(at), added.iter().any(|range| range.contains(&at)));
            }
            prop_assert!(times.ranges().is_sorted_by(|a, b| a.end < b.start));
        }
    }
}
