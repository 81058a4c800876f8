//! Where a candidate stands in the queue, and every way in which that changes. Times
//! are on the agent's monotonic clock.

use std::time::Duration;

use crate::model::hold::{Hold, Reason};

#[derive(Debug)]
pub enum EntryState {
    /// Nothing is known to hold it. Its next task starts at `due`.
    Waiting { due: Duration },
    /// A guard that needs no request holds the pod. Such guards are asked again after every sample.
    Protected { hold: Hold, due: Duration },
    /// A task or a remedy is under way, so the entry stays even if the pod is no longer a candidate.
    Attempting { shown: Option<Hold> },
    /// An attempt ended in this hold, and the next starts at `due`. A cooldown ends by itself at `lapses_at`.
    Held { hold: Hold, due: Duration, lapses_at: Option<Duration> },
    /// The pod has been reaped, or reported by a dry run. It can still be there, and is then shown with a hold.
    Reaped { shown: Option<Hold> },
}

#[derive(Debug)]
pub enum Event {
    /// A sample found the pod in violation, and the local guards gave this answer.
    Sampled(Option<Hold>),
    /// Something has changed that may lift its hold, so it need not wait.
    Hurried,
    /// The policy has become a dry run, or is no longer one.
    ModeChanged,
    /// The pod has lost the annotation of its swap, so it is an ordinary replica again.
    PutBack,
    Started,
    /// Its remedy took a step, and shows this hold until the next.
    Stepped(Option<Hold>),
    /// Its attempt ended in this hold.
    Held {
        hold: Hold,
        due: Duration,
    },
    /// Its attempt is due, but the queue has no room for another remedy. No task was started.
    Postponed {
        hold: Hold,
        due: Duration,
    },
    /// Another entry's attempt ended in a hold that applies to this one too.
    Shared {
        hold: Hold,
        due: Duration,
    },
    /// Its attempt ended with no hold, and is to be repeated.
    Repeat {
        due: Duration,
    },
    Reaped(Option<Hold>),
}

impl EntryState {
    /// An event that cannot happen in this state panics in a debug build, and changes nothing in a release build.
    pub fn after(self, event: Event, now: Duration) -> EntryState {
        use EntryState::*;
        match (self, event) {
            (_, Event::Reaped(shown)) => Reaped { shown },
            (Reaped { .. }, Event::ModeChanged | Event::PutBack) => Waiting { due: now },
            (Held { due, .. }, Event::ModeChanged) => Waiting { due },

            (Waiting { due } | Protected { due, .. } | Held { due, .. }, Event::Sampled(Some(hold))) => {
                Protected { hold, due }
            }
            // The watch can show a swap for a moment after it was undone. The next attempt finds the hold again.
            (Protected { hold, .. }, Event::Sampled(None)) if hold.reason == Reason::Replacing => Waiting { due: now },
            (Protected { due, .. }, Event::Sampled(None)) => Waiting { due },

            (Waiting { .. }, Event::Hurried) => Waiting { due: now },
            (Protected { hold, .. }, Event::Hurried) => Protected { hold, due: now },
            (Held { hold, lapses_at, .. }, Event::Hurried) => {
                Held { hold, due: now, lapses_at: lapses_at.map(|_| now) }
            }

            (Protected { hold, .. } | Held { hold, .. }, Event::Started) => Attempting { shown: Some(hold) },
            (_, Event::Started) => Attempting { shown: None },
            (Attempting { .. }, Event::Stepped(shown)) => Attempting { shown },
            (Attempting { .. }, Event::Held { hold, due }) => EntryState::held(hold, due, now),
            (Attempting { .. }, Event::Repeat { due }) => Waiting { due },
            (Waiting { .. } | Protected { .. } | Held { .. }, Event::Postponed { hold, due }) => {
                EntryState::held(hold, due, now)
            }

            (Waiting { due: own }, Event::Shared { hold, due }) => EntryState::held(hold, due.max(own), now),
            // An entry keeps a different hold of its own, unless that hold has lapsed or was only another replica's
            // claim.
            (Held { hold: old, due: own, lapses_at }, Event::Shared { hold, due })
                if old.reason.name() == hold.reason.name()
                    || old.reason == Reason::TurnTaken
                    || lapses_at.is_some_and(|at| at <= now) =>
            {
                EntryState::held(hold, due.max(own), now)
            }

            // The local guards have no hold to lift.
            (state @ (Waiting { .. } | Held { .. }), Event::Sampled(None)) => state,
            // No task is waiting to start, so there is nothing to hold or to hurry.
            (
                state @ (Attempting { .. } | Reaped { .. }),
                Event::Sampled(_) | Event::Hurried | Event::Shared { .. },
            ) => state,
            // The entry's own hold takes precedence.
            (state @ (Protected { .. } | Held { .. }), Event::Shared { .. }) => state,
            // There is no reap, and no hold from the other mode, to forget.
            (state @ (Waiting { .. } | Protected { .. } | Attempting { .. }), Event::ModeChanged | Event::PutBack) => {
                state
            }
            (state @ Held { .. }, Event::PutBack) => state,
            // A remedy runs on after its pod was reaped under another policy, and the entry may have started anew since.
            (state, Event::Stepped(_)) => state,

            // Only an attempt that is under way can end, and only one that is due can be postponed.
            (state, event @ (Event::Held { .. } | Event::Repeat { .. } | Event::Postponed { .. })) => {
                debug_assert!(false, "{event:?} cannot happen to an entry that is {state:?}");
                state
            }
        }
    }

    fn held(hold: Hold, due: Duration, now: Duration) -> EntryState {
        let cooldown = hold.lapses_in.filter(|_| matches!(hold.reason, Reason::Cooldown | Reason::KillLoop));
        EntryState::Held { lapses_at: cooldown.map(|left| now + left.duration()), hold, due }
    }

    pub fn hold(&self) -> Option<&Hold> {
        match self {
            EntryState::Waiting { .. } => None,
            EntryState::Protected { hold, .. } | EntryState::Held { hold, .. } => Some(hold),
            EntryState::Attempting { shown } | EntryState::Reaped { shown } => shown.as_ref(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg_attr(debug_assertions, should_panic(expected = "cannot happen"))]
    fn an_impossible_event_fails_only_a_debug_build() {
        let state = EntryState::Reaped { shown: None }.after(Event::Repeat { due: Duration::ZERO }, Duration::ZERO);
        assert!(matches!(state, EntryState::Reaped { .. }));
    }
}
