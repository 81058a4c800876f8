//! A claim on a workload's turn. No pod can be removed without one.
//!
//! The claim is stored before the pod is touched, and other agents count it as a reap until it is
//! settled or given back. So a crash, a freeze or a lost reply can waste a turn, but never spend one twice.

use std::time::Duration;

use super::hourly::{Charge, HourlyBudget};
use super::lease::{Versioned, hourly_budget_name, workload_budget_name};
use super::undone_swap::UndoneSwap;
use super::workload::{CLAIM_LASTS, ReapRecord, WorkloadBudget};
use crate::api::spec::Action;
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Workload;
use crate::model::units::ServerTime;
use crate::remediate::cluster::error::ApiError;
use crate::remediate::cluster::reader::ClusterReader;
use crate::remediate::cluster::store::BudgetStore;
use crate::remediate::task::Mode;

/// Every workload of a policy shares its hourly Lease, so writers do collide.
const HOURLY_TRIES: usize = 8;

/// A workload's budget as it was read for one candidate. It gives no right to act.
#[derive(Debug)]
pub struct Turn {
    pub candidate: Candidate,
    pub workload: Workload,
    pub dry_run: bool,
    /// Under `Replace`, why the pod must be evicted instead.
    pub obstacle: Option<String>,
    pub budget: Versioned<WorkloadBudget>,
    /// This agent's clock just before the budget was read.
    read_at: Duration,
}

#[derive(Debug)]
pub struct Claim {
    turn: Turn,
    pub record: ReapRecord,
    /// Whether the hourly budget may count this reap.
    charged: bool,
}

impl Turn {
    pub async fn read(
        cluster: &(impl ClusterReader + BudgetStore),
        candidate: Candidate,
        workload: Workload,
        dry_run: bool,
    ) -> Result<Turn, ApiError> {
        let read_at = cluster.clock();
        let budget = Versioned::open(cluster, workload_budget_name(&workload, Mode::of(&candidate, dry_run))).await?;
        Ok(Turn { candidate, workload, dry_run, obstacle: None, budget, read_at })
    }

    pub fn swaps(&self) -> bool {
        self.candidate.policy.spec.action == Action::Replace && self.obstacle.is_none()
    }

    /// Takes up the claim that this pod's swap made before the agent restarted, unless another has replaced it.
    pub fn resume(self) -> Option<Claim> {
        let record = self.budget.state.claim.clone().filter(|claim| *claim.uid == *self.candidate.pod.uid)?;
        Some(Claim { turn: self, record, charged: true })
    }

    pub fn age(&self, cluster: &impl ClusterReader) -> Duration {
        cluster.clock().saturating_sub(self.read_at)
    }

    /// The policy's hourly budget with this reap counted, but not yet stored.
    pub async fn hourly_budget(
        &self,
        store: &(impl ClusterReader + BudgetStore),
        record: &ReapRecord,
    ) -> Result<Versioned<HourlyBudget>, Hold> {
        let policy = &self.candidate.policy;
        let mut hourly = Versioned::<HourlyBudget>::open(store, hourly_budget_name(policy, self.dry_run)).await?;
        let now = hourly.now();
        let at = if self.swaps() { record.at + policy.replace_timeout() + CLAIM_LASTS } else { record.at };
        let is_shared = || store.selects_several_namespaces(policy);
        hourly.state.charge(
            &Charge::new(&self.candidate, record.swap_began),
            &policy.spec.budget,
            is_shared,
            at,
            now,
        )?;
        Ok(hourly)
    }

    pub async fn claim(mut self, store: &impl BudgetStore, record: ReapRecord) -> Result<Claim, Hold> {
        let last = self.budget.state.before(&self.candidate.pod).cloned();
        (self.budget.state.last, self.budget.state.claim) = (last, Some(record.clone()));
        match self.save(store).await? {
            true => Ok(Claim { turn: self, record, charged: false }),
            false => Err(Hold::new(Reason::Cooldown, "another replica of the same workload took the turn")),
        }
    }

    async fn save(&mut self, store: &impl BudgetStore) -> Result<bool, ApiError> {
        let window = Duration::from_nanos(self.candidate.policy.timing(&self.candidate.pod).window);
        self.budget.save(store, self.budget.state.expires(window.into())).await
    }
}

