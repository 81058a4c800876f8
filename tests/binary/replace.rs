//! `action: Replace` with no cluster.

use serde_json::{Value, json};

use crate::agent::{Agent, run};
use crate::node::{HOT, Node, PLAIN, policy};

#[test]
fn files_and_replays_take_the_replacement_to_be_ready_at_once() {
    let node = Node::new(PLAIN);
    let singleton = |name: &str, kind: &str| -> Value {
        let mut pod = node.start(name, HOT);
        pod["metadata"]["labels"] = json!({"pod-template-hash": "5d8f"});
        pod["metadata"]["ownerReferences"] =
            json!([{"kind": kind, "name": format!("{name}-5d8f"), "controller": true}]);
        pod["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        pod
    };
    let pods = [singleton("web", "ReplicaSet"), singleton("db", "StatefulSet")];
    let replace = policy(json!({"action": "Replace", "keepSeconds": 600, "spare": ["LastReady"]}));
    let (file, recording) = (node.write("policy.json", std::slice::from_ref(&replace)), node.path("out.rec"));
    let watching = Agent::start(&node, &pods, &[]);
    assert!(run(&[&"record", &"--duration=4s", &"--out", &recording, &"--url", &watching.url()]).ok);
    drop(watching);
    let found = run(&[&"replay", &file, &"--recording", &recording, &"-o", &"json"]).json();
    let [reap] = &found["reaps"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!(
        (&reap["pod"], &reap["action"], &found["holds"][0]["reason"]),
        (&json!("web"), &json!("Replace"), &json!("spared"))
    );

    let agent = Agent::start(&node, &[&pods[..], &[replace]].concat(), &[]);
    agent.reaps("web");
    agent.samples(3);
    assert_eq!(
        (agent.reaped(), agent.metric("reaps_total", r#"action="Replace",result="done""#)),
        (vec!["web".into()], Some(1.0))
    );
    let story = run(&[&"explain", &"web", &"--url", &agent.url()]).out;
    assert!(story.contains("(Replace)") && story.contains("would be kept for 10m"), "{story}");
}

#[test]
fn check_warns_of_a_field_that_only_replace_uses() {
    let node = Node::new(PLAIN);
    let check = |spec| run(&[&"check", &node.write("policy.json", &[policy(spec)])]);
    assert!(check(json!({"keepSeconds": 60})).out.contains("keepSeconds has no effect without action: Replace"));
    assert!(!check(json!({"action": "Replace", "keepSeconds": 60})).out.contains("no effect"));
    check(json!({"action": "Replace", "keepSeconds": 86401})).fails_with(&["keepSeconds", "86400"]);
}
