//! The diagnosis, on recordings of the programs in `tests/zoo`. `docs/diagnosis.md` says how they are made.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::agent::run;
use crate::node::{Node, PLAIN, policy};

/// For each pod that stayed hot: its reap, or else its last hold.
fn replay(name: &str, namespace: &str, for_seconds: u64) -> BTreeMap<String, Value> {
    let node = Node::new(PLAIN);
    let mut rules = policy(json!({
        "onlyIfStuck": true, "scope": "Container", "thresholdPercent": 70, "forSeconds": for_seconds,
        "checkIntervalSeconds": 10, "spare": [], "budget": {"maxPerHour": 1000},
    }));
    rules["metadata"]["namespace"] = json!(namespace);
    let (rules, recording) = (node.write("policy.json", &[rules]), node.path("zoo.rec"));
    let trace = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/{name}.rec.gz"));
    std::io::copy(&mut GzDecoder::new(File::open(trace).unwrap()), &mut File::create(&recording).unwrap()).unwrap();
    let found = run(&[&"replay", &rules, &"--recording", &recording, &"-o", &"json"]).json();
    assert_eq!(found["complete"], true);
    let findings = ["holds", "reaps"].into_iter().flat_map(|list| found[list].as_array().unwrap());
    findings.map(|finding| (finding["pod"].as_str().unwrap().into(), finding.clone())).collect()
}

fn is_reap(finding: &Value) -> bool {
    finding["reason"].is_null()
}

/// The file has what the live agent said while the recording was made.
fn gives_the_live_verdicts(group: &str) {
    let table = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/{group}.txt"));
    let (table, pods) = (std::fs::read_to_string(table).unwrap(), replay(group, "zoo", 20));
    let rows = Vec::from_iter(table.lines().skip(1).map(|row| Vec::from_iter(row.split_whitespace())));
    // On a full node, a busy pod is hot only while one of its threads wants a whole core.
    let must_be_hot = |row: &&Vec<&str>| row[1] != "busy" || !group.starts_with("starved") || pods.contains_key(row[0]);
    let rows = Vec::from_iter(rows.iter().filter(must_be_hot));
    assert!(rows.len() >= 7 && rows.len() == pods.len(), "{:?}", pods.keys());
    for row in rows {
        let (name, truth, verdict, finding) = (row[0], row[1], row[2], &pods[row[0]]);
        assert_eq!(is_reap(finding), verdict == "stuck", "{name}");
        if is_reap(finding) {
            assert_ne!(truth, "busy", "{name}");
            assert_eq!(finding["evidence"]["diagnosis"]["sign"], row[3], "{name}");
            assert!(finding["evidence"]["diagnosis"]["signSeconds"].as_u64() >= Some(20), "{name}");
            assert_eq!(finding["evidence"]["diagnosis"]["stack"].is_object(), group.ends_with("-inspected"), "{name}");
        }
    }
}

#[test]
fn servers_with_no_framework() {
    gives_the_live_verdicts("basic");
}

#[test]
fn frameworks_and_databases() {
    gives_the_live_verdicts("servers");
}

#[test]
fn queue_consumers() {
    gives_the_live_verdicts("consumers");
}

#[test]
fn programs_that_the_rule_was_not_tuned_on() {
    gives_the_live_verdicts("held-out");
}

#[test]
fn on_a_full_node() {
    gives_the_live_verdicts("starved");
}

#[test]
fn hot_before_the_agent_started() {
    gives_the_live_verdicts("before-the-agent");
    gives_the_live_verdicts("before-the-agent-inspected");
}

#[test]
fn requests_on_open_connections_under_the_inspector() {
    gives_the_live_verdicts("open-connections-inspected");
}

#[test]
fn loops_and_long_computations_under_the_inspector() {
    gives_the_live_verdicts("loops-inspected");
    gives_the_live_verdicts("loops-held-out-inspected");
}

#[test]
fn a_released_recording_reaps_no_busy_pod_however_short_for_seconds_is() {
    for for_seconds in [1, 12, 20] {
        let pods = replay("zoo-1", "zoo", for_seconds);
        let reaped = Vec::from_iter(pods.iter().filter(|(_, finding)| is_reap(finding)).map(|(name, _)| name.as_str()));
        assert!(
            reaped.iter().all(|name| name.contains("stick") || name.ends_with("leak")),
            "{for_seconds}: {reaped:?}"
        );
        assert!(pods.len() == 38 && reaped.contains(&"node-stick"), "{for_seconds}: {:?}", pods.keys());
    }
}

/// It is of the demo, and begins after the calm.
#[test]
fn a_released_recording_keeps_the_past_that_it_begins_with() {
    let pods = replay("with-history", "demo", 8);
    assert!(is_reap(&pods["runaway"]) && pods["busy"]["reason"] == "working", "{pods:?}");
    assert!(pods["runaway"]["evidence"]["diagnosis"]["calmSentBytesPerSecond"].as_u64() > Some(30_000));
}
