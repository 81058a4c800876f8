//! The HTTP server, the process, and the commands that ask a local agent.

use std::io::Read;
use std::net::{TcpListener, TcpStream};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::agent::{Agent, run, until};
use crate::node::{CALM, HOT, Node, PLAIN, policy};

#[test]
fn routes_answer_and_sigterm_ends_it_cleanly() {
    let node = Node::new(PLAIN);
    let mut agent = Agent::start(&node, &[node.start("calm", CALM)], &[]);
    for (line, status) in
        [("GET /healthz", 200), ("GET /readyz", 200), ("GET /x", 404), ("POST /metrics", 405), ("GET /v1/record", 400)]
    {
        assert!(agent.request(line, "").0.starts_with(&format!("HTTP/1.1 {status}")), "{line}");
    }
    assert!(agent.request("GET /healthz", &format!("X: {}\r\n", "a".repeat(20_000))).0.starts_with("HTTP/1.1 431"));
    agent.samples(2);
    let (head, body) = agent.request("GET /metrics", "Accept-Encoding: br, gzip\r\n");
    let mut text = String::new();
    flate2::read::GzDecoder::new(&body[..]).read_to_string(&mut text).unwrap();
    assert!(
        head.contains("content-encoding: gzip")
            && text.contains("cpu_reaper_pod_cpu_usage_seconds_total{namespace=\"shop\",pod=\"calm\"}")
    );
    assert!(!agent.request("GET /metrics", "Accept-Encoding: gzip;q=0\r\n").0.contains("gzip"));
    kill_process(Pid::from_child(&agent.child), Signal::TERM).unwrap();
    assert!(until("the exit", || agent.child.try_wait().unwrap()).success());
}

#[test]
fn idle_connections_lock_no_one_out_and_are_bounded() {
    let node = Node::new(PLAIN);
    let agent = Agent::start(&node, &[policy(json!({})), node.start("hot", HOT)], &[]);
    let idle: Vec<TcpStream> = (0..300).map(|_| TcpStream::connect(&agent.address).unwrap()).collect();
    agent.reaps("hot");
    assert!(agent.request("GET /healthz", "").0.starts_with("HTTP/1.1 200"));
    assert!(std::fs::read_dir(format!("/proc/{}/fd", agent.child.id())).unwrap().count() < 160);
    assert_eq!((&idle[0]).read(&mut [0]).unwrap(), 0);
}

#[test]
fn top_and_explain_show_a_local_agent_and_name_a_silent_one() {
    let node = Node::new(PLAIN);
    let mut other = policy(json!({"podSelector": {"matchLabels": {"app": "db"}}}));
    other["metadata"]["name"] = json!("databases");
    let mut quick = policy(json!({"podSelector": {"matchLabels": {"app": "gone"}}}));
    quick["metadata"]["name"] = json!("quick");
    let mut odd = node.start("odd", CALM);
    odd["metadata"]["name"] = json!("odd\"\n\u{1b}[2J");
    let objects =
        [policy(json!({"forSeconds": 600})), other, quick, odd, node.start("zealot", HOT), node.start("gone", HOT)];
    let agent = Agent::start(&node, &objects, &[]);
    agent.reaps("gone");
    agent.samples(2);
    assert!(agent.metrics().contains("pod=\"odd\\\"\\n"));

    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let mute = mute.local_addr().unwrap().to_string();
    let top = run(&[&"top", &"--url", &agent.url(), &"--url", &mute, &"--request-timeout=2s"]);
    let lines: Vec<&str> = top.out.lines().collect();
    assert!(top.ok && lines.len() == 3 && lines[1].contains("zealot") && !top.out.contains('\x1b'), "{}", top.out);
    assert!(top.err.contains(&format!("the agent on {mute} did not answer")), "{}", top.err);
    let json = run(&[&"top", &"--url", &agent.url(), &"-n", &"shop", &"-o", &"json"]).json();
    assert_eq!(json["pods"][0]["basisMillicores"], 100);

    let explain = |pod: &str| run(&[&"explain", &pod, &"--url", &agent.url()]);
    let story = explain("zealot").out;
    for words in [
        "Policy hot selects it",
        "100m (the quota that the kernel enforces)",
        "Window:",
        "State:   over the threshold for",
        "if that lasts it is reaped in",
        "databases does not select it: its podSelector needs app=db",
    ] {
        assert!(story.contains(words), "{words} in {story}");
    }
    assert!(explain("shop/gone").out.contains("by policy quick (Evict)"));
    explain("nobody").fails_with(&["no pod nobody"]);
    assert!(run(&[&"completions", &"zsh"]).out.contains("--sweep-for"));
}
