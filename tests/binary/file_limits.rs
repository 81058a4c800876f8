//! Files with an object that is too large, or with too many policies.

use serde_json::{Value, json};

use crate::agent::{Agent, until};
use crate::files::{check, cluster_policy};
use crate::node::{HOT, Node, PLAIN, policy};

/// Selects no pod, and has a little more than `count` entries.
fn with_values(count: usize) -> Value {
    let values = Vec::from_iter((0..count).map(|value| format!("v{value}")));
    json!({"podSelector": {"matchExpressions": [{"key": "a", "operator": "In", "values": values}]}})
}

fn named(name: &str, mut policy: Value) -> Value {
    policy["metadata"]["name"] = name.into();
    policy
}

/// Twenty of them fit in a namespace. Their names are not in the order of the file.
fn large_policies(count: usize) -> Vec<Value> {
    (0..count).rev().map(|index| named(&format!("p{index}"), policy(with_values(4900)))).collect()
}

fn back_to_back(objects: &[Value]) -> String {
    objects.iter().map(Value::to_string).collect()
}

fn invalid(agent: &Agent) -> Vec<(Value, String)> {
    let lines = agent.logged("invalid policy");
    lines.iter().map(|line| (line["policy"].clone(), line["cause"].to_string())).collect()
}

#[test]
fn an_object_that_is_too_large_is_refused_only_if_it_is_needed() {
    let small = policy(json!({}));
    for (status, limit) in
        [(json!(vec![json!({"a": 1}); 50_001]), "100000 fields"), (json!("a".repeat(3 << 20)), "3072 KiB")]
    {
        let mut large = small.clone();
        large["status"] = status.clone();
        check(large.to_string()).fails_with(&["policy.yaml", "shop/hot", limit]);
        let list = json!({"kind": "List", "items": [{"kind": "ConfigMap", "data": status}, small]});
        assert!(check(list.to_string()).out.starts_with("shop/hot: valid"));
    }
}

#[test]
fn check_refuses_a_policy_that_is_too_large_and_the_newest_of_a_full_namespace() {
    for start in ["", "---\n"] {
        check(format!("{start}{}", policy(with_values(5000)))).fails_with(&["policy.yaml", "shop/hot", "5000 fields"]);
    }
    let refused = |policies: &[Value], name: &str| {
        let ran = check(back_to_back(policies));
        ran.fails_with(&["policy.yaml", name, "among the newest"]);
        assert_eq!(ran.err.matches("among the newest").count(), 1, "{}", ran.err);
    };
    let mut policies = large_policies(21);
    refused(&policies, "shop/p0:");
    policies[20]["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
    refused(&policies, "shop/p1:");
    policies[0]["metadata"]["namespace"] = "other".into();
    assert_eq!(check(back_to_back(&policies)).out.matches(": valid").count(), 21);
}

#[test]
fn the_agent_goes_on_beside_what_is_past_a_limit_and_takes_a_policy_once_there_is_room() {
    let node = Node::new(PLAIN);
    let mut too_large = node.start("too-large", HOT);
    too_large["metadata"]["annotations"] = json!({"a": "a".repeat(3 << 20)});
    let mut elsewhere = node.start("elsewhere", HOT);
    elsewhere["metadata"]["namespace"] = "other".into();
    let other = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}});
    let mut objects = large_policies(21);
    objects.extend([policy(json!({})), named("huge", policy(with_values(300_000))), cluster_policy(other)]);
    objects.extend([too_large, elsewhere, node.start("waiting", HOT)]);

    let agent = Agent::start(&node, &objects, &[]);
    agent.reaps("elsewhere");
    agent.samples(3);
    assert_eq!(agent.reaped(), ["elsewhere"]);
    let found = until("three invalid policies", || Some(invalid(&agent)).filter(|found| found.len() >= 3));
    let expected = [("p0", "among the newest"), ("hot", "among the newest"), ("huge", "5000 fields")];
    assert_eq!(found.len(), expected.len());
    assert!(
        found.iter().zip(expected).all(|(found, (name, why))| found.0 == name && found.1.contains(why)),
        "{found:?}"
    );
    assert_eq!(agent.logged("pod over a limit")[0]["pod"], "too-large");

    node.write("objects.json", &objects[1..]);
    agent.reaps("waiting");
    assert_eq!(agent.reaped(), ["elsewhere", "waiting"]);
    // The twenty that fitted and the cluster's, then only the two that had no room.
    assert_eq!(agent.logged("policy loaded").len(), 23);
}

#[test]
fn no_policy_of_a_list_is_lost_in_silence() {
    let list = json!({"kind": "List", "annotations": "a".repeat(3 << 20), "items": [policy(json!({}))]});
    for file in [json!([list]), list] {
        check(format!("{file}{}", named("other", policy(json!({}))))).fails_with(&["document 1", "over the limit"]);
    }
}
