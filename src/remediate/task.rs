//! What the queue asks to be done on the cluster, and what comes back.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use super::attempt::Attempt;
use super::cluster::store::HotMarker;
use super::ending::Ending;
use super::guards::last_check::Confirm;
use super::remedies::actuator::Cluster;
use super::remedies::remedy::RunningRemedy;
use super::remedies::replace::resume::{Resumed, resume};
use crate::model::pod::{Pod, Uid};

#[derive(Debug)]
pub enum Task {
    /// Ask the guards, claim the turn, and take the remedy's first step.
    Reap(Attempt),
    /// Take a later step.
    Advance(Attempt, Box<RunningRemedy>),
    /// Tell the other agents that this replica is hot.
    Mark(Attempt),
    Unmark(HotMarker),
    /// Look after a pod that carries a swap, as a dry run or not.
    Resume(Arc<Pod>, bool),
}

#[derive(Debug)]
pub enum Finished {
    Attempt(Attempt, Ending),
    /// The remedy's next step is due after this long.
    Step(Attempt, Box<RunningRemedy>, Duration),
    /// With the marker, if it is still there.
    Unmark(Option<HotMarker>),
    Resume(Uid, Resumed),
}

pub async fn run_task(cluster: &dyn Cluster, task: Task, confirm: Confirm<'_>) -> Finished {
    let (attempt, mut running) = match task {
        Task::Reap(mut attempt) => {
            let span = attempt.span();
            match attempt.claim_turn(cluster).instrument(span).await {
                Ok(running) => (attempt, Box::new(running)),
                Err(ending) => return Finished::Attempt(attempt, ending),
            }
        }
        Task::Advance(attempt, running) => (attempt, running),
        Task::Mark(mut attempt) => {
            let ending = attempt.mark(cluster).await;
            return Finished::Attempt(attempt, ending);
        }
        Task::Unmark(marker) => {
            let removed = cluster.set_markers(&marker.lease, [(marker.tag.clone(), None)].into()).await;
            return Finished::Unmark(removed.is_err().then_some(marker));
        }
        Task::Resume(pod, dry_run) => {
            let span = tracing::info_span!("swap", namespace = pod.namespace, pod = pod.name);
            return Finished::Resume(pod.uid.clone(), resume(cluster, &pod, dry_run).instrument(span).await);
        }
    };
    match running.remedy.step(cluster, &mut running.claim, confirm).instrument(attempt.span()).await {
        Continue(wait) => Finished::Step(attempt, running, wait),
        Break(mut ending) => {
            running.claim.close(cluster, &mut ending).instrument(attempt.span()).await;
            Finished::Attempt(attempt, ending)
        }
    }
}
