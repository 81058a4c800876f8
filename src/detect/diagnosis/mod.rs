//! Tells a stuck pod from a busy one. `docs/diagnosis.md` lists the signs, and what fools them.
//!
//! A pod's observations go into its [`History`]. [`diagnose`] compares the latest stretch of heat
//! with the calm before it.

mod connections;
mod history;
mod hot_pace;
mod rule;
mod schedule;
mod stretch;
mod threads;

pub use self::history::History;
pub use self::hot_pace::HotGaps;
pub use self::schedule::{Heat, Schedule, calm_round};
use self::stretch::Stretch;
use crate::api::diagnosis::{Diagnosis, Verdict};
use crate::model::pod::Pod;
use crate::model::units::SECOND;

/// Until `forSeconds` has passed, a pod is judged over the time that it has been hot, but over no less than this.
const SHORTEST_EARLY_WINDOW: u64 = 20 * SECOND;

/// One policy's view of a hot pod. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    pub pod: &'a Pod,
    /// The containers that the policy judges, and the one among them that used the most.
    pub containers: &'a [usize],
    pub hottest_container: Option<usize>,
    /// The policy's `forSeconds`.
    pub window: u64,
    /// Whether the pod has been hot for that long.
    pub window_has_passed: bool,
    /// When the latest sample was taken, and the time since the one before it.
    pub now: u64,
    pub sample_length: u64,
}

impl Question<'_> {
    /// As much of `forSeconds` as counts for now. A gap in the observations never shortens it for a pod that can be reaped.
    fn window_so_far(&self, history: &History) -> u64 {
        if self.window_has_passed {
            self.window
        } else {
            self.window.min(history.observed_hot_for().max(SHORTEST_EARLY_WINDOW))
        }
    }
}

/// One pod's diagnoses after one sample, so that policies that ask the same question share the work.
#[derive(Default)]
pub struct Diagnoses<'a>(Vec<(Question<'a>, Diagnosis)>);

impl<'a> Diagnoses<'a> {
    pub fn get(&mut self, history: &History, question: Question<'a>) -> Diagnosis {
        let key = |question: &Question<'a>| {
            (question.window_so_far(history), question.hottest_container, question.containers)
        };
        if let Some((_, known)) = self.0.iter().find(|(asked, _)| key(asked) == key(&question)) {
            return known.clone();
        }
        let diagnosis = diagnose(history, &question);
        self.0.push((question, diagnosis.clone()));
        diagnosis
    }
}

pub fn diagnose(history: &History, question: &Question) -> Diagnosis {
    let oldest = question
        .now
        .saturating_sub((2 * hot_pace::MAX_HOT_GAP).saturating_add(question.sample_length.saturating_mul(3)));
    let stretch = Stretch::latest(history, question.window_so_far(history), question.sample_length, oldest);
    let (mut verdict, mut reason) = match &stretch {
        _ if question.pod.host_network => {
            (Verdict::Unknown, "it uses the host's network, where its traffic cannot be told apart".into())
        }
        Ok(stretch) => rule::judge(stretch, question.pod),
        Err(cause) => (Verdict::Unknown, cause.clone()),
    };
    let stretch = stretch.ok().filter(|stretch| stretch.length > 0);
    let threads = stretch.as_ref().map_or(&[][..], |stretch| &stretch.threads);
    let hottest = threads.iter().find_map(|thread| thread.details.as_ref()).map(|details| details.container);
    if verdict == Verdict::Stuck && hottest.is_some_and(|index| !question.containers.contains(&index)) {
        (verdict, reason) = (Verdict::Unknown, "its hottest thread is in a container that is judged apart".into());
    }
    let container = hottest.or(question.hottest_container).and_then(|index| question.pod.containers.get(index));
    let traffic = stretch.as_ref().filter(|_| !question.pod.host_network);
    Diagnosis {
        verdict,
        reason,
        container: container.map(|container| container.name.clone()),
        image: container.and_then(|container| container.image.clone()),
        threads: threads.iter().filter_map(threads::ThreadShare::evidence).take(5).collect(),
        calm_sent_bytes_per_second: traffic.and_then(|stretch| Some(stretch.calm?.rates.sent.round() as u64)),
        hot_sent_bytes_per_second: traffic.map(|stretch| stretch.rates.sent.round() as u64),
    }
}
