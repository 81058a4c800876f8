//! A workload's turn and its cooldown. All times are the API server's, so no node's clock matters.

use serde::{Deserialize, Serialize};

use super::undone_swap::UndoneSwap;
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Pod;
use crate::model::policy::{Policy, PolicyId};
use crate::model::units::ServerTime;
use crate::remediate::cluster::reader::ReplicaCount;

/// A claimed turn lasts this long. Its holder never lets a request of its own land later.
pub const CLAIM_LASTS: Seconds = Seconds(20);
/// A pod that turns hot this soon after its start never ran well.
const AT_ONCE: Seconds = Seconds(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReapRecord {
    pub pod: String,
    pub uid: String,
    pub policy: String,
    /// The latest time at which the pod was, or can yet be, removed.
    pub at: ServerTime,
    /// How many of the workload's pods must be Ready again before the next reap.
    pub ready: u32,
    pub cooldown: Seconds,
    pub ceiling: Seconds,
    /// How many replacements have been reaped since `since`, the first reap of this series.
    pub strikes: u32,
    pub since: ServerTime,
    /// When the turn was claimed, if that was for a swap. A swap spends the budgets however it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub swap_began: Option<ServerTime>,
}

impl ReapRecord {
    /// An edit to the same policy applies at once; another policy
    /// cannot cut short what this turn's policy asked for. But a namespace's own policy cannot hold up a cluster-wide one.
    fn cooldown_and_ceiling(&self, policy: &Policy) -> (Seconds, Seconds) {
        let budget = &policy.spec.budget;
        let is_outranked = policy.id.is_cluster() && !PolicyId::is_cluster_name(&self.policy);
        match self.policy == policy.id.name || is_outranked {
            true => (budget.cooldown_seconds, budget.ceiling()),
            false => (budget.cooldown_seconds.max(self.cooldown), budget.ceiling().max(self.ceiling)),
        }
    }
}

/// One workload's last reap, and the turn that is claimed now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkloadBudget {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<ReapRecord>,
    /// A turn whose outcome is not known. Others take it that the pod was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<ReapRecord>,
    /// Agents that know no `Replace` drop this when they write, which only lets the next swap start sooner.
    #[serde(default, rename = "undoneSwap", skip_serializing_if = "Option::is_none")]
    pub undone_swap: Option<UndoneSwap>,
}

impl WorkloadBudget {
    /// The reap whose cooldown `pod` must wait for. The pod's own expired claim does not count, as the pod is
    /// still there, unless it was for a swap, which may have started a replacement.
    pub fn before(&self, pod: &Pod) -> Option<&ReapRecord> {
        self.claim.as_ref().filter(|claim| *claim.uid != *pod.uid || claim.swap_began.is_some()).or(self.last.as_ref())
    }

    /// Other replicas count a claim as a reap, but the pod that made it does not. So their holds name that pod.
    fn with_claimed_by(&self, hold: Hold) -> Hold {
        Hold { claimed_by: self.claim.as_ref().map(|claim| claim.uid.clone()), ..hold }
    }

