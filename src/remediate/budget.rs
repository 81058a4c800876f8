//! The budgets that agents share, and their stored form. Times are Unix seconds on the API
//! server's clock, so no node's clock matters.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::spec::{Budget, Spare};
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Pod;
use crate::model::policy::Policy;
use crate::text::{span, tag};

pub const FORMAT: u32 = 1;
/// A claimed turn lasts this long. Its holder never lets a request of its own land later.
pub const CLAIM_SECONDS: i64 = 20;
const HOUR: i64 = 3600;
/// Past this many, an hour's reaps are stored in groups.
const MAX_CHARGES: usize = 128;

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    #[serde(flatten)]
    state: T,
}

pub fn encode(state: &impl Serialize) -> String {
    serde_json::to_string(&Envelope { version: FORMAT, state }).expect("ledgers hold only strings and numbers")
}

pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Anything {}
    match serde_json::from_str::<Envelope<Anything>>(text).map_err(|error| error.to_string())?.version {
        FORMAT => serde_json::from_str(text).map_err(|error| error.to_string()),
        other => Err(format!("its format is version {other}, and this agent reads version {FORMAT}")),
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReapRecord {
    pub pod: String,
    pub uid: String,
    pub policy: String,
    /// The latest time at which the pod was, or can yet be, removed.
    pub at: i64,
    /// How many of the workload's pods were Ready before.
    pub ready: u32,
    pub cooldown: i64,
    pub ceiling: i64,
    /// How many replacements have been reaped since `since`, the first reap after a calm spell.
    pub strikes: u32,
    pub since: i64,
}

impl ReapRecord {
    /// The cooldown and its ceiling. An edit to the same policy applies at once; another policy
    /// cannot cut short what this turn's policy asked for.
    fn pace(&self, policy: &Policy) -> (i64, i64) {
        let budget = &policy.spec.budget;
        match self.policy == policy.id.name {
            true => (budget.cooldown_seconds, budget.ceiling()),
            false => (budget.cooldown_seconds.max(self.cooldown), budget.ceiling().max(self.ceiling)),
        }
    }
}

/// One workload's turns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadBudget {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<ReapRecord>,
    /// A turn whose outcome is not known. Others take it that the pod was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<ReapRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplicaCount {
    pub replicas: u32,
    pub ready: u32,
}

impl WorkloadBudget {
    /// The turn that paces `pod`. Its own lapsed claim does not: the pod is still there.
    pub fn before(&self, pod: &Pod) -> Option<&ReapRecord> {
        self.claim.as_ref().filter(|claim| *claim.uid != *pod.uid).or(self.last.as_ref())
    }

    /// The turn that `pod`, hot since `onset`, may take at `now`. Its `ready` is left to fill in.
    pub fn next(&self, pod: &Pod, policy: &Policy, onset: i64, now: i64) -> Result<ReapRecord, Hold> {
        if let Some(claim) = self.claim.as_ref().filter(|claim| now < claim.at) {
            return Err(match *claim.uid == *pod.uid {
                true => Hold::new(Reason::Unconfirmed, "the outcome of an earlier attempt is not known")
                    .lapsing_in(claim.at - now),
                false => Hold::new(Reason::Cooldown, format!("it is the turn of {}", claim.pod)),
            });
        }
        let (mut strikes, mut since) = (0, now);
        if let Some(last) = self.before(pod) {
            let (cooldown, ceiling) = last.pace(policy);
            let calm = onset > last.at.saturating_add(ceiling);
            let replacement = pod.created.is_some_and(|created| created.as_second() >= last.since);
            if !calm {
                (strikes, since) = (last.strikes.saturating_add(replacement.into()), last.since);
            }
            let wait =
                if strikes == 0 { cooldown } else { cooldown.max(1).saturating_mul(1 << strikes.min(32)).min(ceiling) };
            let left = last.at.saturating_add(wait).saturating_sub(now);
            if left > 0 {
                let wait = span(wait as f64);
                let hold = match strikes {
                    0 => Hold::new(
                        Reason::Cooldown,
                        format!("{} of the same workload was reaped less than {wait} ago", last.pod),
                    ),
                    _ => Hold::new(
                        Reason::KillLoop,
                        format!("replacements turn hot too ({strikes} so far), so the cooldown is now {wait}"),
                    ),
                };
                return Err(hold.lapsing_in(left));
            }
        }
        let budget = &policy.spec.budget;
        Ok(ReapRecord {
            pod: pod.name.clone(),
            uid: pod.uid.to_string(),
            policy: policy.id.name.clone(),
            at: now + CLAIM_SECONDS,
            ready: 0,
            cooldown: budget.cooldown_seconds,
            ceiling: budget.ceiling(),
            strikes,
            since,
        })
    }

