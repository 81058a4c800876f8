//! What every remedy can do. It advances one step at a time, and the queue keeps it between steps.

use std::fmt::Debug;
use std::ops::ControlFlow;
use std::time::Duration;

use async_trait::async_trait;

use super::actuator::Cluster;
use crate::api::units::Seconds;
use crate::model::hold::Hold;
use crate::model::policy::Policy;
use crate::remediate::budget::claim::{Claim, Turn};
use crate::remediate::ending::Ending;
use crate::remediate::guards::last_check::Confirm;

/// The time until the next step, or the end.
pub type StepOutcome = ControlFlow<Ending, Duration>;

#[async_trait(?Send)]
pub trait Remedy: Debug {
    /// How long the remedy may wait for a replacement, if it starts the replacement before it removes the pod.
    fn replacement_wait(&self, _: &Policy) -> Option<Seconds> {
        None
    }

    /// Sends its requests as dry runs.
    async fn preflight(&self, cluster: &dyn Cluster, turn: &Turn) -> Result<(), Ending>;

    /// It must call `last_check` just before it first touches the pod. The caller closes the claim after the last step.
    async fn step(&mut self, cluster: &dyn Cluster, claim: &mut Claim, confirm: Confirm<'_>) -> StepOutcome;

    /// What to show of the pod until the next step.
    fn hold(&self) -> Option<Hold>;
}

#[derive(Debug)]
pub struct RunningRemedy {
    pub claim: Claim,
    pub remedy: Box<dyn Remedy>,
}
