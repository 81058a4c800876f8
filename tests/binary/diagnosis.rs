//! The diagnosis, on a fake `/proc`.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::agent::{Agent, run, until};
use crate::fake_proc::FakeProcess;
use crate::node::{CALM, HOT, Node, PLAIN, policy};

/// Enough for two rounds of calm observations, wherever the first one falls.
const CALM_SAMPLES: u32 = 50;
const STEP: Duration = Duration::from_millis(100);

/// A node whose pods have a process each, which gives so many answers in each step.
pub struct Services {
    pub node: Node,
    processes: Arc<Mutex<BTreeMap<String, (FakeProcess, u64)>>>,
}

impl Services {
    pub fn new() -> Services {
        let services = Services { node: Node::new(PLAIN), processes: Arc::default() };
        let (root, processes) = (services.node.path("proc"), Arc::downgrade(&services.processes));
        FakeProcess { pid: 1, cgroup: "init.scope".into(), ..FakeProcess::default() }.write(&root).unwrap();
        std::thread::spawn(move || {
            while let Some(processes) = processes.upgrade() {
                for (process, answers) in processes.lock().unwrap().values_mut() {
                    process.answers += *answers;
                    process.threads[1].1 += STEP / 5;
                    // The test may be over, and its folder going.
                    let _ = process.write(&root);
                }
                drop(processes);
                std::thread::sleep(STEP);
            }
        });
        services
    }

    pub fn start(&self, name: &str) -> Value {
        let mut processes = self.processes.lock().unwrap();
        let process = FakeProcess {
            pid: 10_000 * (processes.len() as u32 + 1),
            cgroup: self.node.container_folder(name),
            threads: vec![("main".into(), Duration::ZERO), ("worker".into(), Duration::ZERO)],
            connections: 3,
            ..FakeProcess::default()
        };
        process.write(&self.node.path("proc")).unwrap();
        processes.insert(name.into(), (process, 4));
        let mut pod = self.node.start(name, CALM);
        pod["spec"]["containers"][0]["image"] = json!("shop/web:7");
        pod
    }

    pub fn agent(&self, objects: &[Value]) -> Agent {
        self.agent_with(objects, &[])
    }

    pub fn agent_with(&self, objects: &[Value], flags: &[&str]) -> Agent {
        let proc_root = self.node.path("proc");
        let agent = Agent::start(&self.node, objects, &[&["--proc-root", proc_root.to_str().unwrap()], flags].concat());
        agent.samples(CALM_SAMPLES);
        agent
    }

    fn edit(&self, name: &str, edit: impl FnOnce(&mut FakeProcess)) {
        edit(&mut self.processes.lock().unwrap().get_mut(name).unwrap().0);
    }

    /// With no answers, its requests wait unread.
    pub fn heat(&self, name: &str, answers: u64) {
        let mut processes = self.processes.lock().unwrap();
        let service = processes.get_mut(name).unwrap();
        (service.0.unread, service.1) = (if answers == 0 { 150 } else { 0 }, answers);
        service.0.write(&self.node.path("proc")).unwrap();
        self.node.set_load(&self.node.container_folder(name), HOT);
    }

    /// Stops writing its files, and gives them to the test.
    fn release(&self, name: &str) -> FakeProcess {
        self.processes.lock().unwrap().remove(name).unwrap().0
    }
}

pub fn only_if_stuck(more: Value) -> Value {
    let mut spec = json!({"onlyIfStuck": true, "forSeconds": 9, "checkIntervalSeconds": 3});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    policy(spec)
}

#[track_caller]
pub fn held(agent: &Agent, pod: &str, reason: &str) -> Value {
    let is_wanted = |line: &Value| line["pod"] == pod && line["reason"] == reason;
    until(&format!("{pod} to be held as {reason}"), || agent.logged("held").into_iter().find(is_wanted))
}

