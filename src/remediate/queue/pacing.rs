//! How fast an agent asks the API server: when a held pod is tried again, each namespace's share of the tasks, and
//! the cap on all requests. `docs/reference/guards.md` states these limits.
//!
//! Cluster-wide policies have a share of their own in each namespace, which its own policies cannot use up.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::units::Seconds;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Workload;
use crate::remediate::attempt::Attempt;
use crate::text::digest;

/// The cap on all of an agent's requests, 50 a second. It is the kubelet's default.
pub const ALL_REQUESTS: TokenBucket = TokenBucket::new(Duration::from_millis(20), 100);
/// A share's requests, at half of that rate.
const REQUESTS: TokenBucket = TokenBucket::new(Duration::from_millis(40), 200);
const REQUESTS_OF_ATTEMPT: u32 = 10;
const REQUESTS_OF_MARKER: u32 = 2;
/// A share's attempts that end in a hold. One takes about ten requests, which makes less than one a second.
const RETRIES: TokenBucket = TokenBucket::new(Duration::from_secs(16), 20);

/// Tasks in flight at once, on the node and in one share. A share with none in flight may always start one.
pub const MAX_RUNNING: usize = 8;
const MAX_RUNNING_IN_SHARE: usize = 4;
/// No attempt starts while this many remedies of its action and share are between two steps. Each asks every few seconds.
pub const MAX_WAITING_REMEDIES: usize = 8;
/// An entry that takes over another's hold is due this much later, by when that one has asked again.
pub const SHARED_HOLD_LAG: Duration = Duration::from_secs(2);

/// The time from an attempt that ended in `hold` to the next.
pub fn retry_after(hold: &Hold, attempt: &mut Attempt) -> Duration {
    let wait = match (hold.lapses_in, hold.reason) {
        // At least once a minute, as someone may have deleted the Lease.
        (Some(seconds), _) => seconds.clamp(Seconds(1), Seconds(60)).duration(),
        // Only a person can fix this, so asking often is no use.
        (None, Reason::ConflictingBudgets) => Duration::from_secs(300),
        (None, Reason::Paused | Reason::TurnTaken | Reason::TooManyRemedies | Reason::NotReady) => {
            backoff(attempt, Seconds(8))
        }
        (None, _) => backoff(attempt, Seconds(30)),
    };
    // When the replicas of a large workload are all held at once, their agents must not all come back at once.
    let Some(replicas) = attempt.workload.as_ref().and_then(Workload::many_replicas) else { return wait };
    let seconds = |most: i64| Seconds(i64::from(replicas).min(most)).duration();
    match hold.reason {
        // If the replica that has the turn is reaped, a cooldown follows anyway.
        Reason::TurnTaken => {
            let cooldown = attempt.candidate.policy.spec.budget.cooldown_seconds;
            wait.max(part_of(seconds(cooldown.0.min(60)), attempt))
        }
        // The replicas' retries are spread out, but the earliest still comes within about 10 ms of the end of the
        // cooldown.
        Reason::Cooldown | Reason::KillLoop => wait + part_of(seconds(6000) / 100, attempt),
        Reason::Overload | Reason::WorkloadIgnored | Reason::BadWorkloadAnnotation => {
            wait.max(seconds(60) / 2 - part_of(seconds(60) / 8, attempt))
        }
        _ => wait,
    }
}

/// Doubles from a second up to `most`, less up to a quarter so that nodes drift apart.
pub fn backoff(attempt: &mut Attempt, most: Seconds) -> Duration {
    let wait = Seconds(1 << attempt.tries.min(16)).min(most).duration();
    let wait = wait - part_of(wait / 4, attempt);
    attempt.tries = attempt.tries.saturating_add(1);
    wait
}

/// The part comes from the pod's UID and not from chance, so that a replay always gives the same result.
fn part_of(whole: Duration, attempt: &Attempt) -> Duration {
    whole * (digest(&[&attempt.tries.to_string(), &attempt.candidate.pod.uid]) % 250) as u32 / 250
}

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
        // The tasks in flight may all end in a hold, so each is counted as a retry.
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
            share.retries.spend(share.retries.wait(now).is_zero().into(), now);
        }
        let in_use = |share: &Share| share.running > 0 || !share.requests.is_full(now) || !share.retries.is_full(now);
        self.shares.retain(|_, both| both.iter().any(in_use));
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TokenBucket {
    /// The time that one token takes to come back.
    refill: Duration,
    burst: u32,
    full_at: Duration,
}

impl TokenBucket {
    const fn new(refill: Duration, burst: u32) -> TokenBucket {
        TokenBucket { refill, burst, full_at: Duration::ZERO }
    }

    /// How long until there is a token.
    pub fn wait(&self, now: Duration) -> Duration {
        self.full_at.saturating_sub(now + self.refill * (self.burst - 1))
    }

    /// Spends the tokens even if the bucket has too few. The next wait is then longer.
    pub fn spend(&mut self, tokens: u32, now: Duration) {
        self.full_at = self.full_at.max(now) + self.refill * tokens;
    }

    fn is_full(&self, now: Duration) -> bool {
        self.full_at <= now
    }
}
