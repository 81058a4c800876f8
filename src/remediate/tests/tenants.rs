//! What one namespace can make the queue do, and what it cannot.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::api::units::Seconds;
use crate::fixtures::{EPOCH, at, candidate, named_policy, policy, replica};
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::model::pod::Pod;
use crate::model::policy::{Policy, PolicyId};
use crate::model::units::ServerTime;
use crate::remediate::attempt::Attempt;
use crate::remediate::budget::workload::{ReapRecord, WorkloadBudget};
use crate::remediate::cluster::store::HotMarker;
use crate::remediate::queue::scheduler::RemediationQueue;
use crate::remediate::queue::shared_holds::applies;
use crate::remediate::task::{Finished, Task};
use crate::remediate::{Ending, ReplicaCount};

fn attempt(pod: Pod, policy: &Arc<Policy>, dry_run: bool) -> Attempt {
    Attempt::new(candidate(pod, policy), dry_run)
}

fn cluster_policy() -> Arc<Policy> {
    Arc::new(Policy { id: PolicyId::cluster("all"), uid: "all".into(), ..Policy::clone(&policy(json!({}))) })
}

/// So many unrelated pods, each under so many policies.
fn tenant(pods: u32, policies: u32) -> Vec<Candidate> {
    let policies = Vec::from_iter((0..policies).map(|index| named_policy(&format!("p{index}"), json!({}))));
    let pod = |index| Pod { labels: [("app".into(), format!("{index}"))].into(), ..replica(&format!("w{index}"), 0) };
    (0..pods).flat_map(|index| policies.iter().map(move |policy| candidate(pod(index), policy))).collect()
}

fn queue() -> RemediationQueue {
    let mut queue = RemediationQueue::new(false, Duration::from_secs(1));
    queue.limit_requests();
    queue
}

/// Ends every attempt of these seconds in `hold`, and gives their number.
fn attempts(
    queue: &mut RemediationQueue,
    candidates: &[Candidate],
    seconds: std::ops::Range<u64>,
    hold: &Hold,
) -> usize {
    let mut count = 0;
    for now in seconds.map(|second| at(Duration::from_secs(second))) {
        let mut tasks = queue.step(candidates, now).tasks;
        while let Some(Task::Reap(attempt)) = tasks.pop() {
            count += 1;
            queue.finish(Finished::Attempt(attempt, Ending::Held(hold.clone())), now);
            tasks.extend(queue.next_step(now).tasks);
        }
    }
    count
}

#[test]
fn holds_that_are_known_are_seldom_asked_about_again() {
    let candidates = tenant(30, 4);
    for (reason, most_at_first, most_later) in [
        (Reason::Paused, 12, 15),
        (Reason::HourlyBudget, 30, 7),
        (Reason::DisruptionBudget, 45, 7),
        (Reason::Unconfirmed, 130, 7),
    ] {
        let (mut queue, hold) = (queue(), Hold::new(reason, ""));
        let at_first = attempts(&mut queue, &candidates, 0..45, &hold);
        assert_eq!(queue.holds().count(), 120, "{reason:?}");
        let later = attempts(&mut queue, &candidates, 45..141, &hold);
        assert!(at_first <= most_at_first && (1..=most_later).contains(&later), "{reason:?}: {at_first}, {later}");
    }
}

#[test]
fn a_namespace_whose_requests_hang_delays_neither_another_nor_a_cluster_wide_policy() {
    let (mut queue, mut candidates, now) = (queue(), tenant(30, 4), at(Duration::ZERO));
    assert_eq!(queue.step(&candidates, now).tasks.len(), 4);
    candidates.push(candidate(Pod { namespace: "other".into(), ..replica("web", 0) }, &policy(json!({}))));
    candidates.push(candidate(replica("api", 0), &cluster_policy()));
    let name = |task| if let Task::Reap(attempt) = task { attempt.candidate.pod.name.clone() } else { String::new() };
    assert_eq!(Vec::from_iter(queue.step(&candidates, now).tasks.into_iter().map(name)), ["api-5d8f-0", "web-5d8f-0"]);
}

#[test]
fn the_end_of_a_cooldown_or_a_pause_is_not_missed_when_the_retries_are_used_up() {
    let (mut queue, mut candidates) = (queue(), tenant(30, 1));
    attempts(&mut queue, &candidates, 0..20, &Hold::new(Reason::Denied, ""));
    candidates.push(candidate(replica("web", 0), &policy(json!({}))));
    candidates.drain(..30);
    assert_eq!(attempts(&mut queue, &candidates, 20..23, &Hold::new(Reason::Cooldown, "").lapsing_in(Seconds(3))), 1);
    assert_eq!(attempts(&mut queue, &candidates, 23..24, &Hold::paused()), 1);
    queue.end_pause(at(Duration::from_secs(23)));
    assert_eq!(attempts(&mut queue, &candidates, 23..24, &Hold::paused()), 1);
}

