//! The remedy of `Evict` and `Delete`: one request. If its answer is lost, the pod shows whether it got through.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use super::actuator::{Cluster, Reply};
use crate::api::units::Seconds;
use crate::model::hold::{Hold, Reason};
use crate::remediate::budget::claim::Claim;
use crate::remediate::budget::workload::CLAIM_LASTS;
use crate::remediate::cluster::error::ApiError;
use crate::remediate::guards::replicas::{Confirm, last_check};

const VERIFY_EVERY: Duration = Duration::from_secs(2);
/// While the pod cannot be read. After this, its end could as well be someone else's doing.
const VERIFY_FOR: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub enum Removal {
    Send,
    /// The request was sent, and this came in place of its answer. It may yet land while the claim lasts.
    Verify(ApiError),
}

impl Removal {
    pub fn hold(&self) -> Option<Hold> {
        let Removal::Verify(error) = self else { return None };
        Some(Hold::new(
            Reason::Unconfirmed,
            format!("it is not known yet whether the request to remove it got through ({error})"),
        ))
    }

    /// Gives the time until the next step, or the end. An error means that no request was sent.
    pub async fn step(
        &mut self,
        cluster: &impl Cluster,
        claim: &Claim,
        confirm: Confirm<'_>,
    ) -> Result<ControlFlow<Reply, Duration>, Hold> {
        match self {
            Removal::Send => {
                let Some(version) = last_check(cluster, claim, confirm).await? else {
                    return Ok(Break(Reply::Changed));
                };
                match cluster.remove(claim, Some(&version)).await {
                    Reply::Unknown(error) => {
                        *self = Removal::Verify(error);
                        Ok(Continue(Duration::ZERO))
                    }
                    reply => Ok(Break(reply)),
                }
            }
            Removal::Verify(error) => {
                let pod = &claim.turn().candidate.pod;
                let age = claim.turn().age(cluster);
                Ok(match cluster.pod(pod).await {
                    Ok(now) if now.as_ref().is_none_or(|(now, _)| now.uid != pod.uid || now.terminating) => {
                        Break(Reply::Done(claim.now(cluster) + Seconds(1)))
                    }
                    Ok(_) if age < CLAIM_LASTS.duration() => Continue(VERIFY_EVERY),
                    Err(_) if age < VERIFY_FOR => Continue(VERIFY_EVERY),
                    _ => Break(Reply::Unknown(error.clone())),
                })
            }
        }
    }
}
