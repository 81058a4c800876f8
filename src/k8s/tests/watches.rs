//! kube's watcher over our service.

use std::cell::RefCell;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::server::{Answer, PODS, Sent, Server, pod, status};
use crate::feed::Feed;
use crate::k8s::watches::watch::{Watch, WatchEvent};
use crate::k8s::watches::watch_service::Timeouts;
use crate::objects::pod::PodObject;

fn is_watch(sent: &Sent) -> bool {
    sent.query.contains("watch=true")
}

fn event(kind: &str, mut object: Value) -> Value {
    object["metadata"]["resourceVersion"] = json!("12");
    json!({"type": kind, "object": object})
}

/// The first watch gets `first`, and later ones stay silent.
fn first_watch(first: Answer) -> Server {
    let mut first = Some(first);
    let server = Server::new(json!({})).with(PODS, "/items", json!([pod(0)]));
    server.intercept(move |sent, _| is_watch(sent).then(|| first.take().unwrap_or(Answer::Events(Vec::new()))))
}

/// What was seen in this many seconds, and the number of failures.
async fn watch(server: &Server, seconds: u64) -> (String, u64) {
    let (seen, feed) = (RefCell::new(Vec::new()), Feed::new(&["pods"], |_| {}));
    let on = |event: WatchEvent<PodObject>| {
        seen.borrow_mut().push(match event {
            WatchEvent::Listing => "listing".into(),
            WatchEvent::Put(pod) => pod.metadata.uid,
            WatchEvent::Gone(pod) => format!("gone {}", pod.metadata.uid),
            WatchEvent::Listed => "listed".into(),
            WatchEvent::Watching => return,
        })
    };
    let watch = Watch {
        source: "pods",
        namespace: Some("shop"),
        fields: Some("spec.nodeName=node".into()),
        missing: "",
        timeouts: Timeouts::SHORT,
        optional: false,
    };
    let run = server.run(async |cluster| watch.run::<Pod, _>(&cluster.connection, &feed, on).await);
    assert!(tokio::time::timeout(Duration::from_secs(seconds), run).await.is_err());
    let source = feed.sources.all()["pods"].clone();
    assert!(source.synced && source.fault.is_none());
    (seen.take().join(", "), source.errors)
}

#[tokio::test(start_paused = true)]
async fn a_list_from_the_cache_is_followed_by_a_watch_from_its_version() {
    let unreadable = json!({"metadata": {}, "spec": 7});
    let server =
        first_watch(Answer::Events(vec![event("ADDED", unreadable), event("ADDED", pod(1)), event("DELETED", pod(0))]));
    assert_eq!(watch(&server, 60).await, ("listing, uid-0, listed, uid-1, gone uid-0".into(), 0));
    let sent = server.sent.borrow();
    assert_eq!((sent.len(), sent[0].query.as_str()), (2, "fieldSelector=spec.nodeName%3Dnode&resourceVersion=0"));
    assert!(
        sent[1].query.contains("resourceVersion=9") && sent[1].query.contains("fieldSelector=spec.nodeName%3Dnode")
    );
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_is_opened_again_where_it_stopped() {
    let server = first_watch(Answer::Events(vec![event("MODIFIED", pod(0))]));
    assert_eq!(watch(&server, 111).await, ("listing, uid-0, listed, uid-0".into(), 0));
    assert_eq!(server.count(|sent| is_watch(sent) && sent.query.contains("resourceVersion=12")), 1);
}

#[tokio::test(start_paused = true)]
async fn only_a_version_that_the_server_cannot_serve_leads_to_a_new_list() {
    let error = |code: u16| Answer::Events(vec![json!({"type": "ERROR", "object": {"code": code, "message": "no"}})]);
    for (answer, lists, failures) in [
        (error(410), 2, 0),
        (error(504), 2, 1),
        (status(404, ""), 2, 1),
        (status(503, ""), 1, 1),
        (Answer::Never, 1, 1),
    ] {
        let (seen, errors) = watch(&first_watch(answer), 60).await;
        assert_eq!((seen.matches("listed").count(), errors), (lists, failures));
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_from_a_version_in_the_future_is_found_out_and_a_quiet_one_is_seldom_checked() {
    let is_check = |sent: &Sent| sent.query.contains("resourceVersion=9&resourceVersionMatch=NotOlderThan");
    let restored = Server::new(json!({})).with(PODS, "/items", json!([pod(0)])).intercept(move |sent, objects| {
        if is_watch(sent) {
            objects.insert(PODS.into(), json!({"metadata": {"resourceVersion": "3"}, "items": [pod(1)]}));
            return Some(Answer::Events(Vec::new()));
        }
        is_check(sent).then(|| status(504, "Timeout: Too large resource version: 9, current: 3"))
    });
    assert_eq!(watch(&restored, 115).await, ("listing, uid-0, listed, listing, uid-1, listed".into(), 0));
    let quiet = first_watch(Answer::Events(Vec::new()));
    assert_eq!((watch(&quiet, 600).await.0.as_str(), quiet.count(is_check)), ("listing, uid-0, listed", 1));
}