#[test]
fn replicas_whose_cooldown_has_ended_share_the_next_hold() {
    let (mut queue, policy) = (queue(), policy(json!({})));
    let candidates = Vec::from_iter((0..20).map(|index| candidate(replica("web", index), &policy)));
    attempts(&mut queue, &candidates, 0..1, &Hold::new(Reason::Cooldown, "").lapsing_in(Seconds(3)));
    let asked = attempts(&mut queue, &candidates, 10..11, &Hold::new(Reason::Overload, ""));
    assert!(asked <= 4, "only those that start together ask, and not {asked}");
    assert_eq!(queue.holds().filter(|(_, hold)| hold.reason == Reason::Overload).count(), 20);
}

/// As when an agent is killed just after its claim.
#[test]
fn a_pod_does_not_take_over_the_holds_that_its_own_claim_causes() {
    let (policy, then) = (policy(json!({"budget": {"cooldownSeconds": 600}})), ServerTime(EPOCH));
    let claim = WorkloadBudget::default().next(&candidate(replica("web", 1), &policy), then, then).unwrap();
    let budget = WorkloadBudget { claim: Some(ReapRecord { ready: 3, ..claim }), ..WorkloadBudget::default() };
    let attempt = |index| attempt(replica("web", index), &policy, false);
    let (sibling, later) = (replica("web", 0), then + Seconds(30));
    let replacement = Pod { created: Some(at(Duration::from_secs(25)).wall), ..sibling.clone() };
    let holds = [
        budget.next(&candidate(sibling.clone(), &policy), then, then).unwrap_err(),
        budget.next(&candidate(sibling.clone(), &policy), then, later).unwrap_err(),
        budget.next(&candidate(replacement.clone(), &policy), then, later).unwrap_err(),
        budget.replicas_allow(&sibling, &policy, ReplicaCount { replicas: 3, ready: 2 }, 0, later).unwrap_err(),
    ];
    let reasons = holds.each_ref().map(|hold| hold.reason);
    assert_eq!(reasons, [Reason::TurnTaken, Reason::Cooldown, Reason::KillLoop, Reason::NotReady]);
    for hold in holds {
        assert!(!applies(&hold, &attempt(0), &attempt(1)) && applies(&hold, &attempt(0), &attempt(2)), "{hold:?}");
    }
}

#[test]
fn no_attempt_starts_while_the_markers_that_it_must_see_wait_for_their_turn() {
    let (mut queue, policy) = (queue(), policy(json!({"budget": {"maxHotPercent": 50}})));
    let candidates = Vec::from_iter((0..300).map(|index| candidate(replica("web", index), &policy)));
    let mut marked = 0;
    for now in (0..60).map(|second| at(Duration::from_secs(second))) {
        let mut tasks = queue.step(&candidates, now).tasks;
        while let Some(task) = tasks.pop() {
            let Task::Mark(attempt) = task else { return assert!(marked > 296, "only {marked} were marked") };
            let marker = HotMarker { lease: String::new(), tag: marked.to_string(), keep_for: Duration::ZERO };
            marked += 1;
            queue.finish(Finished::Attempt(attempt, Ending::Marked(marker)), now);
            tasks.splice(..0, queue.next_step(now).tasks);
        }
    }
    panic!("no attempt ever started");
}

#[test]
fn a_hold_is_shared_only_with_those_that_it_must_apply_to() {
    let (ours, deletes) = (policy(json!({})), named_policy("other", json!({"action": "Delete"})));
    let others = [
        attempt(replica("web", 1), &ours, false),
        attempt(Pod { ready: false, ..replica("web", 1) }, &ours, false),
        attempt(Pod { labels: [].into(), ..replica("api", 0) }, &ours, false),
        attempt(replica("web", 0), &deletes, false),
        attempt(replica("web", 1), &ours, true),
        attempt(Pod { namespace: "other".into(), ..replica("web", 1) }, &ours, false),
    ];
    for (reason, expected) in [
        (Reason::Paused, "111111"),
        (Reason::HourlyBudget, "111000"),
        (Reason::Cooldown, "110000"),
        (Reason::NotReady, "100000"),
        (Reason::DisruptionBudget, "100000"),
        (Reason::Denied, "000000"),
        (Reason::Unconfirmed, "000000"),
    ] {
        let asked = attempt(replica("web", 0), &ours, false);
        let shared = others.iter().map(|other| if applies(&Hold::new(reason, ""), &asked, other) { '1' } else { '0' });
        assert_eq!(String::from_iter(shared), expected, "{reason:?}");
    }
}

#[test]
fn a_namespaces_own_cooldown_does_not_hold_up_a_cluster_wide_policy() {
    let (own, then) = (policy(json!({"budget": {"cooldownSeconds": 1_000_000}})), ServerTime(EPOCH));
    let last = WorkloadBudget::default().next(&candidate(replica("web", 0), &own), then, then).ok();
    let allows = |policy: &Arc<Policy>, later| {
        let budget = WorkloadBudget { last: last.clone(), ..WorkloadBudget::default() };
        budget.next(&candidate(replica("web", 1), policy), then, then + Seconds(later)).is_ok()
    };
    assert!(allows(&cluster_policy(), 100) && !allows(&cluster_policy(), 50));
    assert!(!allows(&named_policy("other", json!({})), 100));
}
