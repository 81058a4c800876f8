//! `record` and `replay`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::agent::{Agent, Ran, run};
use crate::node::{CALM, HOT, Node, PLAIN, policy};

/// Twenty seconds of `demo`, in format 1.
fn released() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings/format-1.rec")
}

fn replay(node: &Node, recording: &Path, namespace: &str, spec: Value, flags: &[&str]) -> Ran {
    let mut policy = policy(spec);
    policy["metadata"]["namespace"] = json!(namespace);
    // The demo's pods have no controller.
    policy["spec"]["spare"] = json!([]);
    let file = node.write("policy.json", &[policy]);
    let mut args: Vec<&dyn AsRef<std::ffi::OsStr>> = vec![&"replay", &file, &"--recording", &recording];
    args.extend(flags.iter().map(|flag| flag as &dyn AsRef<std::ffi::OsStr>));
    run(&args)
}

fn pods(findings: &Value) -> Vec<&str> {
    let mut pods: Vec<&str> =
        findings.as_array().unwrap().iter().map(|finding| finding["pod"].as_str().unwrap()).collect();
    pods.sort_unstable();
    pods
}

#[test]
fn a_recording_replays_with_the_guards_and_holds_no_secret() {
    let node = Node::new(PLAIN);
    let mut objects = vec![node.start("calm", CALM)];
    for name in ["web-1", "web-2"] {
        let mut pod = node.start(name, HOT);
        pod["metadata"]["ownerReferences"] = json!([{"kind": "StatefulSet", "name": "web", "controller": true}]);
        pod["metadata"]["annotations"] = json!({"token": "hunter2"});
        pod["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": "hunter2"}]);
        objects.push(pod);
    }
    let (agent, out) = (Agent::start(&node, &objects, &[]), node.path("out.rec"));
    let (url, from, root) = (agent.url(), node.path("objects.json"), node.root());
    let through_the_agent = || run(&[&"record", &"--duration=4s", &"--out", &out, &"--url", &url]);
    let by_itself = || {
        run(&[
            &"record",
            &"--duration=4s",
            &"--out",
            &out,
            &"--force",
            &"--from",
            &from,
            &"--cgroup-root",
            &root,
            &"--sample-interval=200ms",
        ])
    };
    for record in [&through_the_agent as &dyn Fn() -> Ran, &by_itself] {
        let recorded = record();
        assert!(recorded.ok, "{}", recorded.err);
        assert!(!String::from_utf8_lossy(&fs::read(&out).unwrap()).contains("hunter2"));
        let found = replay(&node, &out, "shop", json!({"dryRun": true}), &["-o", "json"]).json();
        assert_eq!(
            (pods(&found["reaps"]).len(), &found["holds"][0]["reason"], &found["complete"]),
            (1, &json!("cooldown"), &json!(true))
        );
        assert!(found["reaps"][0]["namespace"] == "shop" && pods(&found["reaps"])[0].starts_with("web"));
    }
    through_the_agent().fails_with(&["exists", "--force"]);
}

#[test]
fn format_1_replays_and_sweeps() {
    let (node, spec) = (Node::new(PLAIN), json!({"forSeconds": 10, "checkIntervalSeconds": 2}));
    let flags = ["-o", "json", "--sweep-threshold=25,100", "--sweep-for=4,1m"];
    let found = replay(&node, &released(), "demo", spec.clone(), &flags).json();
    assert_eq!((pods(&found["reaps"]), pods(&found["holds"])), (vec!["runaway"], vec!["protected"]));
    let counts: Vec<&Value> = found["sweep"].as_array().unwrap().iter().map(|cell| &cell["reaps"]).collect();
    assert_eq!(counts, [3, 0, 2, 0]);
    let text = replay(&node, &released(), "elsewhere", spec, &[]).out;
    assert!(text.contains("no pod was selected") && text.contains("replacement"), "{text}");
}

#[test]
fn a_replay_warns_of_a_window_that_is_too_short_for_a_sign() {
    let text = replay(&Node::new(PLAIN), &released(), "demo", json!({"forSeconds": 7}), &["-o", "json"]).out;
    assert!(text.contains("forSeconds is 7s, and no sign of being stuck counts before 8s"), "{text}");
}

#[test]
fn a_cut_or_damaged_recording_replays_what_is_sound_and_says_so() {
    let (node, whole) = (Node::new(PLAIN), fs::read(released()).unwrap());
    let play = |bytes: &[u8]| {
        fs::write(node.path("bad.rec"), bytes).unwrap();
        replay(&node, &node.path("bad.rec"), "demo", json!({"forSeconds": 4}), &["-o", "json"])
    };
    for length in (23..whole.len()).step_by(97) {
        let cut = play(&whole[..length]);
        assert!(cut.json()["complete"] == false && cut.err.contains("cut short"), "{length}");
    }
    assert_eq!(pods(&play(&whole[..whole.len() - 30]).json()["reaps"]), ["runaway", "spiky"]);
    let mut flipped = whole.clone();
    flipped[whole.len() - 7] ^= 1;
    assert!(play(&flipped).err.contains("damaged"));
    assert!(play(&whole.repeat(2)).err.contains("what follows"));
    play(b"").fails_with(&["bad.rec", "empty"]);
    play(b"cpu-reaper recording 2\n").fails_with(&["newer"]);
    play(b"kind: Pod\n").fails_with(&["not a cpu-reaper recording"]);
}
