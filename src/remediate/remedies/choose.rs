//! The remedy for each action.

use super::actuator::Cluster;
use super::remedy::Remedy;
use super::removal::Removal;
use super::replace::steps::swap_or_evict;
use crate::api::spec::Action;
use crate::model::hold::Hold;
use crate::remediate::budget::claim::Turn;

pub async fn choose(cluster: &dyn Cluster, turn: &Turn) -> Result<Box<dyn Remedy>, Hold> {
    match turn.candidate.policy.spec.action {
        Action::Evict | Action::Delete => Ok(Box::new(Removal::new(None))),
        Action::Replace => swap_or_evict(cluster, turn).await,
    }
}