#[test]
fn only_the_stuck_pod_is_reaped_and_the_evidence_is_everywhere() {
    let services = Services::new();
    let (node, rules) = (&services.node, only_if_stuck(json!({"spare": []})));
    let objects = [services.start("stuck"), services.start("busy"), services.start("calm"), rules.clone()];
    services.edit("stuck", |process| {
        process.threads[1].0 = b"a) (\n\x1b[2J\xff\"".into();
        // Opening one of these would block for ever.
        for secret in ["environ", "cmdline", "root"] {
            let path = node.path(&format!("proc/{}/{secret}", process.pid));
            rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::RWXU).unwrap();
        }
    });
    let agent = services.agent(&objects);
    let (url, recording) = (agent.url(), node.path("out.rec"));
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(run(&[&"record", &"--duration=20s", &"--out", &recording, &"--url", &url]).ok));
        until("the recording", || fs::metadata(&recording).ok().filter(|file| file.len() > 100));
        agent.samples(3);
        services.heat("stuck", 0);
        services.heat("busy", 40);
    });
    agent.reaps("stuck");
    assert_eq!(held(&agent, "busy", "working")["diagnosis"], "working");
    assert_eq!(agent.reaped(), ["stuck"]);

    let thread = "\"a) (\\n\\u{1b}[2J\u{fffd}\"\" (id 2)";
    let line = agent.logged("reaped").remove(0);
    assert_eq!(json!([line["diagnosis"], line["container"], line["image"]]), json!(["stuck", "app", "shop/web:7"]));
    assert_eq!(line["sign"], "stopped_answering");
    assert!(agent.metric("reap_timestamp_seconds", r#"diagnosis="stuck",sign="stopped_answering""#).is_some());
    assert!(line["threads"].as_str().unwrap().starts_with(thread), "{line}");
    assert!(line["calm_sent_bytes_per_second"].as_u64() > Some(0) && line["hot_sent_bytes_per_second"] == 0, "{line}");

    assert_eq!(agent.metric("pod_diagnosis", r#"pod="busy",diagnosis="working",sign="traffic_rose""#), Some(1.0));
    assert_eq!(agent.metric("pod_diagnosis", r#"pod="calm""#), None);
    assert_eq!(agent.metric("diagnosis_pods", r#"readable="false""#), Some(0.0));
    let top = run(&[&"top", &"--url", &url]).out;
    assert!(top.contains("DIAGNOSIS") && top.matches("working").count() == 2, "{top}");
    assert!(
        run(&[&"explain", &"busy", &"--url", &url])
            .out
            .contains("Diagnosis: working, as the traffic that it sends rose")
    );
    let explained = run(&[&"explain", &"stuck", &"--url", &url]).out;
    assert!(explained.contains("3 requests waiting") && explained.contains(thread), "{explained}");

    // The recording began after the calm, and still knows of it.
    let rules = node.write("policy.json", &[rules]);
    let replayed = run(&[&"replay", &rules, &"--recording", &recording, &"-o", &"json"]).json();
    let (reaps, holds) = (replayed["reaps"].as_array().unwrap(), &replayed["holds"]);
    assert!(reaps.len() == 1 && reaps[0]["pod"] == "stuck", "{replayed}");
    assert_eq!(reaps[0]["evidence"]["diagnosis"]["reason"], line["diagnosis_reason"]);
    assert!(holds.as_array().unwrap().iter().any(|hold| hold["pod"] == "busy" && hold["reason"] == "working"));
    let text = run(&[&"replay", &rules, &"--recording", &recording]).out;
    assert!(text.contains(thread) && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_workload_whose_pod_recovered_gets_twice_as_long() {
    let services = Services::new();
    let mut objects = Vec::from(["web-1", "web-2", "api-1"].map(|name| {
        let mut pod = services.start(name);
        pod["metadata"]["ownerReferences"] = json!([{"kind": "StatefulSet", "name": name[..3], "controller": true}]);
        pod
    }));
    objects[0]["metadata"]["annotations"] = json!({"reaper.cpu.limit.check/ignore": "true"});
    objects.push(only_if_stuck(json!({})));
    let agent = services.agent(&objects);
    services.heat("web-1", 0);
    until("web-1 to be stuck", || agent.logged("held").into_iter().find(|line| line["diagnosis"] == "stuck"));
    services.node.set_load(&services.node.container_folder("web-1"), CALM);
    let recovered = until("its recovery", || agent.logged("recovered").pop());
    assert_eq!(json!([recovered["pod"], recovered["sign"]]), json!(["web-1", "stopped_answering"]));

    ["web-2", "api-1"].iter().for_each(|name| services.heat(name, 0));
    assert!(
        held(&agent, "web-2", "recovered_before")["detail"].as_str().unwrap().contains("pod web-1 was called stuck")
    );
    agent.reaps("web-2");
    let seconds = |line: &Value| line["duration_seconds"].as_u64().unwrap();
    assert_eq!((agent.reaped(), agent.logged("recovered").len()), (vec!["api-1".into(), "web-2".into()], 1));
    let reaps = agent.logged("reaped");
    assert!(seconds(&reaps[0]) < 2 * seconds(&recovered) && seconds(&reaps[1]) >= 2 * seconds(&recovered), "{reaps:?}");
    assert!(agent.logged("held").iter().all(|line| line["reason"] != "undiagnosed"));
}

#[test]
fn stuck_replicas_are_no_overload_and_go_one_at_a_time() {
    let services = Services::new();
    let names = ["web-1", "web-2", "web-3", "api-1", "api-2"];
    let mut objects = Vec::from(names.map(|name| {
        let mut pod = services.start(name);
        pod["metadata"]["ownerReferences"] = json!([{"kind": "StatefulSet", "name": name[..3], "controller": true}]);
        pod
    }));
    objects.push(only_if_stuck(json!({"onlyIfStuck": false, "budget": {"maxHotPercent": 50, "cooldownSeconds": 600}})));
    let agent = services.agent(&objects);
    names.iter().for_each(|name| services.heat(name, if name.starts_with("web") { 0 } else { 40 }));
    for name in ["api-1", "api-2"] {
        held(&agent, name, "overload");
    }
    let first = until("a reap", || agent.reaped().pop());
    for name in names[..3].iter().filter(|name| **name != first) {
        held(&agent, name, "cooldown");
    }
    assert!(first.starts_with("web") && agent.reaped().len() == 1);
}

#[test]
fn a_pod_that_cannot_be_read_is_undiagnosed_with_the_cause() {
    let causes = [
        ("ended", "ended while they were being read"),
        ("reused", "ended while they were being read"),
        ("gone", "shows none of its processes"),
        ("cut", "ended while they were being read"),
        ("broken", "network counters cannot be read"),
        ("snmp", "net/snmp lacks a counter"),
        ("proto", "net/protocols lacks a counter"),
        ("unix", "net/unix"),
        ("table", "net/tcp is cut short"),
        ("sched", "schedstat cannot be read"),
        ("memory", "memory.stat: cannot make sense of"),
        ("thread", "more than 2000 threads"),
        ("socket", "too many sockets"),
        ("host", "the host's network"),
    ];
    let services = Services::new();
    let mut objects: Vec<Value> = causes.iter().map(|(name, _)| services.start(name)).collect();
    objects.last_mut().unwrap()["spec"]["hostNetwork"] = json!(true);
    objects.extend([services.start("stuck"), only_if_stuck(json!({}))]);
    let agent = services.agent(&objects);

    let root = services.node.path("proc");
    let damage = |name: &str, edit: &dyn Fn(&std::path::Path, u32)| {
        let mut process = services.release(name);
        process.unread = 150;
        process.write(&root).unwrap();
        edit(&root.join(process.pid.to_string()), process.pid);
        services.node.set_load(&services.node.container_folder(name), HOT);
    };
    damage("ended", &|folder, _| fs::remove_dir_all(folder.join("task")).unwrap());
    damage("reused", &|folder, _| fs::write(folder.join("cgroup"), "0::/system.slice/cron.service\n").unwrap());
    damage("gone", &|folder, _| fs::remove_dir_all(folder).unwrap());
    damage("cut", &|folder, pid| {
        for (id, text) in [(pid, "(a)"), (pid + 1, "7 (a) b)")] {
            fs::write(folder.join(format!("task/{id}/stat")), text).unwrap();
        }
    });
    damage("broken", &|folder, _| fs::write(folder.join("net/sockstat"), "sockets: many\n").unwrap());
    damage("snmp", &|folder, _| fs::write(folder.join("net/snmp"), "Tcp: PassiveOpens\nTcp: 1").unwrap());
    damage("proto", &|folder, _| fs::write(folder.join("net/protocols"), "protocol size sockets\n").unwrap());
    damage("unix", &|folder, _| fs::remove_file(folder.join("net/unix")).unwrap());
    damage("table", &|folder, _| fs::write(folder.join("net/tcp"), "").unwrap());
    damage("sched", &|folder, pid| fs::write(folder.join(format!("task/{pid}/schedstat")), "7\n").unwrap());
    let memory = services.node.root().join(services.node.container_folder("memory")).join("memory.stat");
    damage("memory", &|_, _| fs::write(&memory, "file lots\n").unwrap());
    damage("thread", &|folder, _| (1..=2000).for_each(|id| fs::create_dir(folder.join(format!("task/{id}"))).unwrap()));
    damage("socket", &|folder, _| {
        fs::write(folder.join("net/sockstat"), "sockets: used 50000\nTCP: inuse 50000 orphan 0 tw 0\n").unwrap();
    });
    ["host", "stuck"].iter().for_each(|name| services.heat(name, 0));

    for (name, cause) in causes {
        let detail = held(&agent, name, "undiagnosed")["detail"].to_string();
        // A reused PID is noticed either when it is opened or, before that, when the processes are listed.
        assert!(detail.contains(cause) || name == "reused" && detail.contains("none of its"), "{name}: {detail}");
    }
    agent.reaps("stuck");
    assert_eq!(agent.reaped(), ["stuck"]);
}

#[test]
fn without_proc_only_the_diagnosis_is_lost() {
    for (folder, flag, cause) in [
        ("missing", "--diagnosis=true", "cannot be read: No such file"),
        ("cgroup", "--diagnosis=true", "hidepid"),
        ("missing", "--diagnosis=false", "turned off"),
    ] {
        let node = Node::new(PLAIN);
        let selecting = |name: &str, only_if_stuck: bool| {
            let mut rules =
                policy(json!({"onlyIfStuck": only_if_stuck, "podSelector": {"matchLabels": {"app": name}}}));
            rules["metadata"]["name"] = json!(name);
            rules
        };
        let objects =
            [node.start("kept", HOT), node.start("hot", HOT), selecting("kept", true), selecting("hot", false)];
        let agent = Agent::start(&node, &objects, &["--proc-root", node.path(folder).to_str().unwrap(), flag]);
        let line = held(&agent, "kept", "undiagnosed");
        assert!(line["detail"].as_str().unwrap().contains(cause), "{line}");
        agent.reaps("hot");
        assert_eq!((agent.reaped(), &agent.logged("reaped")[0]["diagnosis"]), (vec!["hot".into()], &json!("unknown")));
        let pods = |readable| agent.metric("diagnosis_pods", &format!(r#"readable="{readable}""#));
        assert_eq!([true, false].map(pods), [Some(0.0), Some(1.0)]);
    }
}
