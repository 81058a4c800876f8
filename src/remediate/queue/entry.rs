//! One candidate in the queue: what holds it, when to try again, and what has been reported of it.

use std::sync::Arc;
use std::time::Duration;

use super::pacing::Work;
use crate::api::units::Seconds;
use crate::model::candidate::Candidate;
use crate::model::decision::{Decision, Outcome};
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Workload;
use crate::model::units::Now;
use crate::remediate::cluster::store::HotMarker;
use crate::remediate::guards::local::local_guards;
use crate::remediate::guards::replicas::logged;
use crate::remediate::task::{Attempt, Task};
use crate::text::digest;

/// An Event lasts an hour, and its write can be put off by ten minutes.
const REPEAT_EVENT_AFTER: Duration = Duration::from_secs(45 * 60);
/// A hold that goes back to an earlier reason gets a new Event, but no sooner than this after the last.
const CORRECT_EVENT_AFTER: Duration = Duration::from_secs(60);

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
    /// When the cooldown behind that hold ends.
    lapses_at: Option<Duration>,
    /// The reasons that have had their log line and Event, and whether the pod was stuck then.
    reported: Vec<(Reason, bool)>,
    /// The reason in its latest Event, and the time of that.
    last_event: Option<(Reason, Duration)>,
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
            lapses_at: None,
            reported: Vec::new(),
            last_event: None,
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
        self.reported.iter().any(|(known, _)| *known == reason)
    }

    /// Takes the candidate as the latest sample found it. It is due at once if its policy was edited, or if it
    /// no longer has to wait for the cooldown.
    pub fn update(&mut self, candidate: &Candidate, dry_run: bool, now: Now) {
        let policy = &self.attempt.candidate.policy;
        if !Arc::ptr_eq(policy, &candidate.policy) && *policy != candidate.policy {
            (self.due, self.attempt.tries) = (now.mono, 0);
        }
        if candidate.skips_cooldown() && !self.attempt.candidate.skips_cooldown() && self.lapses_at.is_some() {
            (self.due, self.lapses_at) = (now.mono, Some(now.mono));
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

    pub fn ask_local_guards(&mut self, now: Now, decisions: &mut Vec<Decision>) {
        let candidate = &self.attempt.candidate;
        if !candidate.violating {
            return;
        }
        let hold = local_guards(&candidate.pod, &candidate.policy, now.wall).err().or(candidate.diagnosis_hold());
        if let Some(hold) = hold.as_ref().filter(|hold| self.local_hold.as_ref() != Some(hold)) {
            let _span = self.attempt.span().entered();
            let _ = logged("local", Err::<(), _>(hold.clone()));
            // The watch can show a swap for a moment after it was undone.
            self.hold.take_if(|_| hold.reason != Reason::Replacing);
        }
        self.local_hold = hold;
        if let Some(hold) = self.hold().cloned() {
            self.report(&hold, now.mono, decisions);
        }
    }

    /// What is due now, if anything.
    pub fn due_work(&self, now: Duration) -> Option<Work> {
        let (work, due) = match &self.hold {
            _ if self.phase != Phase::Waiting => return None,
            hold if self.needs_marker() => (
                if hold.is_some() && self.mark_due > Duration::ZERO { Work::Retry } else { Work::Marker },
                self.mark_due,
            ),
            _ if !self.attempt.candidate.violating || self.local_hold.is_some() => return None,
            // Only one entry of the node asks about a pause.
            Some(hold) if hold.reason != Reason::Paused && self.lapses_at.is_none_or(|at| at > now) => {
                (Work::Retry, self.due)
            }
            _ => (Work::Attempt, self.due),
        };
        (due <= now).then_some(work)
    }

    /// A protected replica that is hot is a sign of overload like any other.
    fn needs_marker(&self) -> bool {
        let candidate @ Candidate { pod, policy, .. } = &self.attempt.candidate;
        self.marker.is_none() && candidate.counts_as_hot() && !policy.spec.suspend && !pod.terminating
    }

    pub fn task(&self) -> Task {
        if self.needs_marker() { Task::Mark(self.attempt.clone()) } else { Task::Reap(self.attempt.clone()) }
    }

    /// Takes the hold that a task ended in, and gives the time of the next try.
    pub fn set_hold(&mut self, hold: Hold, now: Duration, decisions: &mut Vec<Decision>) -> Duration {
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
        let wait = self.spread(&hold, wait);
        if self.attempt.candidate.violating || self.hold.is_some() {
            self.keep(hold, now, decisions);
        }
        now + wait
    }

    /// When the replicas of a large workload are all held at once, their agents must not all come back at once.
    fn spread(&self, hold: &Hold, wait: Duration) -> Duration {
        let Some(replicas) = self.attempt.workload.as_ref().and_then(Workload::many_replicas) else { return wait };
        let seconds = |most: i64| Seconds(i64::from(replicas).min(most)).duration();
        match (hold.reason, hold.lapses_in) {
            // Another replica has the turn, and if it is reaped a cooldown follows anyway.
            (Reason::Cooldown, None) => {
                let cooldown = self.attempt.candidate.policy.spec.budget.cooldown_seconds;
                wait.max(self.part_of(seconds(cooldown.0.min(60))))
            }
            // One of them still comes back within about 10 ms of the end of the cooldown.
            (Reason::Cooldown | Reason::KillLoop, Some(_)) => wait + self.part_of(seconds(6000) / 100),
            (Reason::Overload, _) => wait.max(seconds(60) / 2 - self.part_of(seconds(60) / 8)),
            _ => wait,
        }
    }

    /// Takes over the hold that another entry's attempt ended in, unless a different hold of its own still stands.
    pub fn share_hold(&mut self, hold: &Hold, due: Duration, now: Duration, decisions: &mut Vec<Decision>) {
        let is_free = self.phase == Phase::Waiting && self.attempt.candidate.violating && self.local_hold.is_none();
        let awaits_another_claim = |held: &Hold| held.reason == Reason::Cooldown && held.lapses_in.is_none();
        let has_lapsed = self.lapses_at.is_some_and(|at| at <= now);
        let gives_way = |held: &Hold| held.reason == hold.reason || awaits_another_claim(held) || has_lapsed;
        if is_free && self.hold.as_ref().is_none_or(gives_way) {
            self.keep(hold.clone(), now, decisions);
            self.due = self.due.max(due);
        }
    }

    /// Makes it due at once, if it is held for this reason.
    pub fn end_wait(&mut self, reason: Reason, now: Duration) {
        if self.hold.as_ref().is_some_and(|hold| hold.reason == reason) {
            self.due = now;
        }
    }

    fn keep(&mut self, hold: Hold, now: Duration, decisions: &mut Vec<Decision>) {
        self.report(&hold, now, decisions);
        let is_cooldown = matches!(hold.reason, Reason::Cooldown | Reason::KillLoop);
        self.lapses_at = hold.lapses_in.filter(|_| is_cooldown).map(|left| now + left.duration());
        self.hold = Some(hold);
    }

    fn report(&mut self, hold: &Hold, now: Duration, decisions: &mut Vec<Decision>) {
        // A held pod that turns out to be stuck is reported once more, so that its owners learn of that.
        let is_stuck = self.attempt.candidate.is_stuck();
        let is_new =
            !self.reported.iter().any(|(reason, was_stuck)| *reason == hold.reason && (*was_stuck || !is_stuck));
        let event_is_old = self.last_event.is_some_and(|(reason, at)| {
            now >= at + if reason == hold.reason { REPEAT_EVENT_AFTER } else { CORRECT_EVENT_AFTER }
        });
        let outcome = match hold.reason {
            Reason::Terminating | Reason::Replacing | Reason::Kept => return,
            _ if is_new => Outcome::Held(hold.clone()),
            _ if event_is_old => Outcome::StillHeld(hold.clone()),
            _ => return,
        };
        self.reported.extend(is_new.then_some((hold.reason, is_stuck)));
        self.last_event = Some((hold.reason, now));
        decisions.push(self.attempt.decision(outcome));
    }

    /// Doubles from a second up to `most`, less up to a quarter so that nodes drift apart.
    pub fn backoff(&mut self, most: Seconds) -> Duration {
        let wait = Seconds(1 << self.attempt.tries.min(16)).min(most).duration();
        let wait = wait - self.part_of(wait / 4);
        self.attempt.tries = self.attempt.tries.saturating_add(1);
        wait
    }

    /// The part comes from the pod's UID and not from chance, so that a replay always gives the same result.
    fn part_of(&self, whole: Duration) -> Duration {
        whole * (digest(&[&self.attempt.tries.to_string(), &self.attempt.candidate.pod.uid]) % 250) as u32 / 250
    }
}
