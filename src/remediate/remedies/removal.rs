//! The remedy of `Evict` and `Delete`: one request. If its answer is lost, the pod shows whether it got through.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use async_trait::async_trait;

use super::actuator::Cluster;
use super::remedy::{Remedy, StepOutcome};
use crate::api::units::Seconds;
use crate::model::hold::{Hold, Reason};
use crate::remediate::budget::claim::{Claim, Turn};
use crate::remediate::budget::workload::CLAIM_LASTS;
use crate::remediate::ending::Ending;
use crate::remediate::guards::last_check::{Confirm, last_check};

const VERIFY_EVERY: Duration = Duration::from_secs(2);
/// While the pod cannot be read. After this, its end could as well be someone else's doing.
const VERIFY_FOR: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Removal {
    /// For the evidence.
    summary: Option<String>,
    /// What came in place of the request's answer. The request may yet land while the claim lasts.
    unanswered: Option<Hold>,
}

impl Removal {
    pub fn new(summary: Option<String>) -> Removal {
        Removal { summary, unanswered: None }
    }
}

#[async_trait(?Send)]
impl Remedy for Removal {
    async fn preflight(&self, cluster: &dyn Cluster, turn: &Turn) -> Result<(), Ending> {
        cluster.try_removal(&turn.candidate.pod, &turn.candidate.policy).await.map(drop)
    }

    async fn step(&mut self, cluster: &dyn Cluster, claim: &mut Claim, confirm: Confirm<'_>) -> StepOutcome {
        let (pod, age) = (&claim.turn().candidate.pod, claim.turn().age(cluster));
        let removed_at = match &self.unanswered {
            None => async { cluster.remove(claim, Some(&last_check(cluster, claim, confirm).await?)).await }.await,
            Some(hold) => match cluster.pod(pod).await {
                Ok(now) if now.as_ref().is_none_or(|(now, _)| now.uid != pod.uid || now.terminating) => {
                    Ok(claim.now(cluster) + Seconds(1))
                }
                Ok(_) if age < CLAIM_LASTS.duration() => return Continue(VERIFY_EVERY),
                Err(_) if age < VERIFY_FOR => return Continue(VERIFY_EVERY),
                _ => return Break(Ending::Unknown(hold.clone())),
            },
        };
        match removed_at {
            Ok(at) => Break(Ending::Reaped { at, summary: self.summary.take() }),
            Err(Ending::Unknown(hold)) => {
                self.unanswered = Some(hold);
                Continue(Duration::ZERO)
            }
            Err(ending) => Break(ending),
        }
    }

    fn hold(&self) -> Option<Hold> {
        let cause = &self.unanswered.as_ref()?.detail;
        let detail = format!("it is not known yet whether the request to remove it got through ({cause})");
        Some(Hold::new(Reason::Unconfirmed, detail))
    }
}
