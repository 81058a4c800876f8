//! What the queue says of a held pod.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::api::evidence::Evidence;
use crate::api::units::Seconds;
use crate::fixtures::{at, candidate, policy, replica};
use crate::model::candidate::Candidate;
use crate::model::decision::Outcome;
use crate::model::hold::{Hold, Reason};
use crate::remediate::Ending;
use crate::remediate::queue::scheduler::RemediationQueue;
use crate::remediate::task::{Finished, Task};

/// The reason shown after attempts that end in these holds, and how many decisions they gave.
fn shown_after(holds: [Hold; 2]) -> (Reason, usize) {
    let (pod, policy) = (Arc::new(replica("web", 0)), policy(json!({})));
    let candidates = [Candidate { pod, policy, violating: true, evidence: Evidence::default() }];
    let mut queue = RemediationQueue::new(false, Duration::from_secs(1));
    let mut decisions = 0;
    for (minute, hold) in (0..).zip(holds) {
        let now = at(Duration::from_secs(60 * minute));
        let Some(Task::Reap(attempt)) = queue.step(&candidates, now).tasks.pop() else { panic!("no attempt is due") };
        queue.finish(Finished::Attempt(attempt, Ending::Held(hold)), now);
        decisions += queue.step(&candidates, now).decisions.len();
    }
    (queue.holds().next().unwrap().1.reason, decisions)
}

#[test]
fn a_turn_that_may_be_given_back_does_not_hide_what_the_replicas_showed() {
    let contested = || Hold::new(Reason::TurnTaken, "it is the turn of another");
    let cooldown = || Hold::new(Reason::Cooldown, "").lapsing_in(Seconds(30));
    for reason in [Reason::Overload, Reason::NotReady, Reason::Spared] {
        assert_eq!(shown_after([Hold::new(reason, ""), contested()]), (reason, 1));
        assert_eq!(shown_after([Hold::new(reason, ""), cooldown()]), (Reason::Cooldown, 2));
    }
    assert_eq!(shown_after([Hold::new(Reason::Paused, ""), contested()]), (Reason::TurnTaken, 2));
    assert_eq!(shown_after([contested(), cooldown()]), (Reason::Cooldown, 1), "both are reported as cooldown");
}

#[test]
fn the_latest_event_of_a_held_pod_has_its_present_reason_and_never_expires() {
    let candidates = [candidate(replica("web", 0), &policy(json!({})))];
    let (mut queue, mut events) = (RemediationQueue::new(false, Duration::from_secs(1)), Vec::new());
    for minute in 0..100 {
        let now = at(Duration::from_secs(60 * minute));
        let step = queue.step(&candidates, now);
        let reason = if minute == 2 { Reason::Unconfirmed } else { Reason::DisruptionBudget };
        for task in step.tasks {
            let Task::Reap(attempt) = task else { panic!("{task:?}") };
            queue.finish(Finished::Attempt(attempt, Ending::Held(Hold::new(reason, ""))), now);
        }
        for decision in step.decisions.into_iter().chain(queue.next_step(now).decisions) {
            let is_repeat = matches!(decision.outcome, Outcome::StillHeld(_));
            events.push((minute, decision.cause().unwrap().reason.name(), is_repeat));
        }
    }
    let budget = "disruption_budget";
    assert_eq!(
        events,
        [(0, budget, false), (2, "unconfirmed", false), (3, budget, true), (48, budget, true), (93, budget, true)]
    );
}
