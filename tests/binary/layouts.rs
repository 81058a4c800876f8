//! Finding pods in every kind of tree, and what happens when a tree misbehaves.

use std::fs;

use serde_json::json;

use crate::agent::{Agent, run, until};
use crate::node::{CALM, HOT, Layout, Node, PLAIN, id, pod, policy, uid};

const SYSTEMD: &str = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{u_id}.slice";
const KIND: &str = "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{u_id}.slice";

fn judges_rightly(layout: Layout) {
    let node = Node::new(layout);
    // CRI-O's monitor shares the container's id, and is no part of it.
    node.cgroup(&format!("{}/crio-conmon-{}.scope", node.pod_folder("calm"), id("calm")), HOT);
    let mut objects = vec![policy(json!({})), node.start("hot", HOT), node.start("calm", CALM)];
    let agent = Agent::start(&node, &objects, &[]);
    agent.reaps("hot");
    objects.push(node.start("late", HOT));
    node.write("objects.json", &objects);
    agent.reaps("late");
    assert_eq!(agent.reaped(), ["hot", "late"]);
    assert!(agent.metric("pod_cpu_utilization_ratio", "\"calm\"").is_some());
    until("all of its series but that of the reap to leave with the pod", || {
        let metrics = agent.metrics();
        let left = metrics.lines().filter(|line| line.contains("pod=\"late\""));
        left.map(|line| line.split('{').next()).eq([Some("cpu_reaper_reap_timestamp_seconds")]).then_some(())
    });
}

macro_rules! layouts {
    ($($name:ident: $v1:expr, $pod:expr, $container:expr;)*) => {$(
        #[test]
        fn $name() {
            judges_rightly(Layout { v1: $v1, pod: $pod, container: $container });
        }
    )*};
}

layouts! {
    v2_cgroupfs_guaranteed: None, "kubepods/pod{uid}", "{pod}/{id}";
    v2_cgroupfs_crio: None, PLAIN.pod, "{pod}/crio-{id}";
    v2_systemd_containerd: None, SYSTEMD, "{pod}/cri-containerd-{id}.scope";
    v2_systemd_crun: None, SYSTEMD, "{pod}/crio-{id}.scope/container";
    v2_kind: None, KIND, "{pod}/cri-containerd-{id}.scope";
    v2_custom_root: None, "machine/node-7/workloads/besteffort/pod{uid}", "{pod}/{id}";
    v2_sandbox: None, SYSTEMD, "";
    v2_mismatched_drivers: None, SYSTEMD, "system.slice/containerd.service/pod.slice:cri-containerd:{id}";
    v1_joined_docker: Some(("cpu,cpuacct", "cpu,cpuacct")), SYSTEMD, "{pod}/docker-{id}.scope";
    v1_with_cpuset: Some(("cpuset,cpu,cpuacct", "cpuset,cpu,cpuacct")), PLAIN.pod, "{pod}/{id}";
    v1_separate: Some(("cpuacct", "cpu")), PLAIN.pod, "{pod}/{id}";
}

#[test]
fn a_hybrid_host_is_read_through_v1() {
    let node = Node::new(Layout { v1: Some(("cpu,cpuacct", "cpu,cpuacct")), ..PLAIN });
    let unified = node.root().join("unified").join(node.pod_folder("calm"));
    fs::create_dir_all(&unified).unwrap();
    fs::write(unified.join("cpu.pressure"), "some avg10=0.00 avg60=0.00 avg300=0.00 total=2500000\n").unwrap();
    for link in ["cpu", "cpuacct"] {
        std::os::unix::fs::symlink("cpu,cpuacct", node.root().join(link)).unwrap();
    }
    let agent = Agent::start(&node, &[policy(json!({})), node.start("hot", HOT), node.start("calm", CALM)], &[]);
    agent.reaps("hot");
    assert_eq!(agent.metric("build_info", "cgroup=\"v1\""), Some(1.0));
    assert_eq!(agent.metric("pod_cpu_pressure_seconds_total", "\"calm\""), Some(2.5));
}

