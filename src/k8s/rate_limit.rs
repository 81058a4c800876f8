//! The cap on an agent's own requests. It is the kubelet's default.

use std::time::Duration;

use crate::model::token_bucket::TokenBucket;

const PER_SECOND: u32 = 50;
const BURST: u32 = 100;

pub struct RateLimit {
    origin: tokio::time::Instant,
    token_bucket: TokenBucket,
}

impl RateLimit {
    pub fn new() -> RateLimit {
        let token_bucket = TokenBucket::new(Duration::from_secs(1) / PER_SECOND, BURST);
        RateLimit { origin: tokio::time::Instant::now(), token_bucket }
    }

    /// Counts a request, and gives the time that it must wait.
    pub fn take(&mut self) -> Duration {
        let now = self.origin.elapsed();
        let wait = self.token_bucket.wait(now);
        self.token_bucket.spend(1, now);
        wait
    }
}
