//! Long answers, and clients that do not read them.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::agent::Agent;
use crate::node::{CALM, Node, PLAIN, policy};

/// Policies that select no pod, with names that do not compress.
fn policies(count: usize) -> impl Iterator<Item = Value> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(move |_| {
        let mut policy = policy(json!({"podSelector": {"matchLabels": {"app": "none"}}}));
        policy["metadata"]["name"] = json!((0..200).map(|_| random.lowercase()).collect::<String>());
        policy
    })
}

fn state(agent: &Agent, query: &str) -> Value {
    serde_json::from_slice(&agent.request(&format!("GET /v1/state?{query}"), "").1).unwrap()
}

/// Asks, and reads only the head. Gives the length that the head promises.
fn begin(agent: &Agent, path: &str) -> (TcpStream, usize) {
    let mut stream = TcpStream::connect(&agent.address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n").unwrap();
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") {
        stream.read_exact(&mut byte).unwrap();
        head.push(byte[0].into());
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    (stream, length.parse().unwrap())
}

fn is_whole((mut stream, length): (TcpStream, usize)) -> bool {
    let mut body = Vec::new();
    // Being disconnected can end in a reset.
    let _ = stream.read_to_end(&mut body);
    body.len() == length
}

#[test]
fn clients_that_do_not_read_are_disconnected_oldest_first_and_others_are_served() {
    let node = Node::new(PLAIN);
    let objects: Vec<Value> = policies(500).chain([node.start("calm", CALM)]).collect();
    let agent = Agent::start(&node, &objects, &[]);
    agent.samples(1);
    // Fewer than the limit on connections, and spread over enough samples to hold several pages.
    let mut stalled = Vec::new();
    for _ in 0..4 {
        let asking = || {
            std::thread::scope(|scope| {
                let threads: Vec<_> = (0..30).map(|_| scope.spawn(|| begin(&agent, "/metrics"))).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
            })
        };
        stalled.push(asking());
        agent.samples(1);
        assert!(agent.request("GET /readyz", "").0.starts_with("HTTP/1.1 200"));
    }
    assert_eq!(state(&agent, "pod=calm")["pods"][0]["passedOver"].as_array().unwrap().len(), 500);
    assert!(stalled.pop().unwrap().into_iter().all(is_whole));
    assert!(!stalled.remove(0).into_iter().all(is_whole));
}

#[test]
fn a_long_family_has_every_series_and_one_heading() {
    let node = Node::new(PLAIN);
    // The encoder takes 256 series at a time.
    let agent = Agent::start(&node, &policies(512).collect::<Vec<_>>(), &[]);
    let page = agent.metrics();
    let lines: Vec<&str> = page.lines().filter(|line| line.contains("cpu_reaper_policy_valid")).collect();
    let series: HashSet<_> = lines.iter().filter(|line| line.ends_with("} 1")).collect();
    assert_eq!((lines.len(), series.len()), (514, 512));
}
