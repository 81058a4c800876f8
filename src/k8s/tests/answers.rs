//! What is sent to remove a pod, and what each answer leads to.

use serde_json::{Value, json};

use super::server::{Answer, HOURLY, POD, STATE, Sent, Server, TURNS, reaped, status, words};
use crate::api::units::Seconds;
use crate::fixtures::EPOCH;

fn answering(answer: fn() -> Answer) -> Server {
    Server::new(json!({})).intercept(move |sent, _| sent.is_removal().then(answer))
}

fn removal(server: &Server) -> Sent {
    assert_eq!(server.count(Sent::is_removal), 1);
    server.sent.borrow().iter().find(|sent| sent.is_removal()).unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn an_eviction_names_the_very_pod_that_was_judged_and_spends_the_budgets() {
    let server = Server::new(json!({"gracePeriodSeconds": 5}));
    assert_eq!(server.attempt().await, "done");
    let Sent { method, path, query, body } = removal(&server);
    assert_eq!((method.as_str(), path, query.as_str()), ("POST", format!("{POD}/eviction"), "timeout=5s"));
    assert_eq!(body["apiVersion"], "policy/v1");
    assert_eq!(
        body["deleteOptions"],
        json!({"gracePeriodSeconds": 5, "preconditions": {"uid": "uid-0", "resourceVersion": "7"}})
    );
    assert_eq!((&server.state(TURNS)["last"]["uid"], &server.state(TURNS)["claim"]), (&json!("uid-0"), &Value::Null));
    assert_eq!(server.state(HOURLY)["reaps"].as_array().unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_delete_has_the_same_preconditions() {
    let server = Server::new(json!({"action": "Delete"}));
    assert_eq!(server.attempt().await, "done");
    let Sent { method, body, .. } = removal(&server);
    assert_eq!((method.as_str(), body), ("DELETE", json!({"preconditions": {"uid": "uid-0", "resourceVersion": "7"}})));
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_says_so_in_the_query_and_the_body_and_writes_no_real_lease() {
    for (action, pointer) in [("Evict", "/deleteOptions/dryRun"), ("Delete", "/dryRun")] {
        let server = Server::new(json!({"action": action, "dryRun": true}));
        assert_eq!(server.attempt().await, "dry_run");
        let Sent { query, body, .. } = removal(&server);
        assert_eq!((query.as_str(), body.pointer(pointer)), ("dryRun=All&timeout=5s", Some(&json!(["All"]))));
        assert_eq!((server.state(TURNS), server.state(HOURLY)), (Value::Null, Value::Null));
    }
}

fn disruption_budget() -> Answer {
    Answer::Json(429, json!({"code": 429, "message": "no", "details": {"causes": [{"reason": "DisruptionBudget"}]}}))
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_removed_nothing_gives_the_turn_and_the_charge_back() {
    type Case = (fn() -> Answer, &'static str);
    let cases: [Case; 11] = [
        (disruption_budget, "refused, disruption_budget"),
        (|| status(500, "This pod has more than one PodDisruptionBudget"), "refused, conflicting_budgets"),
        (|| status(400, "a webhook denied it"), "refused, denied"),
        (|| status(403, "forbidden"), "refused, denied"),
        (|| status(422, "an admission policy denied it"), "refused, denied"),
        (|| status(401, "unauthorized"), "failed, unconfirmed"),
        (|| Answer::Text(429, "Too many requests"), "failed, unconfirmed"),
        (|| Answer::Text(302, "elsewhere"), "failed, unconfirmed"),
        (|| status(500, "failed calling webhook"), "failed, unconfirmed"),
        (|| status(404, "not found"), ""),
        (|| status(409, "conflict"), ""),
    ];
    for (index, (answer, expected)) in cases.into_iter().enumerate() {
        let server = answering(answer);
        assert_eq!(server.attempt().await, expected, "case {index}");
        assert_eq!(removal(&server).method, "POST", "case {index}");
        assert_eq!((server.state(TURNS), server.state(HOURLY)), (Value::Null, Value::Null), "case {index}");
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_obeyed() {
    let server = answering(|| Answer::Text(429, "Too many requests"));
    let decisions = server.attempts(&[0, 6]).await;
    assert_eq!((decisions[1].hold().unwrap().lapses_in, server.count(Sent::is_removal)), (Some(Seconds(7)), 1));
}

#[tokio::test(start_paused = true)]
async fn after_a_refusal_only_dry_runs_are_sent_and_no_turn_is_claimed() {
    let server = answering(disruption_budget);
    assert_eq!(words(&server.attempts(&[0, 30, 60]).await), "refused, disruption_budget, refused, refused");
    assert_eq!(server.count(|sent| sent.is_removal() && !sent.query.contains("dryRun=All")), 1);
    assert_eq!(server.count(|sent| sent.method == "POST" && sent.writes(TURNS)), 1);
}

#[tokio::test(start_paused = true)]
async fn with_no_answer_the_claim_stands_while_the_pod_is_there() {
    for answer in [|| Answer::Never, || status(500, "etcd timed out"), || status(504, "timeout")] {
        let server = answering(answer);
        assert_eq!(words(&answering(answer).attempts(&[0, 19]).await), "", "it may yet land");
        assert_eq!(words(&server.attempts(&[0, 21]).await), "failed, unconfirmed");
        assert_eq!((&server.state(TURNS)["claim"]["uid"], server.count(Sent::is_removal)), (&json!("uid-0"), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_answer_a_pod_that_is_going_is_one_reap() {
    let server = Server::new(json!({})).intercept(|sent, objects| {
        sent.is_removal().then(|| {
            objects.get_mut(POD).unwrap()["metadata"]["deletionTimestamp"] = json!("2027-01-15T08:00:30Z");
            Answer::Never
        })
    });
    assert_eq!(server.attempt().await, "done");
    assert_eq!((&server.state(TURNS)["last"]["uid"], server.count(Sent::is_removal)), (&json!("uid-0"), 1));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_changes_under_every_request_costs_one_conflict() {
    let server = Server::new(json!({})).intercept(|sent, _| {
        sent.body["deleteOptions"]["preconditions"]["resourceVersion"].is_string().then(|| status(409, "conflict"))
    });
    assert_eq!(words(&server.attempts(&[0, 1]).await), "done");
    assert_eq!(
        server.count(
            |sent| sent.body["deleteOptions"]["preconditions"]["uid"] == "uid-0" && !sent.query.contains("dryRun")
        ),
        2
    );
}

#[tokio::test(start_paused = true)]
async fn no_removal_is_a_force_delete() {
    for (action, pointer) in [("Evict", "/deleteOptions/gracePeriodSeconds"), ("Delete", "/gracePeriodSeconds")] {
        let by_policy = Server::new(json!({"action": action, "gracePeriodSeconds": 0}));
        let by_pod = Server::new(json!({"action": action}));
        by_pod.objects.borrow_mut().get_mut(POD).unwrap()["spec"]["terminationGracePeriodSeconds"] = json!(0);
        for server in [by_policy, by_pod] {
            assert_eq!(server.attempt().await, "done");
            assert_eq!(removal(&server).body.pointer(pointer), Some(&json!(1)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_advice_fits_the_cause() {
    let unready = answering(disruption_budget).with(POD, "/status", json!({}));
    let lease = |state: &str| Server::new(json!({})).with_lease(TURNS, json!({STATE: state}));
    // The pod has been hot for a minute, and replaced one that was reaped 100 s ago.
    let replacement = |age: i64| {
        let server = Server::new(json!({})).with_lease(TURNS, reaped("last", 100));
        server.objects.borrow_mut().get_mut(POD).unwrap()["metadata"]["creationTimestamp"] =
            json!(jiff::Timestamp::from_second(EPOCH - age).unwrap());
        server
    };
    for (server, advice) in [
        (unready, "unhealthyPodEvictionPolicy"),
        (answering(disruption_budget), "Add replicas"),
        (lease("{oops"), "Delete that Lease"),
        (lease(r#"{"version":1,"last":7}"#), "Delete that Lease"),
        (lease(r#"{"version":2}"#), "Upgrade this agent"),
        (replacement(62), "Restarting does not help"),
        (replacement(99), "keeps coming back"),
    ] {
        let (_, message) = server.attempts(&[0]).await.last().unwrap().event().unwrap();
        assert!(message.contains(advice), "{advice} in {message}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_eviction_that_a_webhook_turns_into_a_migration_spends_the_budgets_and_is_sent_once() {
    let server = answering(|| status(429, r#"admission webhook "kubevirt.io" denied the request: evacuation began"#));
    assert!(words(&server.attempts(&[0, 30, 100, 200]).await).starts_with("refused, denied"));
    assert_eq!(server.count(|sent| sent.is_removal() && !sent.query.contains("dryRun=All")), 1);
    assert_eq!(server.state(TURNS)["last"]["uid"], "uid-0");
    assert_eq!(server.state(HOURLY)["reaps"].as_array().unwrap().len(), 1);
}