    /// The turn that the candidate, hot since `hot_since`, may take at `now`. Its `ready` is left to fill in.
    pub fn next(&self, candidate: &Candidate, hot_since: ServerTime, now: ServerTime) -> Result<ReapRecord, Hold> {
        let Candidate { pod, policy, .. } = candidate;
        if let Some(claim) = self.claim.as_ref().filter(|claim| now < claim.at) {
            return Err(match *claim.uid == *pod.uid {
                true => Hold::new(Reason::Unconfirmed, "the outcome of an earlier attempt is not known")
                    .lapsing_in(claim.at - now),
                false => self.with_claimed_by(Hold::new(Reason::TurnTaken, format!("it is the turn of {}", claim.pod))),
            });
        }
        let (mut strikes, mut since) = (0, now);
        if let Some(last) = self.before(pod) {
            let (cooldown, ceiling) = last.cooldown_and_ceiling(policy);
            let calm = hot_since > last.at + ceiling;
            let replacement = pod.created.is_some_and(|created| ServerTime::from(created) >= last.since);
            if !calm {
                (strikes, since) = (last.strikes.saturating_add(replacement.into()), last.since);
            }
            let wait = if strikes == 0 {
                cooldown
            } else {
                Seconds(cooldown.0.max(1).saturating_mul(1 << strikes.min(32))).min(ceiling)
            };
            let left = last.at + wait - now;
            let is_exempt = strikes == 0 && *last.uid != *pod.uid && candidate.skips_cooldown();
            if left > Seconds(0) && !is_exempt {
                let hold = match strikes {
                    0 if *last.uid == *pod.uid => {
                        Hold::new(Reason::Cooldown, format!("the last attempt on it was less than {wait} ago"))
                    }
                    0 => Hold::new(
                        Reason::Cooldown,
                        format!("{} of the same workload was reaped less than {wait} ago", last.pod),
                    ),
                    _ => kill_loop(
                        pod,
                        policy,
                        hot_since,
                        format!("replacements turn hot too ({strikes} so far), so the cooldown is now {wait}"),
                    ),
                };
                return Err(self.with_claimed_by(hold).lapsing_in(left));
            }
        }
        let budget = &policy.spec.budget;
        Ok(ReapRecord {
            pod: pod.name.clone(),
            uid: pod.uid.to_string(),
            policy: policy.id.name.clone(),
            at: now + CLAIM_LASTS,
            ready: 0,
            cooldown: budget.cooldown_seconds,
            ceiling: budget.ceiling(),
            strikes,
            since,
            swap_began: None,
        })
    }

    /// The guards that go by the workload's other replicas, of which `hot` are hot. Gives the number
    /// of Ready replicas that the reap after this one must wait for.
    pub fn replicas_allow(
        &self,
        pod: &Pod,
        policy: &Policy,
        count: ReplicaCount,
        hot: u32,
        now: ServerTime,
    ) -> Result<u32, Hold> {
        let ReplicaCount { replicas, ready } = count;
        not_overloaded(policy, hot, replicas)?;
        let awaited =
            self.before(pod).filter(|last| ready < last.ready && now < last.at + last.cooldown_and_ceiling(policy).1);
        // Removing a pod that is not Ready costs no availability, and that pod may be the very replica that the
        // workload is waiting for.
        if let Some(last) = awaited.filter(|_| pod.ready) {
            let detail = format!("{ready} replicas are Ready, and {} were before {} was reaped", last.ready, last.pod);
            return Err(self.with_claimed_by(Hold::new(Reason::NotReady, detail)));
        }
        Ok(awaited.map_or(ready, |last| last.ready))
    }

    /// When this state stops mattering: `maxCooldownSeconds` after the last reap, plus the time that a
    /// pod which turns hot just then needs to fill its `window`.
    pub fn expires(&self, window: Seconds) -> ServerTime {
        let turns = self.last.iter().chain(&self.claim);
        turns
            .map(|turn| turn.at + turn.ceiling + window + CLAIM_LASTS)
            .chain(self.undone_swap.iter().map(|undone| undone.forget_at))
            .max()
            .unwrap_or_default()
    }
}

pub fn not_overloaded(policy: &Policy, hot: u32, replicas: u32) -> Result<(), Hold> {
    match policy.spec.budget.max_hot_percent {
        Some(most) if hot > 1 && most.is_exceeded(hot, replicas) => {
            let detail =
                format!("{} of {replicas} replicas are hot, over budget.maxHotPercent ({})", hot.min(replicas), most.0);
            Err(Hold::new(Reason::Overload, detail))
        }
        _ => Ok(()),
    }
}

fn kill_loop(pod: &Pod, policy: &Policy, hot_since: ServerTime, detail: String) -> Hold {
    let started = pod.running().filter_map(|(_, container)| container.started).max().or(pod.created);
    let hot_at_once =
        started.is_some_and(|started| hot_since - started.into() <= policy.spec.startup_grace_seconds + AT_ONCE);
    let hold = Hold::new(Reason::KillLoop, detail);
    if hot_at_once {
        hold.with_advice("Restarting does not help: fix the workload or raise its CPU limit.")
    } else {
        hold
    }
}
