//! The cap on an agent's own requests. It is the kubelet's default.

use std::time::Duration;

use crate::model::allowance::Allowance;

const PER_SECOND: u32 = 50;
const BURST: u32 = 100;

pub struct RateLimit {
    origin: tokio::time::Instant,
    allowance: Allowance,
}

impl RateLimit {
    pub fn new() -> RateLimit {
        let allowance = Allowance::new(Duration::from_secs(1) / PER_SECOND, BURST);
        RateLimit { origin: tokio::time::Instant::now(), allowance }
    }

    /// Counts a request, and gives the time that it must wait.
    pub fn take(&mut self) -> Duration {
        let now = self.origin.elapsed();
        let wait = self.allowance.wait(now);
        self.allowance.spend(1, now);
        wait
    }
}
