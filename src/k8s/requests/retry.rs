//! How long to wait before a failed request is sent again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::remediate::ApiError;

/// The jitter adds up to as much again, so that nodes do not all come back at once. Waits thus grow from at most
/// half a second to at most `LONGEST_WAIT`.
const AFTER_FAILURE: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(LONGEST_WAIT.as_secs() / 2))
    .with_jitter()
    .without_max_times();
pub const LONGEST_WAIT: Duration = Duration::from_secs(16);

/// For a compare-and-swap that another agent won.
pub const AFTER_CONFLICT: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_max_delay(Duration::from_millis(250))
    .with_jitter()
    .with_max_times(9);

/// For a loop that goes on with other work after a failure.
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Backoff {
        Backoff(AFTER_FAILURE.build())
    }
}

impl Backoff {
    pub fn reset(&mut self) {
        *self = Backoff::default();
    }

    /// The wait is longer if the server asked for a longer wait, up to a minute.
    pub fn next_wait(&mut self, failure: &ApiError) -> Duration {
        self.0.next().unwrap_or(LONGEST_WAIT).max(failure.asked_wait().unwrap_or_default())
    }

    pub async fn wait(&mut self, failure: &ApiError) {
        tokio::time::sleep(self.next_wait(failure)).await;
    }
}
