//! A token bucket. Time is an argument.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct TokenBucket {
    /// The time that one token takes to come back.
    refill: Duration,
    burst: u32,
    full_at: Duration,
}

impl TokenBucket {
    pub const fn new(refill: Duration, burst: u32) -> TokenBucket {
        TokenBucket { refill, burst, full_at: Duration::ZERO }
    }

    /// How long until there is a token.
    pub fn wait(&self, now: Duration) -> Duration {
        self.full_at.saturating_sub(now + self.refill * (self.burst - 1))
    }

    /// It may go into debt.
    pub fn spend(&mut self, tokens: u32, now: Duration) {
        self.full_at = self.full_at.max(now) + self.refill * tokens;
    }

    /// Spends a token if there is one.
    pub fn spend_if_any(&mut self, now: Duration) {
        self.spend(self.wait(now).is_zero().into(), now);
    }

    pub fn is_full(&self, now: Duration) -> bool {
        self.full_at <= now
    }
}
