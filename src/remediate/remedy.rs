//! A remedy is what is done about a pod once its turn is claimed. It advances one step at a time, and
//! the queue keeps it between steps.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use super::claim::Claim;
use super::cluster::{Cluster, Reply};
use super::guards::Confirm;
use super::removal::Removal;
use crate::model::hold::Hold;

#[derive(Debug)]
enum Kind {
    Removal(Removal),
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
    },
    /// A guard stopped it, or this was the answer to its request.
    Stopped(Result<Reply, Hold>),
}

impl Remedy {
    pub fn new(claim: Claim) -> Box<Remedy> {
        Box::new(Remedy { claim, kind: Kind::Removal(Removal::Send) })
    }

    /// What to show of the pod until the next step.
    pub fn hold(&self) -> Option<Hold> {
        match &self.kind {
            Kind::Removal(removal) => removal.hold(),
        }
    }

    /// Takes one step. After the last, it settles the claim or gives it back.
    pub async fn advance(mut self: Box<Self>, cluster: &impl Cluster, confirm: Confirm<'_>) -> Progress {
        let step = match &mut self.kind {
            Kind::Removal(removal) => removal.step(cluster, &self.claim, confirm).await,
        };
        let end = match step {
            Ok(Continue(wait)) => return Progress::Wait(self, wait),
            Ok(Break(reply)) => Ok(reply),
            Err(hold) => Err(hold),
        };
        match end {
            Ok(Reply::Done(at)) => {
                let replacements = self.claim.record.strikes;
                self.claim.settle(cluster, at).await;
                return Progress::Reaped { replacements };
            }
            // The pod may yet go, so the claim stands until it lapses.
            Ok(Reply::Unknown(_)) => {}
            _ => self.claim.give_back(cluster).await,
        }
        Progress::Stopped(end)
    }
}
