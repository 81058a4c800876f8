//! A log that is not read.

use std::io::{BufRead, BufReader};
use std::process::{ChildStderr, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::agent::{Agent, until};
use crate::node::{CALM, HOT, Node, PLAIN, pod, policy};

/// Each of its `noisy` pods leaves a warning of 20 kB, after the last line that has been read.
fn unread(node: &Node, noisy: usize) -> (Agent, BufReader<ChildStderr>) {
    let mut objects = vec![policy(json!({})), node.start("hot", CALM)];
    let mut agent = Agent::spawn(node, &objects, &[], Stdio::piped());
    let mut log = BufReader::new(agent.child.stderr.take().unwrap());
    let started = (&mut log).lines().map(parse).find(|line| line["message"] == "started").unwrap();
    agent.address = started["address"].as_str().unwrap().into();
    objects.extend((0..noisy).map(|number| {
        let mut noisy = pod(&format!("n{number}"));
        noisy["metadata"]["annotations"] = json!({"reaper.cpu.limit.check/ignore": "maybe"});
        noisy["metadata"]["name"] = json!(format!("n{number}-{}", "x".repeat(20_000)));
        noisy
    }));
    node.write("objects.json", &objects);
    until("the last pod", || agent.metric("pod_unmeasured", &format!("\"n{}-", noisy - 1)));
    (agent, log)
}

fn parse(line: std::io::Result<String>) -> Value {
    serde_json::from_str(&line.unwrap()).unwrap()
}

#[test]
fn with_its_log_unread_it_drops_lines_and_still_reaps_answers_and_stops() {
    let node = Node::new(PLAIN);
    let (mut agent, _log) = unread(&node, 150);
    assert!(agent.metric("log_lines_dropped_total", "").unwrap() > 0.0);
    node.set_load(&node.container_folder("hot"), HOT);
    until("the reap", || agent.metric("reaps_total", "done").filter(|count| *count == 1.0));
    assert!(agent.request("GET /healthz", "").0.starts_with("HTTP/1.1 200"));
    kill_process(Pid::from_child(&agent.child), Signal::TERM).unwrap();
    assert!(until("the exit", || agent.child.try_wait().unwrap()).success());
}

#[test]
fn lines_that_wait_at_the_exit_are_written_whole() {
    let node = Node::new(PLAIN);
    let (agent, log) = unread(&node, 20);
    assert_eq!(agent.metric("log_lines_dropped_total", ""), Some(0.0));
    kill_process(Pid::from_child(&agent.child), Signal::TERM).unwrap();
    until("the server to stop", || std::net::TcpStream::connect(&agent.address).err());
    let lines: Vec<Value> = log.lines().collect::<Vec<_>>().into_iter().map(parse).collect();
    assert_eq!(lines.iter().filter(|line| line["annotation"].is_string()).count(), 20);
    assert_eq!(lines.last().unwrap()["message"], "stopping");
}
