//! The inspector finds the hot thread in the same states again and again, so the thread is making no progress. This
//! sign needs the pod to have been seen calm, unless the pod is one thread with no socket.

use super::sign::{SignFinding, StuckSign};
use crate::detect::diagnosis::step::ObservedStep;
use crate::model::observation::ConnectionState;

/// The loop must take this share of the pod's CPU time. With less, it may be waiting for the work beside it.
const SHARE_OF_THE_POD: f64 = 0.65;
/// A pod that used more than this share of its present CPU time while calm may have been polling then too.
const SHARE_WHILE_CALM: f64 = 0.7;

pub(super) fn find(step: &ObservedStep) -> Option<SignFinding> {
    let repetition = step.after.inspection.as_ref()?.repetition?;
    let share = step.share_of_process(repetition.process) * repetition.share_percent as f64 / 100.0;
    let takes_in_more = step.past.calm.is_some_and(|calm| step.rates.receives_more_than(&calm));
    let may_be_waiting =
        share < SHARE_OF_THE_POD || takes_in_more || may_poll_or_load(step) || may_spin_by_design(step);
    (!may_be_waiting && !has_a_waiting_client(step))
        .then(|| SignFinding::new(StuckSign::Repeats).not_before(step.after.millis_before(repetition.millis)))
}

/// The hot thread may be polling a device, or waiting for something in a container that has not been Ready since it
/// started.
fn may_poll_or_load(step: &ObservedStep) -> bool {
    let details = step.threads.first().and_then(|thread| thread.details.as_ref());
    let started = details.and_then(|details| step.pod.containers.get(details.container)?.started);
    step.pod.has_device || step.pod.unready_since.is_some_and(|since| started.is_none_or(|at| at >= since))
}

/// A program that polls by design repeats itself while it waits for a message, or for another of its threads or
/// processes. Such a program has been polling since about the time it started.
fn may_spin_by_design(step: &ObservedStep) -> bool {
    let has_sockets = step.after.traffic.tcp.is_none_or(|tcp| tcp.sockets > 0 || tcp.other_sockets > 0);
    let was_once_calm = step.past.calm.is_some_and(|calm| calm.cores < SHARE_WHILE_CALM * step.rates.cores);
    let has_something_to_wait_for = has_sockets || step.thread_count > 1;
    has_something_to_wait_for
        && (!was_once_calm || step.threads.first().is_some_and(|thread| thread.past.has_always_run))
}

/// In a pool such as PostgreSQL's, each process works for one client, who can end that work. The other processes are
/// not held up. Nothing shows which connection belongs to the hot process, so a client that has left may have been
/// another process's client.
fn has_a_waiting_client(step: &ObservedStep) -> bool {
    let is_in_pool = step.threads.first().and_then(|thread| thread.details.as_ref()?.pool).is_some();
    is_in_pool && (!step.has_sockets() || step.lasting().any(|(_, now)| now.state == ConnectionState::Open))
}
