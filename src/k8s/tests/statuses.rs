//! Writing a policy's status.

use serde_json::json;

use super::server::{POLICY, Server};
use crate::fixtures::policy;
use crate::k8s::writes::status::Statuses;
use crate::objects::policy::PolicyObject;

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/cpureaperpolicies.reaper.cpu.limit.check";

fn server() -> Server {
    let schema = json!({"properties": {"status": {"properties": {"observedGeneration": {}}}}});
    let crd = json!({"metadata": {}, "spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]}});
    Server::new(json!({})).with(CRD, "", crd)
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_is_deleted_while_its_status_is_written_is_no_failure() {
    let server = server().intercept(|sent, objects| {
        objects.retain(|path, _| sent.method != "PATCH" || path != POLICY);
        None
    });
    let id = &policy(json!({})).id;
    let written = server.run(async |cluster| Statuses::new(&cluster.connection, "node", false).write(id, None).await);
    written.await.unwrap();
    assert_eq!(server.count(|sent| sent.method == "PATCH"), 1);
}

#[tokio::test(start_paused = true)]
async fn another_nodes_refusal_is_not_overwritten_by_a_write_that_began_before_it_was_seen() {
    let invalid = json!({
        "type": "Ready", "status": "False", "reason": "Invalid", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let (id, status) = (&policy(json!({})).id, json!({"refusedOnNode": "other", "conditions": [invalid]}));
    let stored = json!({"metadata": {"namespace": id.namespace, "name": id.name}, "spec": {}, "status": status});
    let object: PolicyObject = serde_json::from_value(stored.clone()).unwrap();
    let server = server().with(&format!("{POLICY}/status"), "", stored.clone()).with(POLICY, "", stored);
    let patches = || server.count(|sent| sent.method == "PATCH");
    let run = server.run(async |cluster| {
        let statuses = Statuses::new(&cluster.connection, "node", false);
        let watch = async { statuses.update_timers(|timers| timers.note(&object, &object.check(), None)) };
        futures::join!(statuses.write(id, None), watch).0.unwrap();
        assert_eq!(patches(), 0);
        statuses.write(id, None).await.unwrap();
        assert_eq!(patches(), 1, "its own timer may overwrite it");
    });
    run.await;
}
