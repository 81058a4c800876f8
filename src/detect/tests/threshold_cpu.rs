use serde_json::{Value, json};

use crate::fixtures::{Harness, container, policy, quota};
use crate::model::conditions::{AgentMode, findings};
use crate::model::reading::{CgroupReading, Counters};
use crate::model::units::Cpu;

/// Containers `a` and `b`, each with a limit and a request, under a `thresholdCpu` of 900m.
fn harness(containers: &[(u64, u64)], mut spec: Value) -> Harness {
    spec.as_object_mut().unwrap().entry("thresholdCpu").or_insert(json!("900m"));
    let named = containers.iter().zip(["a", "b"]).map(|((limit, request), name)| container(name, *limit, *request));
    Harness::new(named.collect(), spec)
}

fn evidence(harness: &Harness) -> String {
    harness.tracker().candidates().next().unwrap().evidence.to_string()
}

#[test]
fn it_is_hot_whatever_the_basis_and_with_none() {
    for resources in [(2000, 0), (0, 4000), (0, 0)] {
        for require_limits in [false, true] {
            let mut harness = harness(&[resources], json!({"requireLimits": require_limits}));
            assert_eq!(harness.lasts(&[899]), None, "{resources:?}");
            assert_eq!(harness.lasts(&[900]), Some(60), "{resources:?}");
            let expected = "used 900m for 1m (thresholdCpu 900m), throttled in 0% of periods, hottest container a";
            assert_eq!(evidence(&harness), expected);
        }
    }
}

#[test]
fn the_percentage_still_counts_and_gives_the_evidence_when_both_are_met() {
    for limit in [200, 2000] {
        let mut harness = harness(&[(limit, 0)], json!({}));
        assert_eq!(harness.lasts(&[limit]), Some(60));
        assert!(evidence(&harness).contains(&format!("100% of its {limit}m quota")), "{}", evidence(&harness));
    }
}

#[test]
fn it_follows_the_scope_and_leaves_out_only_ignored_containers() {
    let ignore_b = json!([{"name": "b", "ignore": true}]);
    for (spec, used, expected) in [
        (json!({}), [500, 500], true),
        (json!({}), [0, 1000], true),
        (json!({"containers": ignore_b}), [500, 1000], false),
        (json!({"containers": ignore_b}), [1000, 0], true),
        (json!({"scope": "Container"}), [500, 500], false),
        (json!({"scope": "Container"}), [0, 1000], true),
        (json!({"scope": "Container", "containers": ignore_b}), [0, 1000], false),
    ] {
        assert_eq!(harness(&[(2000, 0), (0, 0)], spec.clone()).lasts(&used).is_some(), expected, "{used:?}, {spec}");
    }
}

#[test]
fn a_sandbox_is_measured_by_its_total_and_gets_no_overhead() {
    let mut harness = harness(&[(0, 0)], json!({}));
    harness.edit_pod(|pod| pod.overhead = Some(Cpu::millis(250)));
    harness.sample.readings = vec![CgroupReading::Read(Counters::default()), CgroupReading::Absent];
    assert!((0..100).any(|_| {
        harness.reading(0).used_nanos += 950_000_000;
        harness.second(&[])
    }));
}

#[test]
fn the_startup_grace_a_pause_and_an_edit_each_delay_it() {
    let mut harness = harness(&[(0, 0)], json!({"startupGraceSeconds": 20}));
    assert_eq!(harness.lasts(&[1000]), Some(80));
    (0..10).for_each(|_| assert!(!harness.second(&[0])));
    assert_eq!(harness.lasts(&[1000]), Some(60));
    harness.set_policy(json!({"startupGraceSeconds": 20, "thresholdCpu": 0.9}));
    assert_eq!(harness.lasts(&[1000]), Some(1), "the same amount in another spelling keeps the window");
    harness.set_policy(json!({"startupGraceSeconds": 20, "thresholdCpu": "800m"}));
    assert_eq!(harness.lasts(&[1000]), Some(60));
    harness.set_policy(json!({"startupGraceSeconds": 20}));
    assert_eq!(harness.lasts(&[1000]), None);
}

#[test]
fn a_container_that_joins_gets_both_windows() {
    let mut harness = harness(&[(2000, 0)], json!({"scope": "Container"}));
    harness.edit_pod(|pod| pod.containers.push(container("late", 0, 0)));
    harness.sample.readings.push(CgroupReading::Read(Counters { used_nanos: 1, ..Counters::default() }));
    assert_eq!(harness.lasts(&[0, 1000]), Some(61));
    assert!(evidence(&harness).ends_with("hottest container late"));
}

#[test]
fn the_status_says_whether_it_can_be_reached() {
    for (cpu, expected) in [
        (json!(null), (false, "AboveLimit")),
        (json!("900m"), (true, "WithinLimit")),
        (json!(900), (false, "TooManyCores")),
    ] {
        let policy = Ok(policy(json!({"thresholdPercent": 1000, "thresholdCpu": cpu})));
        let findings = findings(&policy, AgentMode::default());
        let (_, reachable, reason, _) = findings.iter().find(|finding| finding.0 == "ThresholdReachable").unwrap();
        assert_eq!((*reachable, *reason), expected);
    }
}

#[test]
fn a_quota_that_keeps_changing_does_not_restart_it() {
    for (used, expected) in [(1000, Some(60)), (500, None)] {
        let mut harness = harness(&[(4000, 0)], json!({}));
        harness.sample.readings[0] = CgroupReading::Read(Counters::default());
        let violates = (1..=300u64).find(|second| {
            harness.reading(1).quota = Some(quota(4000 + second / 2 % 2 * 1000));
            harness.reading(0).quota = (second % 3 == 0).then(|| quota(8000));
            harness.second(&[used])
        });
        assert_eq!(violates, expected);
    }
}
