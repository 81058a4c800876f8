//! The remedy of `Evict` and `Delete`: one request, and a look at the pod if its answer is lost.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use super::claim::Claim;
use super::cluster::{Cluster, Reply};
use super::error::ApiError;
use super::guards::{Confirm, last_check};
use crate::api::units::Seconds;
use crate::model::hold::Hold;

#[derive(Debug)]
pub enum Removal {
    Send,
    /// The request was sent, and this came in place of its answer.
    Verify(ApiError),
}

impl Removal {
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
                Ok(Break(match cluster.pod(pod).await {
                    Ok(now) if now.as_ref().is_none_or(|(now, _)| now.uid != pod.uid || now.terminating) => {
                        Reply::Done(claim.now(cluster) + Seconds(1))
                    }
                    _ => Reply::Unknown(error.clone()),
                }))
            }
        }
    }
}
