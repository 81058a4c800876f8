//! When a guard holds, no request to remove the pod is sent.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::server::{
    Answer, DEPLOYMENT, HOT, HOURLY, NODE, PAUSE, POD, PODS, POLICY, STATE, Sent, Server, TURNS, pod, reaped, status,
    words,
};
use crate::fixtures::EPOCH;
use crate::text::tag;

fn about_our_pod(lease: Value) -> Value {
    json!({STATE: lease[STATE].as_str().unwrap().replace(r#""uid":"old""#, r#""uid":"uid-0""#)})
}

#[tokio::test(start_paused = true)]
async fn a_restarted_dry_run_does_not_report_its_pod_again() {
    let lease = about_our_pod(reaped("last", 60));
    let server = Server::new(json!({"dryRun": true})).with_lease(&format!("dry-{TURNS}"), lease);
    assert_eq!((server.attempt().await.as_str(), server.count(|sent| sent.method != "GET")), ("", 0));
}

#[tokio::test(start_paused = true)]
async fn a_local_guard_sends_no_request_at_all() {
    for (spec, reason) in [(json!({"suspend": true}), "suspended"), (json!({"onlyIfStuck": true}), "undiagnosed")] {
        let server = Server::new(spec);
        assert_eq!((server.attempt().await.as_str(), server.count(|_| true)), (reason, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_guard_that_reads_the_cluster_writes_nothing() {
    let plain = || Server::new(json!({}));
    let spent = json!({STATE: json!({"version": 1, "reaps": [[EPOCH - 3599, 30, ""]]}).to_string()});
    let claimed_by_us = about_our_pod(reaped("claim", -1));
    for (server, reason) in [
        (plain().with(PAUSE, "", json!({})), "paused"),
        (plain().with_lease(TURNS, reaped("last", 59)), "cooldown"),
        (plain().with_lease(TURNS, reaped("claim", -1)), "cooldown"),
        (Server::new(json!({"budget": {"cooldownSeconds": 0}})).with_lease(TURNS, claimed_by_us), "unconfirmed"),
        (plain().with_lease(TURNS, reaped("claim", 59)), "cooldown"),
        (Server::new(json!({"dryRun": true})).with_lease(TURNS, reaped("last", 59)), "cooldown"),
        (
            plain().with_lease(TURNS, reaped("last", 60)).with(DEPLOYMENT, "/status/readyReplicas", json!(2)),
            "not_ready",
        ),
        (Server::new(json!({"spare": ["LastReady"]})).with(DEPLOYMENT, "/status/readyReplicas", json!(1)), "spared"),
        (plain().with_lease(HOURLY, spent), "hourly_budget"),
        (plain().with_lease(TURNS, json!({})), "unconfirmed"),
        (plain().with_lease(HOURLY, json!({STATE: r#"{"version":2}"#})), "unconfirmed"),
        (plain().intercept(|sent, _| (sent.path == PAUSE).then(|| status(403, "forbidden"))), "denied"),
        (plain().intercept(|sent, _| (sent.path == PAUSE).then_some(Answer::Never)), "unconfirmed"),
    ] {
        assert_eq!((server.attempt().await.as_str(), server.count(|sent| sent.method != "GET")), (reason, 0));
    }
    assert_eq!(plain().with_lease(TURNS, reaped("last", 60)).attempt().await, "done");
    assert_eq!(
        Server::new(json!({"spare": ["LastReady"]})).with(PODS, "/items", json!([pod(0), pod(1)])).attempt().await,
        "done"
    );
}

#[tokio::test(start_paused = true)]
async fn the_pods_are_listed_in_case_their_controllers_count_is_stale() {
    let server =
        Server::new(json!({})).with_lease(TURNS, reaped("last", 60)).with(PODS, "/items", json!([pod(0), pod(1)]));
    assert_eq!((server.attempt().await.as_str(), server.count(Sent::is_removal)), ("not_ready", 0));
    assert_eq!(server.count(|sent| sent.path == PODS && sent.query.ends_with("labelSelector=app%3Dweb")), 1);
    assert_eq!(server.state(TURNS)["claim"], Value::Null);
}

#[tokio::test(start_paused = true)]
async fn an_overloaded_workload_loses_no_pod() {
    let starting = |index| {
        let mut pod = pod(index);
        pod["status"] = json!({});
        pod
    };
    let two = &["uid-0", "uid-1"][..];
    for (hot, others, expected) in [
        (two, vec![pod(2)], "overload"),
        (&["uid-0"], vec![pod(2)], "done"),
        (two, vec![pod(2), pod(3)], "done"),
        (two, vec![starting(2), starting(3)], "overload"),
    ] {
        let mut annotations =
            json!({STATE: r#"{"version":1}"#, "reaper.cpu.limit.check/expires": (EPOCH + 86_400).to_string()});
        hot.iter().for_each(|uid| annotations[format!("hot/{}", tag(uid))] = json!("node:10"));
        let server = Server::new(json!({"budget": {"maxHotPercent": 50}}))
            .with_lease(HOT, annotations)
            .with(DEPLOYMENT, "/status/replicas", json!(2 + others.len()))
            .with(PODS, "/items", json!([vec![pod(0), pod(1)], others].concat()));
        assert_eq!(words(&server.attempts(&[0, 3]).await), "", "the other nodes get time to mark their replicas");
        assert_eq!(words(&server.attempts(&[0, 4]).await), expected);
        assert_eq!(server.count(Sent::is_removal), usize::from(expected == "done"));
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_changes_after_the_claim_stops_the_request() {
    type Change = fn(&mut BTreeMap<String, Value>);
    fn at<'a>(objects: &'a mut BTreeMap<String, Value>, path: &str) -> &'a mut Value {
        objects.entry(path.into()).or_default()
    }
    let changes: [(Change, &str); 13] = [
        (|_| {}, "done"),
        (|objects| *at(objects, PAUSE) = json!({}), "paused"),
        (|objects| drop(objects.remove(POD)), ""),
        (|objects| at(objects, POD)["metadata"]["uid"] = json!("namesake"), ""),
        (|objects| at(objects, POD)["metadata"]["labels"] = json!({}), ""),
        (|objects| at(objects, POD)["spec"]["nodeName"] = json!("other"), ""),
        (|objects| at(objects, POD)["spec"]["containers"][0]["resources"]["limits"]["cpu"] = json!("2"), ""),
        (
            |objects| {
                at(objects, POD)["metadata"]["annotations"] = json!({"reaper.cpu.limit.check/for-seconds": "600"})
            },
            "",
        ),
        (
            |objects| at(objects, POD)["metadata"]["annotations"] = json!({"reaper.cpu.limit.check/ignore": "true"}),
            "ignored",
        ),
        (|objects| drop(objects.remove(POLICY)), ""),
        (|objects| at(objects, POLICY)["spec"]["thresholdPercent"] = json!(150), ""),
        (|objects| at(objects, POLICY)["metadata"]["deletionTimestamp"] = json!("2027-01-15T08:00:00Z"), ""),
        (|objects| at(objects, NODE)["metadata"]["labels"] = json!({}), ""),
    ];
    for (index, (change, expected)) in changes.into_iter().enumerate() {
        let spec = json!({"nodeSelector": {"matchLabels": {"pool": "web"}}});
        let server = Server::new(spec).intercept(move |sent, objects| {
            sent.writes(HOURLY).then(|| change(objects));
            None
        });
        assert_eq!(server.attempt().await, expected, "change {index}");
        assert_eq!(server.count(Sent::is_removal), usize::from(expected == "done"), "change {index}");
        assert_eq!(server.state(TURNS).is_null(), expected != "done", "change {index}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_last_read_that_fails_stops_the_request() {
    for path in [POD, POLICY, PODS] {
        let server = Server::new(json!({})).intercept(move |sent, _| (sent.path == path).then(|| status(503, "down")));
        assert_eq!((server.attempt().await.as_str(), server.count(Sent::is_removal)), ("unconfirmed", 0), "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_has_just_cooled_down_stays() {
    let mut server = Server::new(json!({}));
    server.still_hot = false;
    assert_eq!((server.attempt().await.as_str(), server.count(Sent::is_removal)), ("", 0));
}
