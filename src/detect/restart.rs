//! Keeps a hot pod's evidence, in case its container is killed before any policy acts. A liveness probe usually does that.

use super::recovery::SAMPLES_SHOWN;
use crate::model::candidate::{Candidate, HotPeriodEnding};
use crate::model::pod::Pod;
use crate::model::reading::CounterDelta;
use crate::model::units::{MonoNanos, Nanos, SECOND};

/// Many programs are hot for a moment as they start or stop. The first stack also takes about this long.
pub(super) const HOT_FOR_AT_LEAST: Nanos = 5 * SECOND;
/// A container that goes on running for this long after it was hot has calmed down.
const CALM_AFTER: Nanos = 5 * SECOND;
/// The kubelet's status can say this much later than the cgroup that a container has ended.
const STATUS_LAG: Nanos = 15 * SECOND;

#[derive(Debug)]
pub(super) enum LastEvidence {
    /// As of the latest sample in which the pod was hot, with the index of its hottest container.
    Hot {
        candidate: Candidate,
        container: usize,
        at: MonoNanos,
    },
    Restarted {
        candidate: Candidate,
        samples_shown: u8,
    },
}

impl LastEvidence {
    /// A process that is being killed gives no stack. The `earlier` diagnosis is then kept, as it has the location.
    pub fn hot(
        mut candidate: Candidate,
        container: usize,
        at: MonoNanos,
        earlier: Option<LastEvidence>,
    ) -> LastEvidence {
        match earlier {
            Some(restarted @ LastEvidence::Restarted { .. }) => return restarted,
            Some(LastEvidence::Hot { candidate: then, container: same, .. })
                if same == container && candidate.location().is_empty() && !then.location().is_empty() =>
            {
                candidate.evidence.diagnosis = then.evidence.diagnosis;
            }
            _ => {}
        }
        LastEvidence::Hot { candidate, container, at }
    }

    /// Takes the pod's new status. A pod that is being deleted has not restarted, nor has a Job's container that succeeds.
    pub fn after_change(self, pod: &Pod) -> Option<LastEvidence> {
        let LastEvidence::Hot { candidate, container: index, .. } = &self else { return Some(self) };
        let (then, now) = candidate.pod.containers.get(*index).zip(pod.containers.get(*index))?;
        if now.running && now.id == then.id {
            return Some(self);
        }
        let has_succeeded = pod.runs_to_completion && now.last_exit.is_none_or(|exit| exit.code == 0);
        let ending = Some(HotPeriodEnding::Restarted { container: now.name.clone(), exit: now.last_exit });
        let candidate = Candidate { violating: false, ending, ..candidate.clone() };
        (!pod.terminating && !has_succeeded).then_some(LastEvidence::Restarted { candidate, samples_shown: 0 })
    }

    /// Takes the next sample, with the deltas of the pod's cgroups. A container that has ended has none.
    pub fn has_expired(&mut self, now: MonoNanos, deltas: &[Option<CounterDelta>]) -> bool {
        match self {
            LastEvidence::Hot { container, at, .. } => {
                let still_runs = deltas.get(*container + 1).is_some_and(Option::is_some);
                now.since(*at) > if still_runs { CALM_AFTER } else { STATUS_LAG }
            }
            LastEvidence::Restarted { samples_shown, .. } => {
                *samples_shown += 1;
                *samples_shown > SAMPLES_SHOWN
            }
        }
    }

    pub fn restarted(&self) -> Option<&Candidate> {
        if let LastEvidence::Restarted { candidate, .. } = self { Some(candidate) } else { None }
    }
}
