//! Which samples a calm pod is left out of. Most of the agent's CPU time is the kernel serving reads.
//!
//! The read after a gap spans several samples. It never counts as hot, so a window can begin later than it would have,
//! and never earlier. If the pod used enough in the gap to make one sample hot, it is read in every sample again. So a
//! window begins at most one gap late.

use crate::model::policy::Timing;
use crate::model::units::{Nanos, SECOND};

/// A gap is at most 2% of the shortest `forSeconds`.
const GAPS_IN_A_WINDOW: u64 = 50;
/// A gap of more samples would save little.
const MOST_SAMPLES: u64 = 5;
/// A scrape's rates cover a gap, and a wait for a CPU is noticed only after one.
const LONGEST_GAP: Nanos = 5 * SECOND;
/// If a gap's use is this share of what makes one sample hot, a sample in it may have been hot.
const MAY_BE_HOT: f64 = 0.9;
/// The next gap is made so long that the same use would come to this share.
const AIMED_AT: f64 = 0.6;
/// A pod must have been calm for this many samples, and for a stretch, as use that comes in pulses can be hot too.
const CALM_SAMPLES: u64 = 10;

#[derive(Debug, Default)]
pub struct Spacing {
    /// Samples that it has been left out of since it was read, and that it may yet be.
    skipped: u16,
    left: u16,
    calm_for: Nanos,
}

impl Spacing {
    /// Leaves the pod out of this sample, if it may be.
    pub fn leave_unread(&mut self) -> bool {
        let Some(left) = self.left.checked_sub(1) else { return false };
        (self.left, self.skipped) = (left, self.skipped + 1);
        true
    }

    /// Whether it was left out of the latest sample.
    pub fn is_unread(&self) -> bool {
        self.skipped > 0
    }

    /// How many samples a read would span now.
    pub fn span(&self) -> u16 {
        self.skipped + 1
    }

    pub(super) fn read_next(&mut self) {
        self.left = 0;
    }

    /// Call this after each read. `share_of_a_hot_sample` is its use, where 1 makes one sample hot, or none if the pod must be
    /// followed closely.
    pub(super) fn plan(
        &mut self,
        share_of_a_hot_sample: Option<f64>,
        interval: Nanos,
        timings: impl Iterator<Item = Timing>,
    ) {
        let span = self.span();
        let Some(share_of_a_hot_sample) = share_of_a_hot_sample.filter(|used| *used < MAY_BE_HOT) else {
            return *self = Spacing::default();
        };
        let (mut longest_gap, mut calm_needed) = (LONGEST_GAP, CALM_SAMPLES * interval);
        for Timing { window, stretch } in timings {
            (longest_gap, calm_needed) = (longest_gap.min(window / GAPS_IN_A_WINDOW), calm_needed.max(stretch));
        }
        let calm_for = self.calm_for.saturating_add(u64::from(span) * interval);
        let most = if calm_for >= calm_needed { MOST_SAMPLES.min(longest_gap / interval) } else { 1 };
        let next_span = (AIMED_AT * f64::from(span) / share_of_a_hot_sample).min(most as f64) as u16;
        *self = Spacing { skipped: 0, left: next_span.saturating_sub(1), calm_for };
    }
}
