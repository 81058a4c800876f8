//! The limit on how many of a namespace's policies select one pod.

use serde_json::{Value, json};

use crate::agent::{Agent, until};
use crate::node::{CALM, HOT, Node, PLAIN, policy};

fn created(name: &str, year: u32, spec: Value) -> Value {
    let mut policy = policy(spec);
    policy["metadata"]["name"] = name.into();
    policy["metadata"]["creationTimestamp"] = format!("{year}-01-01T00:00:00Z").into();
    policy
}

#[test]
fn a_policy_past_the_limit_reaps_nothing_is_logged_once_and_works_when_there_is_room() {
    let node = Node::new(PLAIN);
    let only_calm = json!({"podSelector": {"matchLabels": {"app": "calm"}}});
    let mut objects = vec![created("all", 2021, json!({})), node.start("calm", CALM), node.start("hot", HOT)];
    objects.extend((0..32).map(|number| created(&format!("p{number}"), 2020, only_calm.clone())));
    let agent = Agent::start(&node, &objects, &[]);
    until("the refusal", || (agent.metric("policy_valid", r#"policy="all""#)? == 0.0).then_some(()));

    objects.insert(0, node.start("third", CALM));
    node.write("objects.json", &objects);
    until("the new pod", || agent.metric("pod_cpu_utilization_ratio", "third"));
    agent.samples(10);
    assert_eq!(agent.reaped(), [""; 0]);
    let [logged] = &agent.logged("invalid policy")[..] else { panic!("it was not logged exactly once") };
    assert!(logged["cause"].as_str().unwrap().contains("the pod calm, which 32 older policies"), "{logged}");

    objects.pop();
    node.write("objects.json", &objects);
    agent.reaps("hot");
    assert_eq!(agent.metric("policy_valid", r#"policy="all""#), Some(1.0));
}
