//! Carries the sampler's verdicts to the desk, and the desk's jobs to the world.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Notify;

use super::Sampler;
use super::sampler::Verdicts;
use crate::clock;
use crate::detect::detector::max_gap;
use crate::detect::tracker::Suspect;
use crate::remediate::carry_out;
use crate::remediate::cluster::World;
use crate::remediate::task::Notice;
use crate::telemetry::Board;

/// How often an open case is looked at when no sample prompts it.
const TICK: Duration = Duration::from_secs(1);

/// Returns once `stopping` is notified and the jobs under way have finished.
pub async fn enforce(world: &impl World, board: &Board<Sampler>, stopping: &Notify, hear: impl Fn(&Notice)) {
    let mut news = board.sampler.verdicts.clone();
    // After a freeze or a stall, the last verdicts describe the past.
    let current = |verdicts: &Verdicts| clock::mono().saturating_sub(verdicts.at) <= max_gap(board.interval);
    let confirm = |suspect: &Suspect| {
        let verdicts = board.sampler.verdicts.borrow();
        let upheld = |now: &Suspect| now.violating && now.pod.uid == suspect.pod.uid && now.policy == suspect.policy;
        current(&verdicts) && verdicts.suspects.iter().any(upheld)
    };
    let mut jobs = FuturesUnordered::new();
    let mut stopped = false;
    while !stopped || !jobs.is_empty() {
        let idle = board.desk.borrow().is_idle();
        tokio::select! {
            Some(finished) = jobs.next() => board.desk.borrow_mut().finish(finished, clock::now()),
            Ok(()) = news.changed() => {}
            () = board.adopted.notified() => {}
            () = tokio::time::sleep(TICK), if !idle => {}
            () = stopping.notified() => stopped = true,
        }
        let notices = {
            let (mut desk, verdicts, now) = (board.desk.borrow_mut(), news.borrow_and_update(), clock::now());
            desk.review(if current(&verdicts) { &verdicts.suspects } else { &[] }, now);
            drop(verdicts);
            if !stopped {
                jobs.extend(desk.due(now).into_iter().map(|job| carry_out(world, job, &confirm)));
            }
            desk.take_notices()
        };
        for notice in &notices {
            board.note(notice);
            hear(notice);
        }
    }
}
