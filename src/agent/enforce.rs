//! Carries the sampler's verdicts to the desk, and the desk's jobs to the world.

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
use crate::remediate::cluster::Cluster;
use crate::remediate::run_task;

/// How often an open case is looked at when no sample prompts it.
const TICK: Duration = Duration::from_secs(1);

/// Returns once `stopping` is notified and the jobs under way have finished.
pub async fn enforce(cluster: &impl Cluster, state: &AgentState, stopping: &Notify, hear: impl Fn(&Decision)) {
    let mut latest = state.sampler.candidates.clone();
    // After a freeze or a stall, the last verdicts describe the past.
    let current = |verdicts: &Candidates| clock::mono().saturating_sub(verdicts.at) <= max_gap(state.info.interval);
    let confirm = |candidate: &Candidate| {
        let verdicts = state.sampler.candidates.borrow();
        let upheld = |now: &Candidate| {
            now.violating
                && now.diagnosis_hold().is_none()
                && now.pod.uid == candidate.pod.uid
                && now.policy == candidate.policy
        };
        current(&verdicts) && verdicts.candidates.iter().any(upheld)
    };
    let mut tasks = FuturesUnordered::new();
    let mut stopped = false;
    while !stopped || !tasks.is_empty() {
        let idle = state.queue.borrow().is_idle();
        tokio::select! {
            Some(finished) = tasks.next() => state.queue.borrow_mut().finish(finished, clock::now()),
            Ok(()) = latest.changed() => {}
            () = state.queue_changed.notified() => {}
            () = tokio::time::sleep(TICK), if !idle => {}
            () = stopping.notified() => stopped = true,
        }
        let decisions = {
            let (mut queue, verdicts, now) = (state.queue.borrow_mut(), latest.borrow_and_update(), clock::now());
            queue.review(if current(&verdicts) { &verdicts.candidates } else { &[] }, now);
            drop(verdicts);
            if !stopped {
                tasks.extend(queue.due(now).into_iter().map(|task| run_task(cluster, task, &confirm)));
            }
            queue.take_decisions()
        };
        for decision in &decisions {
            state.log_and_count(decision);
            hear(decision);
        }
    }
}
