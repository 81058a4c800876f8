//! What the desk says of a held pod.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::api::evidence::Evidence;
use crate::api::units::Seconds;
use crate::fixtures::{at, policy, replica};
use crate::model::candidate::Candidate;
use crate::model::hold::{Hold, Reason};
use crate::remediate::queue::RemediationQueue;
use crate::remediate::task::{Finished, TaskResult};

/// The reason shown after attempts that end in these holds, and how many notices they gave.
fn shown_after(holds: [Hold; 2]) -> (Reason, usize) {
    let (pod, policy) = (Arc::new(replica("web", 0)), policy(json!({})));
    let candidates = [Candidate { pod, policy, violating: true, evidence: Evidence::default() }];
    let mut queue = RemediationQueue::new(false, Duration::from_secs(1));
    for (minute, hold) in (0..).zip(holds) {
        let now = at(Duration::from_secs(60 * minute));
        queue.review(&candidates, now);
        let task = queue.due(now).pop().unwrap();
        queue.finish(Finished { task, outcome: TaskResult::Held(hold) }, now);
    }
    (queue.hold(&candidates[0].key()).unwrap().reason, queue.take_decisions().len())
}

#[test]
fn a_turn_that_may_be_given_back_does_not_hide_what_the_replicas_showed() {
    let contested = || Hold::new(Reason::Cooldown, "it is the turn of another");
    for reason in [Reason::Overload, Reason::NotReady, Reason::Spared] {
        assert_eq!(shown_after([Hold::new(reason, ""), contested()]), (reason, 1));
        assert_eq!(shown_after([Hold::new(reason, ""), contested().lapsing_in(Seconds(30))]), (Reason::Cooldown, 2));
    }
    assert_eq!(shown_after([Hold::new(Reason::Paused, ""), contested()]), (Reason::Cooldown, 2));
}
