//! The series that alerts rest on.

use serde_json::{Value, json};

use crate::agent::{Agent, run, until};
use crate::diagnosis::{Services, only_if_stuck};
use crate::node::{CALM, HOT, Node, PLAIN, policy, uid};

/// The labels of each series of this name.
fn series(agent: &Agent, name: &str) -> Vec<String> {
    let (page, start) = (agent.metrics(), format!("cpu_reaper_{name}{{"));
    page.lines().filter_map(|line| Some(line.strip_prefix(&start)?.split_once('}')?.0.replace('"', ""))).collect()
}

fn owned(mut pod: Value, kind: &str, name: &str) -> Value {
    pod["metadata"]["ownerReferences"] = json!([{"kind": kind, "name": name, "uid": name, "controller": true}]);
    // That is minute 29453760 since 1970.
    pod["metadata"]["creationTimestamp"] = json!("2026-01-01T00:00:05Z");
    pod
}

fn ignored(mut pod: Value) -> Value {
    pod["metadata"]["annotations"] = json!({"reaper.cpu.limit.check/ignore": "true"});
    pod
}

#[test]
fn a_stuck_pod_has_one_series_while_held_and_one_when_reaped_with_the_same_workload() {
    let services = Services::new();
    let mut rehearsal = only_if_stuck(json!({"dryRun": true, "podSelector": {"matchLabels": {"app": "held"}}}));
    rehearsal["metadata"]["name"] = json!("a-rehearsal");
    let mut rollout = ignored(owned(services.start("argo"), "ReplicaSet", "web-5d4f"));
    rollout["metadata"]["labels"]["rollouts-pod-template-hash"] = json!("5d4f");
    let agent = services.agent(&[
        ignored(owned(services.start("held"), "Job", "sync-29453760")),
        owned(services.start("gone"), "Job", "sync-29453759"),
        ignored(owned(services.start("manual"), "Job", "migrate-20260101")),
        rollout,
        services.start("busy"),
        only_if_stuck(json!({"spare": []})),
        rehearsal,
    ]);
    for (name, answers) in [("held", 0), ("gone", 0), ("manual", 0), ("argo", 0), ("busy", 80)] {
        services.heat(name, answers);
    }
    agent.reaps("gone");
    until("all five holds", || (series(&agent, "held").len() == 5).then_some(()));
    let held = |workload, pod| {
        format!(
            "namespace=shop,workload={workload},pod={pod},policy=hot,reason=ignored,diagnosis=stuck,sign=stopped_answering,location=,dry_run=false"
        )
    };
    let expected = [held("Rollout/web", "argo"), held("CronJob/sync", "held"), held("Job/migrate-20260101", "manual")];
    until("the three stuck pods", || (series(&agent, "stuck_held") == expected).then_some(()));
    let uid = uid("gone");
    assert_eq!(
        series(&agent, "reap_timestamp_seconds"),
        [format!(
            "namespace=shop,workload=CronJob/sync,pod=gone,uid={uid},policy=hot,diagnosis=stuck,sign=stopped_answering,location=,dry_run=false"
        )]
    );
}

#[test]
fn a_cluster_policy_counts_from_zero_in_the_pods_namespace_and_its_dry_run_is_marked() {
    let node = Node::new(PLAIN);
    let mut everywhere = policy(json!({"namespaceSelector": {}, "dryRun": true}));
    everywhere["kind"] = json!("ClusterCpuReaperPolicy");
    everywhere["metadata"] = json!({"name": "all"});
    let mut system = node.start("dns", CALM);
    system["metadata"]["namespace"] = json!("kube-system");
    let agent = Agent::start(&node, &[everywhere, node.start("web", CALM), system], &[]);
    agent.samples(2);
    let counter = r#"{namespace="shop",policy="cluster/all",action="Evict",result="dry_run"}"#;
    assert_eq!(agent.metric("reaps_total", counter), Some(0.0));
    assert_eq!(series(&agent, "reaps_total").len(), 4);
    assert_eq!(series(&agent, "policy_valid"), ["namespace=,policy=cluster/all"]);
    for name in ["policy_dry_run", "policy_threshold_ratio"] {
        assert_eq!(series(&agent, name), ["namespace=,policy=cluster/all", "namespace=shop,policy=cluster/all"]);
    }

    node.set_load(&node.container_folder("web"), HOT);
    until("the dry run's reap", || agent.metric("reaps_total", counter).filter(|count| *count == 1.0));
    assert_eq!(series(&agent, "held"), ["namespace=shop,pod=web,policy=cluster/all,reason=dry_run"]);
    let labels =
        format!("pod=web,uid={},policy=cluster/all,diagnosis=unknown,sign=,location=,dry_run=true", uid("web"));
    assert_eq!(series(&agent, "reap_timestamp_seconds"), [format!("namespace=shop,workload=Pod/web,{labels}")]);
}

#[test]
fn a_calm_pod_is_read_seldom_but_for_each_scrape_and_in_every_sample_of_a_recording() {
    let node = Node::new(PLAIN);
    let rules = [policy(json!({"forSeconds": 100})), node.start("calm", 0.0)];
    let agent = Agent::start(&node, &rules, &[]);
    let counters = node.release(&node.container_folder("calm")).join("cpu.stat");
    agent.samples(12);
    let mut ratios = Vec::new();
    for millis in 2..14 {
        std::fs::write(counters.with_extension("new"), format!("usage_usec {millis}000\n")).unwrap();
        std::fs::rename(counters.with_extension("new"), &counters).unwrap();
        // The first may have been under way.
        agent.samples(2);
        assert_eq!(agent.metric("container_cpu_usage_seconds_total", "calm"), Some(f64::from(millis) / 1000.0));
        ratios.extend(agent.metric("pod_cpu_utilization_ratio", "calm"));
    }
    // A millisecond is 5% of one sample's quota. Spread over several samples, it is less.
    assert!(ratios.len() == 12 && ratios.iter().any(|ratio| (0.005..0.04).contains(ratio)), "{ratios:?}");

    let (recording, file) = (node.path("calm.rec"), node.write("any.json", &[policy(json!({"forSeconds": 2}))]));
    assert!(run(&[&"record", &"-A", &"--url", &agent.url(), &"--duration=4s", &"--out", &recording]).ok);
    let replayed = run(&[&"replay", &file, &"-n", &"shop", &"--recording", &recording, &"-o", &"json"]).json();
    assert_eq!((&replayed["podsEvaluated"], &replayed["reaps"]), (&json!(1), &json!([])), "{replayed}");

    node.start("calm", HOT);
    until("it to count as hot", || agent.metric("pod_over_threshold_seconds", "calm").filter(|seconds| *seconds > 1.0));
}
