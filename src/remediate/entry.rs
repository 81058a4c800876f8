//! One candidate in the queue: what holds it, when to try again, and what has been reported of it.

use std::time::Duration;

use super::guards::logged;
use super::local_guards::local_guards;
use super::store::HotMarker;
use super::task::{Attempt, Task};
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::decision::{Decision, Outcome};
use crate::model::hold::{Hold, Reason};
use crate::model::units::Now;
use crate::text::digest;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Its next task starts when it is due.
    Waiting,
    /// A task or a remedy is under way, so the entry stays even if the pod is no longer a candidate.
    Running,
    /// The pod has been reaped, or reported by the dry run that this entry is.
    Reaped,
}

#[derive(Debug)]
pub struct Entry {
    pub attempt: Attempt,
    pub phase: Phase,
    /// From the local guards, which are asked again on every pass.
    local_hold: Option<Hold>,
    /// From the last attempt.
    hold: Option<Hold>,
    /// The reasons that have had their log line and Event.
    reported: Vec<Reason>,
    pub due: Duration,
    pub marker: Option<HotMarker>,
    pub mark_due: Duration,
    /// How many attempts found their verdict out of date.
    pub stale: u8,
}

impl Entry {
    pub fn new(candidate: &Candidate, dry_run: bool) -> Entry {
        Entry {
            attempt: Attempt { candidate: candidate.clone(), dry_run, workload: None, tries: 0, preflight: false },
            phase: Phase::Waiting,
            local_hold: None,
            hold: None,
            reported: Vec::new(),
            due: Duration::ZERO,
            marker: None,
            mark_due: Duration::ZERO,
            stale: 0,
        }
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.local_hold.as_ref().or(self.hold.as_ref())
    }

    pub fn has_reported(&self, reason: Reason) -> bool {
        self.reported.contains(&reason)
    }

    /// Takes the candidate as the latest sample found it. An edit to its policy makes it due at once.
    pub fn update(&mut self, candidate: &Candidate, dry_run: bool, now: Now) {
        if self.attempt.candidate.policy != candidate.policy {
            (self.due, self.attempt.tries) = (now.mono, 0);
        }
        if self.attempt.dry_run != dry_run {
            (self.attempt.dry_run, self.hold) = (dry_run, None);
            self.reported.clear();
            if self.phase == Phase::Reaped {
                self.phase = Phase::Waiting;
            }
        }
        if self.phase == Phase::Reaped && candidate.pod.swap().is_some_and(|swap| swap.kept_until.is_some()) {
            self.hold = local_guards(&candidate.pod, &candidate.policy, now.wall).err();
        }
        self.attempt.candidate = candidate.clone();
    }

    /// Shows this hold, but writes no log line or Event for it.
    pub fn show(&mut self, hold: Option<Hold>) {
        (self.hold, self.local_hold) = (hold, None);
    }

    pub fn set_reaped(&mut self, dry_run: bool) {
        (self.phase, self.local_hold) = (Phase::Reaped, None);
        self.hold = dry_run.then(|| Hold::new(Reason::DryRun, "it would have been reaped, but this is a dry run"));
    }

    pub fn next_task(&mut self, now: Now, decisions: &mut Vec<Decision>) -> Option<Task> {
        let Candidate { pod, policy, violating, .. } = self.attempt.candidate.clone();
        if violating {
            let hold = local_guards(&pod, &policy, now.wall).err().or(self.attempt.candidate.diagnosis_hold());
            if let Some(hold) = hold.as_ref().filter(|hold| self.local_hold.as_ref() != Some(hold)) {
                let _span = self.attempt.span().entered();
                let _ = logged("local", Err::<(), _>(hold.clone()));
                self.report(hold, decisions);
                // The watch can show a swap for a moment after it was undone.
                self.hold.take_if(|_| hold.reason != Reason::Replacing);
            }
            self.local_hold = hold;
        }
        // A protected replica that is hot is a sign of overload like any other.
        let counted = self.attempt.candidate.counts_as_hot() && !policy.spec.suspend && !pod.terminating;
        if counted && self.marker.is_none() {
            (self.mark_due <= now.mono).then(|| Task::Mark(self.attempt.clone()))
        } else {
            (violating && self.local_hold.is_none() && self.due <= now.mono).then(|| Task::Reap(self.attempt.clone()))
        }
    }

    /// Takes the hold that a task ended in, and gives the time until the next try.
    pub fn set_hold(&mut self, hold: Hold, decisions: &mut Vec<Decision>) -> Duration {
        let hold = self.hold.clone().filter(|held| held.outlasts(&hold)).unwrap_or(hold);
        if self.hold.as_ref().is_some_and(|held| held.reason != hold.reason) {
            self.attempt.tries = 0;
        }
        let wait = match (hold.lapses_in, hold.reason) {
            // At least once a minute, as someone may have deleted the Lease.
            (Some(seconds), _) => seconds.clamp(Seconds(1), Seconds(60)).duration(),
            // Only a person can fix this, so asking often is no use.
            (None, Reason::ConflictingBudgets) => Duration::from_secs(300),
            (None, Reason::Paused | Reason::Cooldown | Reason::NotReady) => self.backoff(Seconds(8)),
            (None, _) => self.backoff(Seconds(30)),
        };
        if self.attempt.candidate.violating || self.hold.is_some() {
            self.report(&hold, decisions);
            self.hold = Some(hold);
        }
        wait
    }

    fn report(&mut self, hold: &Hold, decisions: &mut Vec<Decision>) {
        if !self.has_reported(hold.reason)
            && !matches!(hold.reason, Reason::Terminating | Reason::Replacing | Reason::Kept)
        {
            self.reported.push(hold.reason);
            decisions.push(self.attempt.decision(Outcome::Held(hold.clone())));
        }
    }

    /// Doubles from a second up to `most`, less up to a quarter so that nodes drift apart. The quarter
    /// comes from the pod's UID and not from chance, so that a replay always gives the same result.
    pub fn backoff(&mut self, most: Seconds) -> Duration {
        let tries = self.attempt.tries;
        self.attempt.tries = tries.saturating_add(1);
        let spread = (digest(&[&tries.to_string(), &self.attempt.candidate.pod.uid]) % 250) as u32;
        Seconds(1 << tries.min(16)).min(most).duration() * (1000 - spread) / 1000
    }
}
