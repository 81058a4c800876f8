//! The diagnosis, on recordings of the programs in `tests/zoo`. `docs/diagnosis.md` says how they are made.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::agent::run;
use crate::node::{Node, PLAIN, policy};

/// Each case's name, with whether it is stuck and whether it is called so.
fn verdicts() -> BTreeMap<String, (bool, bool)> {
    let rows = include_str!("../zoo/verdicts.txt").lines().filter(|line| !line.starts_with('#'));
    let rows = rows.map(|row| Vec::from_iter(row.split_whitespace()));
    rows.map(|row| (row[0].into(), (row[1] == "stuck", row[2] == "stuck"))).collect()
}

/// For each pod that stayed hot for `for_seconds`: how long it had been hot when it was reaped, if it was.
fn replay(for_seconds: u64) -> BTreeMap<String, Option<u64>> {
    let node = Node::new(PLAIN);
    let mut rules = policy(json!({
        "onlyIfStuck": true, "scope": "Container", "thresholdPercent": 70, "forSeconds": for_seconds,
        "checkIntervalSeconds": 10, "spare": [], "budget": {"maxPerHour": 1000},
    }));
    rules["metadata"]["namespace"] = json!("zoo");
    let (rules, recording) = (node.write("policy.json", &[rules]), node.path("zoo.rec"));
    let mut pods = BTreeMap::new();
    for name in ["zoo-1.rec.gz", "zoo-2.rec.gz"] {
        let trace = File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings").join(name)).unwrap();
        std::io::copy(&mut GzDecoder::new(trace), &mut File::create(&recording).unwrap()).unwrap();
        let found = run(&[&"replay", &rules, &"--recording", &recording, &"-o", &"json"]).json();
        assert_eq!(found["complete"], true);
        let pod = |finding: &Value| finding["pod"].as_str().unwrap().to_owned();
        pods.extend(found["holds"].as_array().unwrap().iter().map(|hold| (pod(hold), None)));
        let reaps = found["reaps"].as_array().unwrap().iter();
        pods.extend(reaps.map(|reap| (pod(reap), reap["evidence"]["durationSeconds"].as_u64())));
    }
    pods
}

#[test]
fn the_cases_that_are_listed_as_called_stuck_are_reaped_in_time_and_no_others() {
    let (cases, pods) = (verdicts(), replay(20));
    assert!(cases.keys().eq(pods.keys()), "{:?}", pods.keys());
    for (name, (_, is_called_stuck)) in cases {
        assert_eq!(pods[&name].is_some(), is_called_stuck, "{name}");
        assert!(name.ends_with("while-hot") || pods[&name].is_none_or(|seconds| seconds <= 22), "{name}");
    }
}

#[test]
fn no_busy_pod_is_reaped_however_short_for_seconds_is() {
    let cases = verdicts();
    for for_seconds in [1, 8, 12] {
        let reaped = Vec::from_iter(replay(for_seconds).into_iter().filter(|(_, reaped)| reaped.is_some()));
        assert!(!reaped.is_empty() && reaped.iter().all(|(name, _)| cases[name].0), "{for_seconds}: {reaped:?}");
    }
}
