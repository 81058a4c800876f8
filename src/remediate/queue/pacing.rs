//! Each namespace's share of the queue's tasks, so that none can delay another or keep the API server busy.
//!
//! Cluster-wide policies have a share of their own in each namespace, which its own policies cannot use up.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::token_bucket::TokenBucket;
use crate::remediate::task::Attempt;

/// Tasks in flight at once, on the node and in one share. A share with none in flight may always start one.
pub const MAX_RUNNING: usize = 8;
const MAX_RUNNING_IN_SHARE: usize = 4;

/// Counted in requests. It is half of the agent's own cap.
const REQUESTS: TokenBucket = TokenBucket::new(Duration::from_millis(40), 200);
const REQUESTS_OF_ATTEMPT: u32 = 10;
const REQUESTS_OF_MARKER: u32 = 2;
/// Counted in attempts that end in a hold. One takes at most eight requests, which makes half a request a second.
const RETRIES: TokenBucket = TokenBucket::new(Duration::from_secs(16), 20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Marker,
    /// The first attempt, or one whose hold has run out.
    Attempt,
    /// An attempt that will probably end in the same hold again.
    Retry,
}

#[derive(Debug)]
struct Share {
    running: usize,
    requests: TokenBucket,
    retries: TokenBucket,
}

#[derive(Debug, Default)]
pub struct Shares {
    /// For each namespace, that of its own policies and that of the cluster-wide ones.
    shares: BTreeMap<String, [Share; 2]>,
    /// Without an API server, requests cost nothing.
    pub limits_requests: bool,
}

impl Shares {
    fn of(&mut self, Attempt { candidate, .. }: &Attempt) -> &mut Share {
        let unused = || [(); 2].map(|()| Share { running: 0, requests: REQUESTS, retries: RETRIES });
        let both = self.shares.entry(candidate.pod.namespace.clone()).or_insert_with(unused);
        &mut both[usize::from(candidate.policy.id.is_cluster())]
    }

    /// `running` is the number of tasks in flight on the whole node.
    pub fn allows(&mut self, attempt: &Attempt, work: Work, running: usize, now: Duration) -> bool {
        let (limits_requests, share) = (self.limits_requests, self.of(attempt));
        let has_room = share.running == 0 || share.running < MAX_RUNNING_IN_SHARE && running < MAX_RUNNING;
        // Those in flight may all end in a hold.
        let mut retries = share.retries;
        retries.spend(share.running as u32, now);
        let has_requests = share.requests.wait(now).is_zero() && (work != Work::Retry || retries.wait(now).is_zero());
        has_room && (has_requests || !limits_requests)
    }

    /// `work` is absent for the later steps of a remedy, which cannot wait.
    pub fn start(&mut self, attempt: &Attempt, work: Option<Work>, now: Duration) {
        let share = self.of(attempt);
        share.running += 1;
        let requests =
            work.map_or(0, |work| if work == Work::Marker { REQUESTS_OF_MARKER } else { REQUESTS_OF_ATTEMPT });
        share.requests.spend(requests, now);
    }

    pub fn finish(&mut self, attempt: &Attempt, was_held: bool, now: Duration) {
        let share = self.of(attempt);
        share.running = share.running.saturating_sub(1);
        if was_held {
            share.retries.spend_if_any(now);
        }
        let in_use = |share: &Share| share.running > 0 || !share.requests.is_full(now) || !share.retries.is_full(now);
        self.shares.retain(|_, both| both.iter().any(in_use));
    }
}
