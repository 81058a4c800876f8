//! Spaces out the reads of a calm pod. Most of the agent's CPU time is the kernel serving reads.
//!
//! Such a read covers several samples. It never counts as hot, so a window can begin later than it would have, but
//! never earlier. If the pod used enough CPU since the last read to make one sample hot, the pod is read in every
//! sample again. So a loop's window begins at most one read late. A burst that starts and ends between two reads starts
//! no window.

use crate::model::policy::Timing;
use crate::model::units::{Nanos, SECOND};

/// A span is at most 2% of the shortest `forSeconds`.
const SPANS_IN_A_WINDOW: u64 = 50;
/// A span of more samples would save little.
const MOST_SAMPLES: u64 = 5;
/// The longest time between two reads. It is short because a scrape's rates can cover all of that time, and a wait for
/// a CPU is noticed only at the next read.
const LONGEST_SPAN: Nanos = 5 * SECOND;
/// A read that covers several samples may hide a hot sample if its total use comes to this share of a hot sample's use.
const MAY_HIDE_A_HOT_SAMPLE: f64 = 0.9;
/// The next span is made so long that, at the same rate, its use would come to this share of a hot sample.
const PLANNED_SHARE: f64 = 0.6;
/// Before its reads are spaced out, a pod must have been calm for this many samples and for a whole check interval,
/// because use that comes in pulses can be hot too.
const CALM_SAMPLES: u64 = 10;

#[derive(Debug, Default)]
pub struct Spacing {
    /// The samples since it was last read.
    unread: u16,
    /// How many more may pass without a read.
    until_read: u16,
    calm_for: Nanos,
}

impl Spacing {
    /// Leaves the pod unread in this sample if that is allowed, and says whether it was.
    pub fn leave_unread(&mut self) -> bool {
        let Some(until_read) = self.until_read.checked_sub(1) else { return false };
        (self.until_read, self.unread) = (until_read, self.unread + 1);
        true
    }

    /// Whether the latest sample did not read it.
    pub fn is_unread(&self) -> bool {
        self.unread > 0
    }

    /// How many samples a read would span now.
    pub fn span(&self) -> u16 {
        self.unread + 1
    }

    pub(super) fn read_next(&mut self) {
        self.until_read = 0;
    }

    /// The spacing after a read. `share_of_a_hot_sample` gives that read's use, or none if the pod must be read in every
    /// sample.
    pub(super) fn next(
        &self,
        interval: Nanos,
        timings: impl Iterator<Item = Timing>,
        share_of_a_hot_sample: impl FnOnce() -> Option<f64>,
    ) -> Spacing {
        let (mut longest_span, mut calm_needed) = (LONGEST_SPAN, CALM_SAMPLES * interval);
        for Timing { window, stretch } in timings {
            (longest_span, calm_needed) = (longest_span.min(window / SPANS_IN_A_WINDOW), calm_needed.max(stretch));
        }
        let most_samples = MOST_SAMPLES.min(longest_span / interval);
        let share = (most_samples > 1).then(share_of_a_hot_sample).flatten();
        let Some(share) = share.filter(|share| *share < MAY_HIDE_A_HOT_SAMPLE) else { return Spacing::default() };
        let calm_for = self.calm_for.saturating_add(u64::from(self.span()) * interval);
        let span = (PLANNED_SHARE * f64::from(self.span()) / share).min(most_samples as f64) as u16;
        Spacing { unread: 0, until_read: if calm_for >= calm_needed { span.saturating_sub(1) } else { 0 }, calm_for }
    }
}