#[test]
fn what_cannot_be_measured_is_reported_and_spared_until_it_can() {
    let node = Node::new(PLAIN);
    let objects = [
        policy(json!({})),
        node.start("broken", HOT),
        node.start("closed", HOT),
        pod("absent"),
        node.start("hot", HOT),
    ];
    fs::write(node.release(&node.container_folder("broken")).join("cpu.stat"), "usage_usec lots\n").unwrap();
    let closed = node.release(&node.container_folder("closed")).join("cpu.stat");
    fs::remove_file(&closed).and_then(|()| fs::create_dir(&closed)).unwrap();
    let agent = Agent::start(&node, &objects, &[]);
    agent.reaps("hot");
    agent.samples(10);
    for (pod, reason) in [("broken", "unreadable"), ("closed", "unreadable"), ("absent", "no_cgroup")] {
        assert_eq!(agent.metric("pod_unmeasured", &format!("\"{pod}\",reason=\"{reason}\"")), Some(1.0));
        assert_eq!(agent.metric("pod_cpu_utilization_ratio", pod), None);
    }
    assert_eq!(agent.logged("cannot read a cgroup").len(), 2);
    assert_eq!(agent.reaped(), ["hot"]);
    let (walks, samples) = (agent.metric("cgroup_walks_total", ""), agent.metric("sample_duration_seconds_count", ""));
    assert!(walks.unwrap() <= samples.unwrap().log2() + 2.0, "{walks:?} walks in {samples:?} samples");
    for pod in ["broken", "absent"] {
        node.start(pod, HOT);
        agent.reaps(pod);
    }
}

#[test]
fn a_reset_or_recreated_cgroup_restarts_the_window() {
    let node = Node::new(PLAIN);
    let agent = Agent::start(&node, &[policy(json!({"forSeconds": 8})), node.start("hot", HOT)], &[]);
    let (folder, over) = (node.container_folder("hot"), || agent.metric("pod_over_threshold_seconds", "\"hot\""));
    for recreate in [false, true] {
        until("two hot seconds", || over().filter(|seconds| *seconds >= 2.0));
        if recreate {
            fs::remove_dir_all(node.release(&folder)).unwrap();
        }
        node.cgroup(&folder, HOT);
        until("a new window", || over().filter(|seconds| *seconds < 2.0));
    }
    assert!(agent.reaped().is_empty());
    agent.reaps("hot");
}

#[test]
fn protected_pods_are_held_with_their_reason() {
    let node = Node::new(PLAIN);
    let mut objects = vec![policy(json!({})), node.start("hot", HOT)];
    let cases = [
        (
            "static",
            "metadata",
            "annotations",
            json!({"kubernetes.io/config.hash": uid("static"), "kubernetes.io/config.source": "file"}),
            "static_pod",
        ),
        ("leaving", "metadata", "deletionTimestamp", json!("2026-01-01T00:00:00Z"), "terminating"),
        ("vital", "spec", "priorityClassName", json!("system-node-critical"), "critical"),
        ("ignored", "metadata", "annotations", json!({"reaper.cpu.limit.check/ignore": "T"}), "ignored"),
        ("typo", "metadata", "annotations", json!({"reaper.cpu.limit.check/ignore": "yes"}), "bad_annotation"),
        ("far", "spec", "nodeName", json!("another"), ""),
    ];
    for (name, part, field, value, _) in &cases {
        let mut pod = node.start(name, HOT);
        pod[part][field] = value.clone();
        objects.push(pod);
    }
    objects[2]["metadata"]["uid"] = json!("the-mirror-has-another");
    let agent = Agent::start(&node, &objects, &["--node-name=this"]);
    for (name, .., reason) in &cases[..5] {
        until(reason, || agent.metric("held", &format!("pod=\"{name}\",policy=\"hot\",reason=\"{reason}\"")));
        let story = run(&[&"explain", name, &"--url", &agent.url()]);
        assert!(story.out.contains(&format!("({reason})")) && story.out.contains("Advice"), "{}", story.out);
    }
    agent.reaps("hot");
    agent.samples(5);
    assert_eq!(agent.reaped(), ["hot"]);
    assert!(!agent.metrics().contains("\"far\""));
    assert_eq!(agent.logged("unreadable annotation").len(), 1);
}

#[test]
fn a_dry_run_reports_a_pod_and_keeps_it() {
    let node = Node::new(PLAIN);
    let agent = Agent::start(&node, &[policy(json!({})), node.start("hot", HOT)], &["--dry-run"]);
    until("the hold", || agent.metric("held", "reason=\"dry_run\""));
    assert!(agent.metric("reaps_total", "result=\"dry_run\"") >= Some(1.0));
    assert_eq!(agent.metric("reaps_total", "result=\"done\""), Some(0.0));
}

#[test]
fn the_demo_reaps_only_the_runaway() {
    let demo = run(&[&"demo"]);
    assert!(demo.ok && !demo.out.contains('\x1b'));
    let result = "calm was left alone; spiky was left alone; runaway was reaped; busy was held (working); protected was held (ignored)";
    assert!(demo.out.contains(result), "{}", demo.out);
    assert!(
        demo.out.contains("Diagnosis: stuck in validate_email (shop.py:4), as")
            && demo.out.contains("\"event-loop\" (id 2)"),
        "{}",
        demo.out
    );
}
