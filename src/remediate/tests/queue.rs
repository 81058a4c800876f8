//! When the queue starts a task, and what it says of a held pod.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::api::evidence::Evidence;
use crate::api::units::Seconds;
use crate::fixtures::{at, candidate, policy, replica};
use crate::model::candidate::Candidate;
use crate::model::decision::Outcome;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::{Annotation, Pod};
use crate::model::units::Now;
use crate::remediate::queue::scheduler::{RemediationQueue, TasksAndDecisions};
use crate::remediate::task::{Finished, Task};
use crate::remediate::{Ending, HotMarker};

/// The reason shown after attempts that end in these holds, and how many decisions they gave.
fn shown_after(holds: [Hold; 2]) -> (Reason, usize) {
    let (pod, policy) = (Arc::new(replica("web", 0)), policy(json!({})));
    let candidates = [Candidate {
        pod,
        policy,
        violating: true,
        ending: None,
        is_also_enforced: false,
        evidence: Evidence::default(),
    }];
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

fn second(number: u64) -> Now {
    at(Duration::from_secs(number))
}

fn only_task(queue: &mut RemediationQueue, candidate: &Candidate, now: u64) -> Option<Task> {
    let mut tasks = queue.step(std::slice::from_ref(candidate), second(now)).tasks;
    assert!(tasks.len() <= 1, "{tasks:?}");
    tasks.pop()
}

#[test]
fn a_policy_that_is_enforced_in_the_middle_of_a_dry_attempt_gets_a_real_one() {
    let [dry, real] = [true, false].map(|dry_run| candidate(replica("web", 0), &policy(json!({"dryRun": dry_run}))));
    for ending in [Ending::AlreadyReported, Ending::Reaped { at: Default::default(), summary: None }] {
        let mut queue = RemediationQueue::new(false, Duration::from_secs(1));
        let Some(Task::Reap(attempt)) = only_task(&mut queue, &dry, 0) else { panic!("no attempt is due") };
        assert!(only_task(&mut queue, &real, 1).is_none());
        queue.finish(Finished::Attempt(attempt, ending), second(1));
        assert!(matches!(only_task(&mut queue, &real, 2), Some(Task::Reap(attempt)) if !attempt.dry_run));
    }
}

#[test]
fn after_an_undone_swap_the_pod_is_held_and_no_attempt_starts_while_it_looks_detached() {
    let restored = candidate(replica("web", 0), &policy(json!({"action": "Replace"})));
    let detached = candidate(Pod { swap: Annotation::Set(Box::default()), ..replica("web", 0) }, &restored.policy);
    let mut queue = RemediationQueue::new(false, Duration::from_secs(1));
    let Some(Task::Reap(attempt)) = only_task(&mut queue, &restored, 0) else { panic!("no attempt is due") };
    assert!(only_task(&mut queue, &detached, 1).is_none());
    let wait = Hold::new(Reason::SwapUndone, "").lapsing_in(Seconds(5));
    queue.finish(
        Finished::Attempt(attempt, Ending::Undone { cause: Hold::paused(), wait: Some(wait.clone().into()) }),
        second(1),
    );
    let TasksAndDecisions { tasks, decisions } = queue.next_step(second(1));
    let outcomes = Vec::from_iter(decisions.into_iter().map(|decision| decision.outcome));
    assert_eq!((tasks.len(), outcomes), (0, vec![Outcome::SwapUndone(Hold::paused()), Outcome::Held(wait)]));
    assert!(only_task(&mut queue, &detached, 20).is_none());
    assert!(only_task(&mut queue, &restored, 21).is_some());
}

#[test]
fn a_pod_that_turns_unready_still_waits_for_the_other_nodes_markers() {
    let ready = candidate(replica("web", 0), &policy(json!({"budget": {"maxHotPercent": 50}})));
    let unready = candidate(Pod { unready_since: Some(Timestamp::MAX), ..replica("web", 0) }, &ready.policy);
    assert!(unready.skips_cooldown());
    let mut queue = RemediationQueue::new(false, Duration::from_secs(1));
    let Some(Task::Mark(attempt)) = only_task(&mut queue, &ready, 0) else { panic!("no marker is due") };
    let marker = HotMarker { lease: "hot".into(), tag: "a".into(), keep_for: Duration::ZERO };
    queue.finish(Finished::Attempt(attempt, Ending::Marked(marker)), second(0));
    assert!(only_task(&mut queue, &unready, 3).is_none());
    assert!(only_task(&mut queue, &unready, 4).is_some());
}

#[test]
fn the_failing_marker_of_a_protected_pod_is_tried_ever_more_seldom() {
    let pod = Pod { ignore: Annotation::Set(true), ..replica("web", 0) };
    let ignored = candidate(pod, &policy(json!({"budget": {"maxHotPercent": 50}})));
    let (mut queue, mut tries) = (RemediationQueue::new(false, Duration::from_secs(1)), 0);
    for now in 0..120 {
        if let Some(Task::Mark(attempt)) = only_task(&mut queue, &ignored, now) {
            queue.finish(Finished::Attempt(attempt, Ending::Held(Hold::new(Reason::Unconfirmed, ""))), second(now));
            tries += 1;
        }
    }
    assert!((5..12).contains(&tries), "{tries}");
}
