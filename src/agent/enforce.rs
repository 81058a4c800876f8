//! Gives the sampler's candidates to the queue, and runs the queue's tasks on the cluster.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Notify;

use super::sampler::Candidates;
use super::state::AgentState;
use crate::clock;
use crate::detect::detector::max_gap;
use crate::model::candidate::Candidate;
use crate::model::decision::Decision;
use crate::remediate::{Cluster, run_task};

/// How often a queue that is not idle is looked at when no sample prompts it.
const TICK: Duration = Duration::from_secs(1);

/// Returns once `stopping` is notified and the tasks under way have finished.
pub async fn enforce(cluster: &dyn Cluster, state: &AgentState, stopping: &Notify, on_decision: impl Fn(&Decision)) {
    let mut latest = state.sampler.candidates.clone();
    // After a freeze or a stall, the last candidates describe the past.
    let is_recent = |found: &Candidates| clock::mono().saturating_sub(found.at) <= max_gap(state.info.interval);
    let confirm = |candidate: &Candidate| {
        let found = state.sampler.candidates.borrow();
        let same = |now: &Candidate| {
            now.violating
                && now.diagnosis_hold().is_none()
                && now.pod.uid == candidate.pod.uid
                && now.policy == candidate.policy
        };
        is_recent(&found) && found.candidates.iter().any(same)
    };
    let mut tasks = FuturesUnordered::new();
    let (mut stopped, mut paused) = (false, false);
    while !stopped || !tasks.is_empty() {
        let idle = state.queue.borrow().is_idle();
        let mut only_a_task_finished = false;
        tokio::select! {
            Some(finished) = tasks.next() => {
                state.queue.borrow_mut().finish(finished, clock::now());
                only_a_task_finished = latest.has_changed().is_ok_and(|changed| !changed);
            }
            Ok(()) = latest.changed() => {}
            () = state.queue_changed.notified() => {}
            () = tokio::time::sleep(TICK), if !idle => {}
            () = stopping.notified() => {
                stopped = true;
                state.queue.borrow_mut().stop();
            }
        }
        let step = {
            let (found, mut queue) = (latest.borrow_and_update(), state.queue.borrow_mut());
            if std::mem::replace(&mut paused, state.feed.paused.get()) && !paused {
                queue.end_pause(clock::now());
            }
            match is_recent(&found) {
                true if only_a_task_finished => queue.next_step(clock::now()),
                true => queue.step(&found.candidates, clock::now()),
                false => queue.step(&[], clock::now()),
            }
        };
        tasks.extend(step.tasks.into_iter().map(|task| run_task(cluster, task, &confirm)));
        for decision in &step.decisions {
            state.log_and_count(decision);
            on_decision(decision);
        }
    }
}
