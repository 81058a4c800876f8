//! One candidate in the queue: its state, which task is due for it, and what has been reported of it.

use std::sync::Arc;
use std::time::Duration;

use super::pacing::{Work, retry_after};
use super::state::{EntryState, Event};
use crate::api::diagnosis::Verdict;
use crate::model::candidate::Candidate;
use crate::model::decision::{Decision, Outcome, REPEAT_EVENT_AFTER};
use crate::model::hold::{Hold, Reason};
use crate::model::units::Now;
use crate::remediate::attempt::Attempt;
use crate::remediate::cluster::store::HotMarker;
use crate::remediate::guards::local::{local_guards, swap_hold};
use crate::remediate::guards::log::logged;
use crate::remediate::task::Task;

/// A hold that goes back to an earlier reason gets a new Event, but no sooner than this after the last.
const CORRECT_EVENT_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct QueueEntry {
    pub attempt: Attempt,
    state: EntryState,
    pub marker: Option<HotMarker>,
    /// How many attempts found their verdict out of date.
    pub stale: u8,
    /// The reasons that have had their log line and Event, and the verdict on the pod then.
    reported: Vec<(&'static str, Verdict)>,
    /// The reason in its latest Event, and the time of that.
    last_event: Option<(&'static str, Duration)>,
}

impl QueueEntry {
    pub fn new(attempt: Attempt) -> QueueEntry {
        let state = EntryState::Waiting { due: Duration::ZERO };
        QueueEntry { attempt, state, marker: None, stale: 0, reported: Vec::new(), last_event: None }
    }

    pub fn state(&self) -> &EntryState {
        &self.state
    }

    pub fn is_attempting(&self) -> bool {
        matches!(self.state, EntryState::Attempting { .. })
    }

    pub fn apply(&mut self, event: Event, now: Duration) {
        self.state = std::mem::replace(&mut self.state, EntryState::Waiting { due: now }).after(event, now);
    }

    /// Takes the candidate as the latest sample found it.
    pub fn update(&mut self, candidate: &Candidate, dry_run: bool, now: Duration) {
        let old = std::mem::replace(&mut self.attempt.candidate, candidate.clone());
        let was_edited = !Arc::ptr_eq(&old.policy, &candidate.policy) && old.policy != candidate.policy;
        let has_begun = |fact: fn(&Candidate) -> bool| fact(candidate) && !fact(&old);
        let is_in_cooldown = matches!(self.state, EntryState::Held { lapses_at: Some(_), .. });
        if was_edited || is_in_cooldown && has_begun(Candidate::skips_cooldown) || has_begun(Candidate::counts_as_hot) {
            self.attempt.tries = 0;
            self.apply(Event::Hurried, now);
        }
        if std::mem::replace(&mut self.attempt.dry_run, dry_run) != dry_run {
            self.reported.clear();
            self.apply(Event::ModeChanged, now);
        }
        if old.pod.swap().is_some() && candidate.pod.swap().is_none() {
            self.apply(Event::PutBack, now);
        }
        if let (EntryState::Reaped { .. }, Some(kept @ Hold { reason: Reason::Kept, .. })) =
            (&self.state, swap_hold(&candidate.pod))
        {
            self.apply(Event::Reaped(Some(kept)), now);
        }
    }

    pub fn ask_local_guards(&mut self, now: Now) -> Option<Decision> {
        let candidate = Some(&self.attempt.candidate).filter(|candidate| candidate.violating)?;
        let hold = match (local_guards(&candidate.pod, &candidate.policy, now.wall), candidate.diagnosis_hold()) {
            // The diagnosis would hold this pod even if it were not spared, so the pod gets the advice of the
            // diagnosis's hold.
            (Err(hold), Some(next)) if hold.reason == Reason::Spared && !candidate.is_pending() => {
                Some(hold.with_advice(next.advice))
            }
            (local, by_diagnosis) => local.err().or(by_diagnosis),
        };
        if let Some(hold) = hold.as_ref().filter(|hold| self.state.hold() != Some(hold)) {
            let _ = self.attempt.span().in_scope(|| logged("local", Err::<(), _>(hold.clone())));
        }
        self.apply(Event::Sampled(hold), now.mono);
        self.report(now.mono)
    }

    /// What is due now, if anything, and since when.
    pub fn due_work(&self, now: Duration) -> Option<(Work, Duration)> {
        let is_violating = self.attempt.candidate.violating;
        let (work, due) = match &self.state {
            EntryState::Attempting { .. } | EntryState::Reaped { .. } => return None,
            EntryState::Waiting { due } | EntryState::Protected { due, .. } | EntryState::Held { due, .. }
                if self.needs_marker() =>
            {
                (if is_violating && self.attempt.tries > 0 { Work::Retry } else { Work::Marker }, *due)
            }
            EntryState::Waiting { due } if is_violating => (Work::Attempt, *due),
            // Only one entry of the node asks about a pause.
            EntryState::Held { hold, due, lapses_at } if is_violating => {
                let may_have_ended = hold.reason == Reason::Paused || lapses_at.is_some_and(|at| at <= now);
                (if may_have_ended { Work::Attempt } else { Work::Retry }, *due)
            }
            _ => return None,
        };
        (due <= now).then_some((work, due))
    }

    /// A protected replica that is hot is a sign of overload like any other.
    pub fn needs_marker(&self) -> bool {
        let candidate @ Candidate { pod, policy, .. } = &self.attempt.candidate;
        self.marker.is_none() && candidate.counts_as_hot() && !policy.spec.suspend && !pod.terminating
    }

    pub fn start(&mut self, now: Duration) -> Task {
        self.apply(Event::Started, now);
        if self.needs_marker() { Task::Mark(self.attempt.clone()) } else { Task::Reap(self.attempt.clone()) }
    }

    /// Takes the hold that its attempt ended in, and gives the time of the next try.
    pub fn set_hold(&mut self, hold: Hold, now: Duration) -> Duration {
        // A marker can fail before the pod violates, and that is no hold.
        let is_hold = self.attempt.candidate.violating || self.state.hold().is_some();
        let (hold, due) = self.hold_and_next_try(hold, now);
        self.apply(if is_hold { Event::Held { hold, due } } else { Event::Repeat { due } }, now);
        due
    }

    /// Holds the entry instead of starting the attempt that is due.
    pub fn postpone(&mut self, hold: Hold, now: Duration) {
        let (hold, due) = self.hold_and_next_try(hold, now);
        self.apply(Event::Postponed { hold, due }, now);
    }

    /// Chooses between the new hold and the present one, and counts a try.
    fn hold_and_next_try(&mut self, hold: Hold, now: Duration) -> (Hold, Duration) {
        let before = self.state.hold().cloned();
        let hold = before.clone().filter(|held| held.outlasts(&hold)).unwrap_or(hold);
        // A protected pod shows its own hold between two failures of its marker.
        if !self.needs_marker() && before.as_ref().is_some_and(|held| held.reason.name() != hold.reason.name()) {
            self.attempt.tries = 0;
        }
        let due = now + retry_after(&hold, &mut self.attempt);
        (hold, due)
    }

    pub fn has_reported(&self, reason: Reason) -> bool {
        self.reported.iter().any(|(known, _)| *known == reason.name())
    }

    /// The decision that tells of its present hold, unless that is known already.
    pub fn report(&mut self, now: Duration) -> Option<Decision> {
        let (EntryState::Protected { hold, .. } | EntryState::Held { hold, .. }) = &self.state else { return None };
        // A held pod that turns out to be a suspect or stuck is reported once more, so that its owners learn of that.
        let (reason, verdict) = (hold.reason.name(), self.attempt.candidate.verdict());
        let gravity = |verdict| [Verdict::Suspect, Verdict::Stuck].iter().position(|it| *it == verdict);
        let is_new = !self.reported.iter().any(|(known, then)| *known == reason && gravity(*then) >= gravity(verdict));
        let event_is_old = self.last_event.is_some_and(|(last, at)| {
            now >= at + if last == reason { REPEAT_EVENT_AFTER } else { CORRECT_EVENT_AFTER }
        });
        let outcome = match hold.reason {
            Reason::Terminating | Reason::Replacing | Reason::Kept => return None,
            reason if reason.is_undiagnosed() && self.attempt.candidate.is_pending() => return None,
            _ if is_new => Outcome::Held(hold.clone()),
            _ if event_is_old => Outcome::StillHeld(hold.clone()),
            _ => return None,
        };
        self.reported.extend(is_new.then_some((reason, verdict)));
        self.last_event = Some((reason, now));
        Some(self.attempt.decision(outcome))
    }
}
