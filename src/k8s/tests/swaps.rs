//! What an agent sends about a pod that it finds in mid-swap, or kept.

use serde_json::{Value, json};

use super::server::{
    DEPLOYMENT, POD, PODS, POLICY, REPLICA_SET, STATE, Sent, Server, TURNS, pod, reaped, status, words,
};
use crate::api::evidence::Evidence;
use crate::fixtures::EPOCH;
use crate::model::pod::{FOR_SECONDS_ANNOTATION, IGNORE_ANNOTATION};
use crate::model::swap::{HASH_ANNOTATION, SWAP_ANNOTATION, Swap};
use crate::model::units::ServerTime;

/// Long enough to finish or undo a swap.
const SECONDS: [u64; 4] = [0, 2, 8, 10];

/// A Deployment of one, whose old pod has a Ready replacement. If it is kept, its time is up.
fn swapped(is_kept: bool) -> Server {
    let swap = Swap {
        pod_uid: "uid-0".into(),
        policy: "hot".into(),
        policy_uid: "hot".into(),
        replica_set: "web-5d8f".into(),
        ready_needed: 1,
        deadline: ServerTime(EPOCH + 300),
        kept_until: is_kept.then_some(ServerTime(EPOCH)),
        template_hash: "5d8f".into(),
        evidence: Evidence { duration_seconds: 60, ..Evidence::default() },
        ..Swap::default()
    };
    let mut old = pod(0);
    old["metadata"]["annotations"] =
        json!({SWAP_ANNOTATION: json!(swap).to_string(), HASH_ANNOTATION: swap.template_hash});
    old["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": true}]);
    let claim = reaped("claim", -320)[STATE].as_str().unwrap().replace(r#""uid":"old""#, r#""uid":"uid-0""#);
    Server::new(json!({"action": "Replace"}))
        .with(PODS, "/items", json!([old, pod(1)]))
        .with(POD, "", old)
        .with(DEPLOYMENT, "", json!({"spec": {"replicas": 1}, "status": {"availableReplicas": 1}}))
        .with_lease(TURNS, json!({STATE: claim}))
        .intercept(|sent, objects| {
            objects.retain(|path, _| path != POD || !is_eviction(sent));
            None
        })
}

fn put_back(old: &mut Value) {
    old["metadata"]["labels"]["pod-template-hash"] = json!("5d8f");
    old["metadata"]["ownerReferences"] = pod(0)["metadata"]["ownerReferences"].take();
}

fn is_eviction(sent: &Sent) -> bool {
    sent.is_removal() && !sent.query.contains("dryRun=All")
}

#[tokio::test(start_paused = true)]
async fn the_old_pod_goes_only_while_another_is_ready() {
    for is_kept in [false, true] {
        let server = swapped(is_kept);
        server.attempts(&[0]).await;
        assert_eq!(server.count(is_eviction), 1);
        // The old pod was put back between the read of it and the list.
        let server = swapped(is_kept).with(PODS, "/items", json!([pod(0)]));
        server.attempts(&SECONDS).await;
        assert_eq!(server.count(Sent::is_removal), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_was_put_back_loses_its_annotations_and_stays() {
    for is_kept in [false, true] {
        let server = swapped(is_kept);
        put_back(server.objects.borrow_mut().get_mut(POD).unwrap());
        assert!(words(&server.attempts(&SECONDS).await).starts_with("undone"));
        let clears = |sent: &Sent| sent.body["metadata"]["annotations"].get(SWAP_ANNOTATION) == Some(&Value::Null);
        assert_eq!((server.count(clears) > 0, server.count(Sent::is_removal)), (true, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn the_eviction_names_the_pods_version_even_after_a_conflict() {
    for is_kept in [false, true] {
        let server = swapped(is_kept).intercept(|sent, _| is_eviction(sent).then(|| status(409, "conflict")));
        server.attempts(&SECONDS).await;
        let has_version = |sent: &Sent| sent.body["deleteOptions"]["preconditions"]["resourceVersion"] == "7";
        assert!(server.count(is_eviction) >= 2);
        assert_eq!(server.count(has_version), server.count(is_eviction));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_only_reads_a_swap_and_reports_it_every_45_minutes() {
    for (is_kept, is_put_back) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut server = swapped(is_kept);
        server.dry_run = true;
        if is_put_back {
            put_back(server.objects.borrow_mut().get_mut(POD).unwrap());
        }
        let decisions = server.attempts(&[0, 10, 400, 45 * 60, 46 * 60]).await;
        let events = Vec::from_iter(decisions.iter().map(|decision| decision.event().unwrap().1));
        assert!(events.len() == 2 && events.iter().all(|event| event.contains("(swap_unfinished)")), "{events:?}");
        assert_eq!(server.count(|sent| sent.method != "GET"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_kept_pod_stays_once_its_policy_is_a_dry_run() {
    let server = swapped(true).with(POLICY, "/spec", json!({"action": "Replace", "dryRun": true}));
    assert_eq!(words(&server.attempts(&SECONDS).await), "swap_unfinished");
    assert_eq!(server.count(|sent| sent.method != "GET"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_protective_annotation_that_comes_in_mid_swap_undoes_it() {
    for path in [POD, REPLICA_SET, DEPLOYMENT] {
        for (key, value) in [(IGNORE_ANNOTATION, "true"), (FOR_SECONDS_ANNOTATION, "61")] {
            let server = swapped(false).with_annotation(path, key, value);
            assert!(words(&server.attempts(&SECONDS).await).starts_with("undone"), "{key} on {path}");
            assert_eq!(server.count(Sent::is_removal), 0, "{key} on {path}");
        }
        let outlasted = swapped(false).with_annotation(path, FOR_SECONDS_ANNOTATION, "60");
        assert_eq!(words(&outlasted.attempts(&[0]).await), "done", "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_kept_pod_stays_while_its_deployment_is_ignored_even_if_its_replica_set_is_gone() {
    let server = swapped(true).with_annotation(DEPLOYMENT, IGNORE_ANNOTATION, "true");
    server.objects.borrow_mut().remove(REPLICA_SET);
    server.attempts(&SECONDS).await;
    assert_eq!(server.count(|sent| sent.method != "GET"), 0);
}
