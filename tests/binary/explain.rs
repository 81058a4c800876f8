//! What `top`, `explain` and `check` say of pods that a percentage of the limit cannot catch.

use std::fs;

use serde_json::{Value, json};

use crate::agent::{Agent, run, until};
use crate::node::{Node, PLAIN, policy};

/// A pod that uses this many cores, under a limit of whole cores or none.
fn start(node: &Node, name: &str, cores: f64, limit: Option<u32>) -> Value {
    let mut pod = node.start(name, cores * 10.0);
    pod["spec"]["containers"][0]["resources"] = limit.map_or(json!({}), |limit| json!({"limits": {"cpu": limit}}));
    let quota = limit.map_or("max".into(), |limit| (limit * 100_000).to_string());
    for folder in [node.pod_folder(name), node.container_folder(name)] {
        fs::write(node.root().join(folder).join("cpu.max"), format!("{quota} 100000\n")).unwrap();
    }
    pod
}

fn until_says(agent: &Agent, command: &[&str], words: &[&str]) -> String {
    until(&format!("{command:?} to say {words:?}"), || {
        let out = crate::agent::command().args(command).args(["--url", &agent.url()]).output().unwrap().stdout;
        String::from_utf8(out).ok().filter(|out| words.iter().all(|word| out.contains(word)))
    })
}

#[test]
fn pods_under_the_threshold_show_their_use_and_get_hints() {
    let node = Node::new(PLAIN);
    let objects = [
        policy(json!({"forSeconds": 30})),
        start(&node, "free", 0.5, None),
        start(&node, "thread", 1.0, Some(2)),
        start(&node, "hungry", 0.3, Some(2)),
        start(&node, "calm", 0.3, Some(2)),
    ];
    for (name, waited) in [("hungry", "68.50"), ("calm", "0.40")] {
        let pressure = format!("some avg10={waited} avg60=1.00 avg300=1.00 total=9000000\nfull avg10=99.00 total=1\n");
        fs::write(node.root().join(node.pod_folder(name)).join("cpu.pressure"), pressure).unwrap();
    }
    let agent = Agent::start(&node, &objects, &[]);
    until_says(&agent, &["explain", "thread"], &["one busy thread", "2000m", "thresholdCpu of 900m"]);
    until_says(&agent, &["explain", "hungry"], &["69% of the last 10s", "thresholdCpu of"]);
    assert!(!until_says(&agent, &["explain", "calm"], &["under the threshold"]).contains("Hint"));
    let free = until_says(&agent, &["explain", "free"], &["m; no container has a CPU limit", "Only thresholdCpu"]);
    assert!(!free.contains("not measured"), "{free}");
    until("top to show the use", || {
        let top = until_says(&agent, &["top"], &["free"]);
        let cells: Vec<&str> = top.lines().find(|line| line.contains("free"))?.split_whitespace().collect();
        let used: u64 = cells[2].strip_suffix('m')?.parse().ok()?;
        ((400..600).contains(&used) && cells[3..5] == ["-", "no_basis"]).then_some(())
    });
    assert!(agent.reaped().is_empty());
}

#[test]
fn threshold_cpu_reaps_with_its_evidence_and_spares_what_is_under_it() {
    let node = Node::new(PLAIN);
    let objects = [
        policy(json!({"thresholdCpu": 0.5, "requireLimits": true})),
        start(&node, "free", 1.5, None),
        start(&node, "thread", 1.5, Some(8)),
        start(&node, "calm", 0.05, Some(8)),
    ];
    let agent = Agent::start(&node, &objects, &[]);
    agent.reaps("free");
    agent.reaps("thread");
    for line in agent.logged("reaped") {
        assert_eq!((&line["basis_source"], &line["basis_millicores"]), (&json!("threshold_cpu"), &json!(500)));
    }
    until_says(&agent, &["explain", "free"], &["was reaped", "(thresholdCpu 500m)"]);
    until_says(
        &agent,
        &["explain", "calm"],
        &["at 100% or 500m for 1s", "of 8000m", "of 500m (the policy's thresholdCpu)"],
    );
    until_says(&agent, &["top"], &["calm", "thresholdCpu=500m"]);
    assert_eq!(agent.reaped(), ["free", "thread"]);
}

#[test]
fn check_says_what_a_policy_does_and_warns_of_a_window_that_is_too_short_for_a_sign() {
    let node = Node::new(PLAIN);
    let check = |spec: Value| run(&[&"check", &node.write("policy.json", &[policy(spec)])]).out;
    let cautious = check(json!({"dryRun": true, "onlyIfStuck": true, "forSeconds": 600}));
    assert!(
        cautious.contains("a dry run, so it reaps nothing. It reports a pod that stays at 100% for 10m and is stuck."),
        "{cautious}"
    );
    let drastic = check(json!({"action": "Delete", "forSeconds": 8}));
    assert!(drastic.contains("enforced, and deletes every pod that stays at 100% for 8s"), "{drastic}");
    assert!(!(cautious + &drastic).contains("warning"));
    for only_if_stuck in [false, true] {
        assert!(check(json!({"forSeconds": 7, "onlyIfStuck": only_if_stuck})).contains("warning: forSeconds is 7s"));
    }
}

#[test]
fn check_reads_threshold_cpu_and_warns_only_of_one_that_is_out_of_reach() {
    let node = Node::new(PLAIN);
    let check = |cpu: Value| {
        let spec = json!({"thresholdCpu": cpu, "thresholdPercent": 1000, "requireLimits": true, "forSeconds": 60});
        run(&[&"check", &node.write("policy.json", &[policy(spec)])])
    };
    for cpu in [json!("1500m"), json!(1.5), json!("1.5")] {
        let out = check(cpu).out;
        assert!(out.contains("1500m or more is hot") && !out.contains("warning"), "{out}");
    }
    assert!(check(Value::Null).out.contains("warning: an enforced CPU limit"));
    assert!(check(json!(900)).out.contains("warning: thresholdCpu is 900 cores"));
    for cpu in [json!(0), json!("0m"), json!(-1), json!("90%"), json!(""), json!(true), json!([1])] {
        check(cpu).fails_with(&["spec.thresholdCpu"]);
    }
}
