//! Notices a pod that was called stuck or a suspect and then calmed down by itself, which shows that it was working.

use crate::model::candidate::{Candidate, HotPeriodEnding};
use crate::model::pod::Pod;
use crate::model::units::{MonoNanos, Nanos, SECOND};

/// A pod has calmed down once it has used less than half of its hot CPU use for this long.
const CALM_FOR: Nanos = 10 * SECOND;
/// A hot period that has ended stays a candidate for this many samples, because the queue can miss a sample.
pub(super) const SAMPLES_SHOWN: u8 = 5;

/// The longest time for which a pod was stuck, or else a suspect, since it was last calm.
#[derive(Debug)]
pub(super) struct StuckEpisode {
    candidate: Candidate,
    cores: f64,
    last_hot: MonoNanos,
    samples_shown: u8,
}

impl StuckEpisode {
    /// A pod can be stuck several times before it calms down. The longest episode is kept, which may be `earlier`.
    pub fn new(candidate: Candidate, earlier: Option<StuckEpisode>, cores: f64, now: MonoNanos) -> StuckEpisode {
        let rank = |candidate: &Candidate| (candidate.is_stuck(), candidate.stuck_for());
        let earlier = earlier.filter(|it| it.samples_shown == 0 && rank(&it.candidate) > rank(&candidate));
        let candidate = earlier.map_or(candidate, |earlier| earlier.candidate);
        let candidate = Candidate { violating: false, ending: Some(HotPeriodEnding::Recovered), ..candidate };
        StuckEpisode { candidate, cores, last_hot: now, samples_shown: 0 }
    }

    /// Takes a later sample, in which `cores` is absent if the pod was hot or not measured. Says whether the episode is
    /// still worth following: a pod that was restarted, resized or reaped has not calmed down by itself.
    pub fn follow(&mut self, pod: &Pod, cores: Option<f64>, now: MonoNanos) -> bool {
        if cores.is_none_or(|cores| cores > self.cores / 2.0) {
            self.last_hot = now;
            if self.samples_shown > 0 {
                return false;
            }
        }
        self.samples_shown += u8::from(now.since(self.last_hot) >= CALM_FOR);
        let is_the_same = pod.containers.starts_with(&self.candidate.pod.containers);
        is_the_same && !pod.terminating && pod.swap().is_none() && self.samples_shown <= SAMPLES_SHOWN
    }

    pub fn recovered(&self) -> Option<&Candidate> {
        (self.samples_shown > 0).then_some(&self.candidate)
    }
}
