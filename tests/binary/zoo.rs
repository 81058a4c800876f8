//! The diagnosis, on recordings of the programs in `tests/zoo`. `docs/reference/diagnosis.md` says how they are made.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::agent::run;
use crate::node::{Node, PLAIN, policy};

/// This healthy server leaves its requests unread. Without the inspector, its small writes go unseen, so it looks hung.
const TAKEN_FOR_HUNG: (&str, &str) = ("handing-over", "batch-to-a-writer-thread");

fn report(name: &str, namespace: &str, for_seconds: u64, suspend: bool, flags: &[&str]) -> Value {
    let node = Node::new(PLAIN);
    let mut rules = policy(json!({
        "onlyIfStuck": true, "scope": "Container", "thresholdPercent": 70, "forSeconds": for_seconds,
        "checkIntervalSeconds": 10, "spare": [], "budget": {"maxPerHour": 1000}, "suspend": suspend,
    }));
    rules["metadata"]["namespace"] = json!(namespace);
    let (rules, recording) = (node.write("policy.json", &[rules]), node.path("zoo.rec"));
    let trace = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/{name}.rec.gz"));
    std::io::copy(&mut GzDecoder::new(File::open(trace).unwrap()), &mut File::create(&recording).unwrap()).unwrap();
    let mut arguments: Vec<&dyn AsRef<OsStr>> = vec![&"replay", &rules, &"--recording", &recording, &"-o", &"json"];
    arguments.extend(flags.iter().map(|flag| flag as &dyn AsRef<OsStr>));
    let found = run(&arguments).json();
    assert_eq!(found["complete"], true);
    found
}

/// For each pod that stayed hot: its reap, or else its hold with the gravest verdict.
fn replay(name: &str, namespace: &str, for_seconds: u64) -> BTreeMap<String, Value> {
    let found = report(name, namespace, for_seconds, false, &[]);
    let mut findings = Vec::from_iter(["holds", "reaps"].into_iter().flat_map(|list| found[list].as_array().unwrap()));
    findings.sort_by_key(|finding| gravity(verdict(finding)));
    findings.into_iter().map(|finding| (finding["pod"].as_str().unwrap().into(), finding.clone())).collect()
}

fn is_reap(finding: &Value) -> bool {
    finding["reason"].is_null()
}

fn verdict(finding: &Value) -> &str {
    finding["evidence"]["diagnosis"]["verdict"].as_str().unwrap()
}

fn gravity(verdict: &str) -> Option<usize> {
    ["suspect", "stuck"].iter().position(|it| *it == verdict)
}

/// The group's table has each case's truth, and the verdict that its replay gave when it was recorded. A better one passes too.
fn is_no_worse(group: &str) {
    let table = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/{group}.txt"));
    let (table, pods) = (std::fs::read_to_string(table).unwrap(), replay(group, "zoo", 20));
    let rows = Vec::from_iter(table.lines().skip(1).map(|row| Vec::from_iter(row.split_whitespace())));
    let mut worse = Vec::new();
    for row in &rows {
        let [name, truth, _, replayed, ..] = row[..] else { panic!("{row:?}") };
        let (so_far, finding) = (gravity(replayed), pods.get(name));
        let now = finding.map_or("not-hot", verdict);
        let is_right = match truth {
            _ if finding.is_none() => replayed == "-",
            _ if (group, name) == TAKEN_FOR_HUNG => true,
            "busy" | "silent" => now != "stuck" && gravity(now) <= so_far,
            _ => gravity(now) >= so_far,
        };
        worse.extend((!is_right).then(|| format!("{name} is {truth}: it was {replayed}, and is now {now}")));
        assert_eq!(finding.is_some_and(is_reap), now == "stuck", "{name}");
        if let Some(diagnosis) = finding.filter(|it| is_reap(it)).map(|it| &it["evidence"]["diagnosis"]) {
            assert!(diagnosis["signSeconds"].as_u64() >= Some(20), "{name}");
            assert_eq!(diagnosis["stack"].is_object(), group.ends_with("-inspected"), "{name}");
        }
    }
    assert!(worse.is_empty(), "{worse:#?}");
    let has_found_one = rows.iter().any(|row| !["busy", "silent"].contains(&row[1]) && gravity(row[3]).is_some());
    assert!(rows.len() >= 7 && (has_found_one || ["healthy", "handing-over"].iter().any(|it| group.starts_with(it))));
}

#[test]
fn services_as_people_deploy_them() {
    is_no_worse("deployed-inspected");
}

#[test]
fn healthy_programs_that_were_written_to_look_stuck() {
    ["healthy", "healthy-inspected", "handing-over", "handing-over-inspected"].into_iter().for_each(is_no_worse);
}

#[test]
fn servers_with_no_framework() {
    is_no_worse("basic");
}

#[test]
fn frameworks_and_databases() {
    is_no_worse("servers");
}

#[test]
fn queue_consumers() {
    is_no_worse("consumers");
    is_no_worse("consumers-inspected");
}

#[test]
fn more_servers_and_consumers() {
    is_no_worse("held-out");
}

#[test]
fn on_a_full_node() {
    is_no_worse("starved");
}

#[test]
fn hot_before_the_agent_started() {
    is_no_worse("before-the-agent");
}

#[test]
fn loops_and_long_computations_under_the_inspector() {
    is_no_worse("loops-inspected");
}

#[test]
fn a_stuck_pod_that_is_held_does_not_count_as_a_suspect() {
    for group in ["deployed-inspected", "servers"] {
        let reaping = report(group, "zoo", 20, false, &[]);
        let suspended = report(group, "zoo", 20, true, &["--sweep-threshold=70", "--sweep-for=20"]);
        assert!(reaping["reaps"][0].is_object() && suspended["reaps"][0].is_null());
        assert!(reaping["podsSuspect"].as_u64() > Some(0));
        assert_eq!(suspended["podsSuspect"], reaping["podsSuspect"], "{group}");
        assert_eq!(suspended["suggestions"][0]["heldAsSuspects"], reaping["podsSuspect"], "{group}");
    }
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

#[test]
fn a_released_recording_keeps_its_stacks_and_its_repetitions() {
    let pods = replay("with-inspections", "zoo", 20);
    let found = Vec::from_iter(pods.values().map(|finding| &finding["evidence"]["diagnosis"]));
    assert!(found.iter().any(|it| it["sign"] == "repeats" && it["stack"]["location"].is_string()), "{pods:?}");
}

/// It is of the demo, and begins after the calm.
#[test]
fn a_released_recording_keeps_the_past_that_it_begins_with() {
    let pods = replay("with-history", "demo", 8);
    assert!(is_reap(&pods["runaway"]) && pods["busy"]["reason"] == "working", "{pods:?}");
    assert!(pods["runaway"]["evidence"]["diagnosis"]["calmSentBytesPerSecond"].as_u64() > Some(30_000));
}