    /// The guards that go by the workload's other replicas, of which `hot` are hot.
    pub fn replicas_allow(
        &self,
        pod: &Pod,
        policy: &Policy,
        count: ReplicaCount,
        hot: u32,
        now: i64,
    ) -> Result<(), Hold> {
        let ReplicaCount { replicas, ready } = count;
        if let Some(most) = policy.spec.budget.max_hot_percent
            && hot > 1
            && i64::from(hot) * 100 > most * i64::from(replicas)
        {
            let detail =
                format!("{} of {replicas} replicas are hot, over budget.maxHotPercent ({most})", hot.min(replicas));
            return Err(Hold::new(Reason::Overload, detail));
        }
        if let Some(last) = self.before(pod)
            && ready < last.ready
            && now < last.at.saturating_add(last.pace(policy).1)
        {
            let detail = format!("{ready} replicas are Ready, and {} were before {} was reaped", last.ready, last.pod);
            return Err(Hold::new(Reason::NotReady, detail));
        }
        if policy.spec.spare.contains(&Spare::LastReady) && pod.ready && ready <= 1 {
            return Err(Hold::new(Reason::Spared, "the policy spares LastReady pods, and no other replica is Ready"));
        }
        Ok(())
    }

    /// When this state stops mattering: after a calm spell, plus the time for a pod that turned hot
    /// within it to fill a window of `window` seconds.
    pub fn expires(&self, window: i64) -> i64 {
        let turns = self.last.iter().chain(&self.claim);
        turns.map(|turn| turn.at.saturating_add(turn.ceiling).saturating_add(window + CLAIM_SECONDS)).max().unwrap_or(0)
    }
}

/// One policy's reaps in the last hour, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HourlyBudget {
    /// The time, the number of reaps, and the pod's tag if it is one reap.
    reaps: Vec<(i64, u32, String)>,
}

impl HourlyBudget {
    /// Counts a reap of `pod` at up to `at`. Counting a pod twice counts it once.
    pub fn charge(&mut self, pod: &Pod, budget: &Budget, at: i64, now: i64) -> Result<(), Hold> {
        self.refund(pod);
        self.reaps.retain(|(at, ..)| at.saturating_add(HOUR) > now);
        let spent: i64 = self.reaps.iter().map(|(_, count, _)| i64::from(*count)).sum();
        if spent >= budget.max_per_hour {
            let detail = format!(
                "the policy has reaped {spent} in the last hour, and budget.maxPerHour is {}",
                budget.max_per_hour
            );
            // No countdown: a turn in progress on another node may yet give its share back.
            return Err(Hold::new(Reason::HourlyBudget, detail));
        }
        self.reaps.push((at, 1, tag(&pod.uid)));
        self.reaps.sort();
        if self.reaps.len() > MAX_CHARGES {
            // Join two older entries at the later time, which errs towards holding, where that delays least.
            let delay = |index: &usize| {
                let (at, count, _) = self.reaps[index - 1];
                self.reaps[*index].0.saturating_sub(at).saturating_mul(count.into())
            };
            let later = (1..MAX_CHARGES * 3 / 4).min_by_key(delay).unwrap_or(1);
            let (_, count, _) = self.reaps.remove(later - 1);
            let joined = &mut self.reaps[later - 1];
            (joined.1, joined.2) = (joined.1.saturating_add(count), String::new());
        }
        Ok(())
    }

    pub fn refund(&mut self, pod: &Pod) {
        let ours = tag(&pod.uid);
        self.reaps.retain(|(.., pod)| *pod != ours);
    }

    pub fn expires(&self) -> i64 {
        self.reaps.last().map_or(0, |(at, ..)| at.saturating_add(HOUR))
    }
}
