//! What each conflict over a Lease leads to.

use serde_json::{Value, json};

use super::server::{HOT, HOURLY, LEASES, STATE, Sent, Server, TURNS, reaped, status};
use crate::fixtures::EPOCH;
use crate::remediate::BudgetStore;

/// Another agent wins the first `times` writes of this Lease.
fn contended(lease: &'static str, mut times: u32) -> Server {
    Server::new(json!({})).intercept(move |sent, _| {
        (sent.writes(lease) && times > 0).then(|| {
            times -= 1;
            status(409, "the object has been modified")
        })
    })
}

#[tokio::test(start_paused = true)]
async fn losing_the_claim_is_a_cooldown_and_charges_nothing() {
    for server in [contended(TURNS, 1), contended(TURNS, 1).with_lease(TURNS, reaped("last", 600))] {
        assert_eq!(server.attempt().await, "cooldown");
        assert_eq!(server.count(|sent| sent.is_removal() || sent.writes(HOURLY)), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_replaces_only_the_version_that_was_read() {
    let server = Server::new(json!({})).with_lease(TURNS, reaped("last", 600));
    server.attempt().await;
    let claim = server.sent.borrow().iter().find(|sent| sent.writes(TURNS)).unwrap().clone();
    assert_eq!((claim.method.as_str(), &claim.body["metadata"]["resourceVersion"]), ("PUT", &json!("1")));
}

#[tokio::test(start_paused = true)]
async fn a_conflict_over_the_hourly_lease_is_tried_again() {
    let server = contended(HOURLY, 3);
    assert_eq!((server.attempt().await.as_str(), server.count(|sent| sent.writes(HOURLY))), ("done", 4));
}

#[tokio::test(start_paused = true)]
async fn whoever_wins_the_hourly_lease_may_have_spent_it() {
    let server = Server::new(json!({"budget": {"maxPerHour": 1}})).intercept(|sent, objects| {
        let state = json!({"version": 1, "reaps": [[EPOCH, 1, "other"]]}).to_string();
        let lease = json!({"metadata": {"resourceVersion": "1", "annotations": {STATE: state}}});
        sent.writes(HOURLY).then(|| objects.insert(format!("{LEASES}/{HOURLY}"), lease));
        None
    });
    assert_eq!((server.attempt().await.as_str(), server.count(Sent::is_removal)), ("hourly_budget", 0));
    assert_eq!((server.state(TURNS), &server.state(HOURLY)["reaps"][0][2]), (Value::Null, &json!("other")));
}

#[tokio::test(start_paused = true)]
async fn endless_conflicts_over_the_hourly_lease_remove_nothing() {
    let server = contended(HOURLY, u32::MAX);
    let hold = server.attempts(&[0]).await[0].hold().unwrap().clone();
    assert_eq!(
        (hold.reason.name(), hold.detail.contains(HOURLY), server.count(Sent::is_removal)),
        ("unconfirmed", true, 0)
    );
    assert_eq!(server.state(TURNS), Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_after_the_reap_leaves_the_claim_and_still_counts_the_reap() {
    let server = Server::new(json!({})).intercept(|sent, _| (sent.method == "PUT").then(|| status(409, "conflict")));
    assert_eq!((server.attempt().await.as_str(), &server.state(TURNS)["claim"]["uid"]), ("done", &json!("uid-0")));
}

#[tokio::test(start_paused = true)]
async fn a_marker_is_patched_in_when_another_agent_creates_the_lease_first() {
    let server = Server::new(json!({})).intercept(|sent, objects| {
        let lease = json!({"metadata": {"annotations": {"hot/other": "node:10"}}});
        (sent.method == "POST").then(|| objects.insert(format!("{LEASES}/{HOT}"), lease));
        None
    });
    let set = server.run(async |cluster| {
        cluster.load(HOT).await?;
        cluster.set_markers(HOT, [("ours".into(), Some("node:10".into()))].into()).await
    });
    assert_eq!(set.await, Ok(()));
    let methods: Vec<String> = server.sent.borrow().iter().map(|sent| sent.method.clone()).collect();
    assert_eq!(methods, ["GET", "PATCH", "POST", "PATCH"]);
}