impl Claim {
    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    /// The server's clock, rounded down.
    pub fn now(&self, cluster: &impl ClusterReader) -> ServerTime {
        self.turn.budget.now() + self.turn.age(cluster).into()
    }

    /// Stores `hourly`, and reads it again whenever someone else wrote first.
    pub async fn charge(
        &mut self,
        store: &(impl ClusterReader + BudgetStore),
        mut hourly: Versioned<HourlyBudget>,
    ) -> Result<(), Hold> {
        self.charged = true;
        for _ in 0..HOURLY_TRIES {
            if hourly.save(store, hourly.state.expires()).await? {
                return Ok(());
            }
            hourly = self.turn.hourly_budget(store, &self.record).await?;
        }
        let lease = hourly_budget_name(&self.turn.candidate.policy, self.turn.dry_run);
        let hold =
            Hold::new(Reason::Unconfirmed, format!("other reaps of this policy keep writing the Lease {lease} first"));
        Err(hold.with_advice("Nothing to do: the agent tries again by itself."))
    }

    /// Makes the claim last until `until`. False if it is no longer ours, or someone else wrote first.
    pub async fn renew(
        &mut self,
        cluster: &(impl ClusterReader + BudgetStore),
        until: ServerTime,
    ) -> Result<bool, ApiError> {
        let Turn { candidate, workload, dry_run, .. } = &self.turn;
        let Some(mut fresh) = Turn::read(cluster, candidate.clone(), workload.clone(), *dry_run).await?.resume() else {
            return Ok(false);
        };
        fresh.record = ReapRecord { at: until, ..self.record.clone() };
        fresh.turn.budget.state.claim = Some(fresh.record.clone());
        let saved = fresh.turn.save(cluster).await?;
        if saved {
            *self = fresh;
        }
        Ok(saved)
    }

    /// Records that the swap was undone, and gives the hold that follows. It has started a pod and made the
    /// ReplicaSet delete one, so it stays in the hourly budget.
    pub async fn record_undone_swap(mut self, cluster: &(impl ClusterReader + BudgetStore), cause: &Hold) -> Hold {
        let now = self.now(cluster) + Seconds(1);
        self.correct_charge(cluster, Some(now)).await;
        let (state, policy) = (&mut self.turn.budget.state, &self.turn.candidate.policy);
        let undone = UndoneSwap::after(state.undone_swap.as_ref(), cause, policy, now);
        let hold = state.undone_swap.insert(undone).hold(policy, now);
        self.end(cluster).await;
        hold
    }

    /// Records that the pod was removed in the second `at`.
    pub async fn settle(mut self, store: &impl BudgetStore, at: ServerTime) {
        // A swap was charged at its deadline, which can be hours away.
        if self.turn.swaps() {
            self.correct_charge(store, Some(at + Seconds(1))).await;
        }
        self.turn.budget.state.undone_swap = None;
        self.turn.budget.state.last = Some(ReapRecord { at: at + Seconds(1), swap_began: None, ..self.record.clone() });
        self.end(store).await;
    }

    /// Records that the pod was not removed.
    pub async fn give_back(self, store: &impl BudgetStore) {
        // The refund comes first: while the claim stands, no later attempt can charge this pod.
        if self.charged {
            self.correct_charge(store, None).await;
        }
        self.end(store).await;
    }

    /// If this fails the claim stands, which is safe.
    async fn end(mut self, store: &impl BudgetStore) {
        self.turn.budget.state.claim = None;
        if let Err(error) = self.turn.save(store).await {
            tracing::warn!(cause = error.message, "could not update the Lease; the claim expires by itself");
        }
    }

    /// Moves this pod's charge to the time `at`, or takes it back. If that fails, the charge stays as it is.
    async fn correct_charge(&self, store: &impl BudgetStore, at: Option<ServerTime>) {
        let policy = &self.turn.candidate.policy;
        let charge = Charge::new(&self.turn.candidate, self.record.swap_began);
        for _ in 0..HOURLY_TRIES {
            let name = hourly_budget_name(policy, self.turn.dry_run);
            let Ok(mut hourly) = Versioned::<HourlyBudget>::open(store, name).await else { return };
            let before = hourly.state.clone();
            hourly.state.refund(&charge);
            at.into_iter().for_each(|at| hourly.state.add(&charge, at));
            if hourly.state == before || hourly.save(store, hourly.state.expires()).await != Ok(false) {
                return;
            }
        }
    }
}
