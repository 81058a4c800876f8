//! A remedy is what is done about a pod once its turn is claimed. It advances one step at a time, and
//! the queue keeps it between steps.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use super::actuator::{Cluster, Reply};
use super::removal::Removal;
use super::replace::steps::{End, Swapping, evicted_instead};
use crate::api::units::Seconds;
use crate::model::hold::Hold;
use crate::remediate::budget::claim::Claim;
use crate::remediate::guards::replicas::Confirm;

#[derive(Debug)]
enum Kind {
    Removal(Removal),
    Swap(Box<Swapping>),
}

#[derive(Debug)]
pub struct Remedy {
    claim: Claim,
    kind: Kind,
}

pub enum Progress {
    /// The next step is due after this long.
    Wait(Box<Remedy>, Duration),
    Reaped {
        replacements: u32,
        /// For the evidence, under `Replace`.
        summary: Option<String>,
    },
    /// A swap was undone for this cause, and the hold follows.
    Undone { cause: Hold, hold: Hold },
    /// A guard stopped it, or this was the answer to its request.
    Stopped(Result<Reply, Hold>),
}

impl Remedy {
    pub fn new(claim: Claim) -> Box<Remedy> {
        if claim.turn().swaps() {
            Remedy::of_swap(claim, Swapping::default())
        } else {
            Box::new(Remedy { claim, kind: Kind::Removal(Removal::Send) })
        }
    }

    pub fn of_swap(claim: Claim, swap: Swapping) -> Box<Remedy> {
        Box::new(Remedy { claim, kind: Kind::Swap(Box::new(swap)) })
    }

    /// What to show of the pod until the next step.
    pub fn hold(&self) -> Option<Hold> {
        match &self.kind {
            Kind::Removal(removal) => removal.hold(),
            Kind::Swap(swap) => Some(swap.hold()),
        }
    }

    /// Takes one step. After the last, it settles the claim or gives it back.
    pub async fn advance(mut self: Box<Self>, cluster: &impl Cluster, confirm: Confirm<'_>) -> Progress {
        let step = match &mut self.kind {
            Kind::Removal(removal) => match removal.step(cluster, &self.claim, confirm).await {
                Ok(step) => step.map_break(Ok),
                Err(hold) => Break(Err(hold)),
            },
            Kind::Swap(swap) => match swap.step(cluster, &mut self.claim, confirm).await {
                Continue(wait) => Continue(wait),
                Break(End::NotStarted(end)) => Break(end),
                Break(End::Finished(reply)) => Break(Ok(reply)),
                Break(End::Undone(cause)) => {
                    return Progress::Undone { hold: self.claim.record_undone_swap(cluster, &cause).await, cause };
                }
            },
        };
        let end = match step {
            Continue(wait) => return Progress::Wait(self, wait),
            Break(end) => end,
        };
        match end {
            Ok(Reply::Done(at)) => {
                let replacements = self.claim.record.strikes;
                let summary = match self.kind {
                    Kind::Swap(swap) => swap.summary,
                    Kind::Removal(_) => self.claim.turn().obstacle.as_deref().map(evicted_instead),
                };
                self.claim.settle(cluster, at).await;
                return Progress::Reaped { replacements, summary };
            }
            // Someone else removed it in mid-swap, or this agent did before a restart. Either way the workload has lost a pod.
            Ok(Reply::Gone) if matches!(self.kind, Kind::Swap(_)) => {
                let at = self.claim.now(cluster) + Seconds(1);
                self.claim.settle(cluster, at).await;
            }
            // That disturbs the workload as a reap does.
            Ok(Reply::TakenOver(_)) => {
                let at = self.claim.now(cluster) + Seconds(1);
                self.claim.settle(cluster, at).await;
            }
            // The pod may yet go, so the claim stands until it lapses.
            Ok(Reply::Unknown(_)) => {}
            _ => self.claim.give_back(cluster).await,
        }
        Progress::Stopped(end)
    }
}
