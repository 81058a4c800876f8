//! Weighs the signs. This is the only place that says stuck, working or unknown.

use super::doubt::Doubt;
use super::history::{HeldSign, History, HotHistory};
use super::signs::ProgressSign;
use super::threads::ThreadUse;
use crate::api::diagnosis::{Diagnosis, Verdict};
use crate::detect::series::JITTER;
use crate::model::pod::Pod;
use crate::model::units::{MonoNanos, Nanos, SECOND, seconds};
use crate::text::span;

/// A sign of progress counts for this long, as a pod with long pieces of work does not show one in every step.
const PROGRESS_COUNTS_FOR: Nanos = 30 * SECOND;
/// Users are told to set `forSeconds` to three times their longest piece of work. A full node slows that work down, so a
/// sign must also hold until the pod has had the CPU time for it.
const PIECES_OF_WORK_IN_A_WINDOW: f64 = 3.0;
const THREADS_SHOWN: usize = 5;

/// One policy's view of a hot pod.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    pub pod: &'a Pod,
    /// The containers that the policy judges, and the one among them that used the most.
    pub containers: &'a [usize],
    pub hottest_container: Option<usize>,
    /// The policy's `forSeconds`.
    pub window: Nanos,
    /// What those containers would use if the node let them.
    pub wanted_cores: f64,
    pub now: MonoNanos,
}

enum Weighed {
    Stuck(HeldSign, Nanos),
    NotYetStuck { held: HeldSign, held_for: Nanos, needs: Nanos },
    Working(ProgressSign),
    Unknown(Doubt),
}

fn weigh(heat: &HotHistory, question: &Question) -> Weighed {
    let held_for = |held: &HeldSign| heat.latest.at.saturating_sub(held.since());
    let cpu_time_needed = question.window as f64 / PIECES_OF_WORK_IN_A_WINDOW * question.wanted_cores.min(1.0);
    let needs = |held: &HeldSign| held.needs(question.window).max(held.time_to_get(cpu_time_needed, heat.latest.at));
    let left = |held: &HeldSign| needs(held).saturating_sub(held_for(held) + JITTER);
    let nearest = heat.signs.iter().filter(|held| held.finding.is_confirmed).min_by_key(|held| left(held));
    let progress = heat.progress.filter(|(_, at)| heat.latest.at.saturating_sub(*at) <= PROGRESS_COUNTS_FOR);
    let is_elsewhere = hottest_container(heat).is_some_and(|index| !question.containers.contains(&index));
    match (nearest, progress) {
        _ if question.pod.host_network => Weighed::Unknown(Doubt::HostNetwork),
        (Some(_), _) if is_elsewhere => Weighed::Unknown(Doubt::OtherContainer),
        (Some(held), _) if left(held) == 0 => Weighed::Stuck(*held, held_for(held)),
        (Some(held), _) => Weighed::NotYetStuck { held: *held, held_for: held_for(held), needs: needs(held) },
        (None, Some((sign, _))) => Weighed::Working(sign),
        (None, None) => Weighed::Unknown(heat.doubt.clone()),
    }
}

fn hottest_container(heat: &HotHistory) -> Option<usize> {
    heat.hottest.iter().find_map(|thread| thread.details.as_ref()).map(|details| details.container)
}

pub fn diagnose(history: &History, question: &Question) -> Diagnosis {
    let heat = history.heat_at(question.now);
    let weighed = match (heat, &history.failure) {
        (Some(heat), _) => weigh(heat, question),
        (None, Some(cause)) => Weighed::Unknown(Doubt::Unreadable(cause.clone())),
        (None, None) => Weighed::Unknown(Doubt::NotObserved),
    };
    let container = heat.and_then(hottest_container).or(question.hottest_container);
    let container = container.and_then(|index| question.pod.containers.get(index));
    let traffic = heat.filter(|_| !question.pod.host_network);
    let threads = heat.iter().flat_map(|heat| &heat.hottest).filter_map(ThreadUse::evidence);
    Diagnosis {
        container: container.map(|container| container.name.clone()),
        image: container.and_then(|container| container.image.clone()),
        threads: threads.take(THREADS_SHOWN).collect(),
        stack: history.stack(question.now),
        calm_sent_bytes_per_second: traffic.and_then(|heat| Some(heat.past?.calm?.sent.round() as u64)),
        hot_sent_bytes_per_second: traffic.and_then(|heat| Some(heat.rates?.sent.round() as u64)),
        ..in_words(weighed, question.window)
    }
}

fn in_words(weighed: Weighed, window: Nanos) -> Diagnosis {
    let of_sign = |HeldSign { finding, .. }: HeldSign, held_for: Nanos| Diagnosis {
        reason: finding.sign.sentence(&span(seconds(held_for))),
        sign: Some(finding.sign.name().into()),
        sign_seconds: Some(seconds(held_for).round() as u64),
        ..Diagnosis::default()
    };
    match weighed {
        Weighed::Stuck(held, held_for) => Diagnosis { verdict: Verdict::Stuck, ..of_sign(held, held_for) },
        Weighed::NotYetStuck { held, held_for, needs } => {
            let so_far = of_sign(held, held_for);
            let why = if needs > held.needs(window) { ", as it gets so little CPU time" } else { "" };
            let reason = format!("{}; that counts as stuck after {}{why}", so_far.reason, span(seconds(needs)));
            Diagnosis { reason, advice: Some("Wait."), ..so_far }
        }
        Weighed::Working(sign) => Diagnosis {
            verdict: Verdict::Working,
            reason: sign.sentence(),
            sign: Some(sign.name().into()),
            ..Diagnosis::default()
        },
        Weighed::Unknown(doubt) => {
            let (reason, advice) = doubt.words();
            Diagnosis { reason: reason.into(), advice: Some(advice), ..Diagnosis::default() }
        }
    }
}
