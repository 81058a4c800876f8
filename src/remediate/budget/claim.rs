//! A claim on a workload's turn. No pod can be removed without one.
//!
//! The claim is stored before the pod is touched, and other agents count it as a reap until it is
//! settled or given back. So a crash, a freeze or a lost reply can waste a turn, but never spend one twice.

use std::time::Duration;

use super::hourly::{Charge, HourlyBudget};
use super::lease::{Mode, Versioned, hourly_budget_name, workload_budget_name};
use super::undone_swap::UndoneSwap;
use super::workload::{CLAIM_LASTS, ReapRecord, WorkloadBudget};
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Workload;
use crate::model::units::ServerTime;
use crate::remediate::cluster::error::ApiError;
use crate::remediate::cluster::reader::ClusterReader;
use crate::remediate::cluster::store::BudgetStore;
use crate::remediate::ending::Ending;

/// Every workload of a policy shares its hourly Lease, so writers do collide.
const HOURLY_TRIES: usize = 8;

/// A workload's budget as it was read for one candidate. It gives no right to act.
#[derive(Debug)]
pub struct Turn {
    pub candidate: Candidate,
    pub workload: Workload,
    pub dry_run: bool,
    /// How long the remedy may wait for a replacement, if it starts one before the pod goes.
    pub replacement_wait: Option<Seconds>,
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
        cluster: &dyn BudgetStore,
        candidate: Candidate,
        workload: Workload,
        dry_run: bool,
    ) -> Result<Turn, ApiError> {
        let read_at = cluster.clock();
        let budget = Versioned::open(cluster, workload_budget_name(&workload, Mode::of(&candidate, dry_run))).await?;
        Ok(Turn { candidate, workload, dry_run, replacement_wait: None, budget, read_at })
    }

    /// When the pod went over its threshold.
    pub fn hot_since(&self) -> ServerTime {
        self.budget.now() + Seconds(-(self.candidate.evidence.duration_seconds as i64))
    }

    /// Takes up the claim that this pod's swap made before the agent restarted, unless another has replaced it.
    pub fn resume(self, replacement_wait: Option<Seconds>) -> Option<Claim> {
        let record = self.budget.state.claim.clone().filter(|claim| *claim.uid == *self.candidate.pod.uid)?;
        Some(Claim { turn: Turn { replacement_wait, ..self }, record, charged: true })
    }

    pub fn age(&self, cluster: &dyn ClusterReader) -> Duration {
        cluster.clock().saturating_sub(self.read_at)
    }

    /// The policy's hourly budget with this reap counted, but not yet stored.
    pub async fn hourly_budget(
        &self,
        store: &dyn BudgetStore,
        record: &ReapRecord,
    ) -> Result<Versioned<HourlyBudget>, Hold> {
        let policy = &self.candidate.policy;
        let mut hourly = Versioned::<HourlyBudget>::open(store, hourly_budget_name(policy, self.dry_run)).await?;
        let now = hourly.now();
        let at = self.replacement_wait.map_or(record.at, |wait| record.at + wait + CLAIM_LASTS);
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

    pub async fn claim(mut self, store: &dyn BudgetStore, record: ReapRecord) -> Result<Claim, Hold> {
        let last = self.budget.state.before(&self.candidate.pod).cloned();
        (self.budget.state.last, self.budget.state.claim) = (last, Some(record.clone()));
        match self.save(store).await? {
            true => Ok(Claim { turn: self, record, charged: false }),
            false => Err(Hold::new(Reason::TurnTaken, "another replica of the same workload took the turn")),
        }
    }

    async fn save(&mut self, store: &dyn BudgetStore) -> Result<bool, ApiError> {
        let window = Duration::from_nanos(self.candidate.policy.timing(&self.candidate.pod).window);
        self.budget.save(store, self.budget.state.expires(window.into())).await
    }
}

impl Claim {
    pub fn turn(&self) -> &Turn {
        &self.turn
    }

    /// The server's clock, rounded down.
    pub fn now(&self, cluster: &dyn ClusterReader) -> ServerTime {
        self.turn.budget.now() + self.turn.age(cluster).into()
    }

    /// Stores `hourly`, and reads it again whenever someone else wrote first.
    pub async fn charge(&mut self, store: &dyn BudgetStore, mut hourly: Versioned<HourlyBudget>) -> Result<(), Hold> {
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
    pub async fn renew(&mut self, cluster: &dyn BudgetStore, until: ServerTime) -> Result<bool, ApiError> {
        let Turn { candidate, workload, dry_run, replacement_wait, .. } = &self.turn;
        let Some(mut fresh) =
            Turn::read(cluster, candidate.clone(), workload.clone(), *dry_run).await?.resume(*replacement_wait)
        else {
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

    /// Records what the attempt has cost the workload. If that fails the claim stands, which is safe.
    pub async fn close(mut self, cluster: &dyn BudgetStore, ending: &mut Ending) {
        let now = self.now(cluster) + Seconds(1);
        match ending {
            Ending::Reaped { at, .. } => self.record_reap(cluster, *at + Seconds(1)).await,
            Ending::Lost | Ending::TakenOver(_) => self.record_reap(cluster, now + Seconds(1)).await,
            // The pod may yet go, so the claim stands until it lapses.
            Ending::Unknown(_) => return,
            // An undone swap has still started one pod and deleted another, so its charge stays in the hourly budget.
            Ending::Undone { cause, wait } => {
                self.correct_charge(cluster, Some(now)).await;
                let (state, policy) = (&mut self.turn.budget.state, &self.turn.candidate.policy);
                let undone = UndoneSwap::after(state.undone_swap.as_ref(), cause, policy, now);
                *wait = state.undone_swap.insert(undone).allows(policy, now).err().map(Box::new);
            }
            // The refund comes first: while the claim stands, no later attempt can charge this pod.
            _ if self.charged => self.correct_charge(cluster, None).await,
            _ => {}
        }
        self.turn.budget.state.claim = None;
        if let Err(error) = self.turn.save(cluster).await {
            tracing::warn!(cause = error.to_string(), "could not update the Lease; the claim expires by itself");
        }
    }

    async fn record_reap(&mut self, store: &dyn BudgetStore, at: ServerTime) {
        // The charge was dated at the end of the wait for a replacement, which can be hours from now.
        if self.turn.replacement_wait.is_some() {
            self.correct_charge(store, Some(at)).await;
        }
        self.turn.budget.state.undone_swap = None;
        self.turn.budget.state.last = Some(ReapRecord { at, swap_began: None, ..self.record.clone() });
    }

    /// Moves this pod's charge to the time `at`, or takes it back. If that fails, the charge stays as it is.
    async fn correct_charge(&self, store: &dyn BudgetStore, at: Option<ServerTime>) {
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
