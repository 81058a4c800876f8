//! Our annotations on a pod's controllers. The pod has been hot for 60 s.

use serde_json::{Value, json};

use super::server::{DEPLOYMENT, HOURLY, POD, REPLICA_SET, Sent, Server, TURNS, status, words};
use crate::model::pod::{FOR_SECONDS_ANNOTATION as FOR_SECONDS, IGNORE_ANNOTATION as IGNORE};

const JOB: &str = "/apis/batch/v1/namespaces/shop/jobs/web";
const CRON_JOB: &str = "/apis/batch/v1/namespaces/shop/cronjobs/web";

fn owners(api_version: &str, kind: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": "web", "controller": true}])
}

fn of_deployment() -> Server {
    Server::new(json!({"forSeconds": 30, "spare": []}))
}

fn owned_by(api_version: &str, kind: &str) -> Server {
    of_deployment().with(POD, "/metadata/ownerReferences", owners(api_version, kind))
}

fn of_cron_job() -> Server {
    owned_by("batch/v1", "Job").with(JOB, "", json!({"metadata": {"ownerReferences": owners("batch/v1", "CronJob")}}))
}

async fn assert_ends_in(server: Server, expected: &str) {
    assert_eq!(server.attempt().await, expected, "{:?}", server.objects);
    assert_eq!(server.count(Sent::is_removal), usize::from(expected == "done"));
}

#[tokio::test(start_paused = true)]
async fn an_annotation_on_any_built_in_controller_holds_the_pod() {
    for (key, value, expected) in [
        (IGNORE, "true", "ignored"),
        (IGNORE, "false", "done"),
        (IGNORE, "yes", "bad_annotation"),
        (FOR_SECONDS, "61", "for_seconds"),
        (FOR_SECONDS, "60", "done"),
        (FOR_SECONDS, "15m", "bad_annotation"),
    ] {
        for (server, path) in [
            (of_deployment(), DEPLOYMENT),
            (of_deployment(), REPLICA_SET),
            (owned_by("apps/v1", "StatefulSet"), "/apis/apps/v1/namespaces/shop/statefulsets/web"),
            (owned_by("apps/v1", "DaemonSet"), "/apis/apps/v1/namespaces/shop/daemonsets/web"),
            (of_cron_job(), JOB),
            (of_cron_job(), CRON_JOB),
        ] {
            assert_ends_in(server.with_annotation(path, key, value), expected).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_below_a_workload_weakens_its_protection() {
    for below in [POD, REPLICA_SET] {
        for (key, strong, weak, expected) in
            [(IGNORE, "true", "false", "ignored"), (FOR_SECONDS, "900", "1", "for_seconds")]
        {
            let server = of_deployment().with_annotation(DEPLOYMENT, key, strong).with_annotation(below, key, weak);
            assert_ends_in(server, expected).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_sets_copy_of_an_annotation_that_its_deployment_has_lost_holds_nothing() {
    let managed = |keys: &[&str]| {
        let keys = Value::from_iter(keys.iter().map(|key| (format!("f:{key}"), json!({}))));
        json!({"fieldsV1": {"f:metadata": {"f:annotations": keys}}})
    };
    let revision = "deployment.kubernetes.io/revision";
    for (key, value, held) in [(IGNORE, "true", "ignored"), (FOR_SECONDS, "900", "for_seconds")] {
        for (managers, expected) in
            [(json!([managed(&[revision, key])]), "done"), (json!([managed(&[revision]), managed(&[key])]), held)]
        {
            let server = of_deployment().with_annotation(REPLICA_SET, key, value);
            server.objects.borrow_mut().get_mut(REPLICA_SET).unwrap()["metadata"]["managedFields"] = managers;
            assert_ends_in(server, expected).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_built_in_controller_that_cannot_be_read_holds_the_pod_and_a_custom_one_does_not() {
    for (code, expected) in [(403, "denied"), (503, "unconfirmed")] {
        let server = of_cron_job().intercept(move |sent, _| (sent.path == CRON_JOB).then(|| status(code, "no")));
        assert_ends_in(server, expected).await;
    }
    assert_ends_in(owned_by("apps.kruise.io/v1", "StatefulSet"), "done").await;
}

#[tokio::test(start_paused = true)]
async fn an_annotation_that_comes_after_the_claim_stops_the_request() {
    let server = of_deployment().intercept(|sent, objects| {
        if sent.writes(HOURLY) {
            objects.get_mut(DEPLOYMENT).unwrap()["metadata"]["annotations"] = json!({IGNORE: "true"});
        }
        None
    });
    assert_ends_in(server, "ignored").await;
}

#[tokio::test(start_paused = true)]
async fn a_large_ignored_workload_loses_no_pod_and_its_turn_is_claimed_only_once() {
    let server = of_deployment().with_annotation(DEPLOYMENT, IGNORE, "true");
    let server = server.with_annotation(REPLICA_SET, "deployment.kubernetes.io/desired-replicas", "100");
    assert_eq!(words(&server.attempts(&[0, 60, 120]).await), "ignored");
    let claims = server.count(|sent| sent.method == "POST" && sent.writes(TURNS));
    assert_eq!((claims, server.state(TURNS), server.count(Sent::is_removal)), (1, Value::Null, 0));
}
