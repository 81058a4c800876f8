//! Writing a policy's status.

use serde_json::json;

use super::server::{POLICY, Server};
use crate::fixtures::policy;
use crate::k8s::writes::status::Statuses;

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/cpureaperpolicies.reaper.cpu.limit.check";

#[tokio::test(start_paused = true)]
async fn a_policy_that_is_deleted_while_its_status_is_written_is_no_failure() {
    let schema = json!({"properties": {"status": {"properties": {"observedGeneration": {}}}}});
    let crd = json!({"metadata": {}, "spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]}});
    let server = Server::new(json!({})).with(CRD, "", crd).intercept(|sent, objects| {
        objects.retain(|path, _| sent.method != "PATCH" || path != POLICY);
        None
    });
    let id = &policy(json!({})).id;
    let written = server.run(async |cluster| Statuses::new(&cluster.connection, "node", false).write(id, None).await);
    written.await.unwrap();
    assert_eq!(server.count(|sent| sent.method == "PATCH"), 1);
}
