use serde_json::json;

use crate::fixtures::{Harness, container, quota};
use crate::model::change::Change;
use crate::model::reading::{CgroupReading, Counters};
use crate::model::units::Cpu;

fn evidence(harness: &Harness) -> (u64, String, Option<String>) {
    let evidence = harness.tracker().candidates().next().unwrap().evidence;
    (evidence.basis_millicores, evidence.basis_source, evidence.hottest_container)
}

#[test]
fn the_quota_comes_before_the_limit_and_the_limit_before_the_request() {
    let mut harness = Harness::new(vec![container("app", 100, 50)], json!({}));
    harness.reading(1).quota = Some(quota(200));
    assert_eq!(harness.lasts(&[150]), None);
    harness.reading(1).quota = None;
    assert_eq!(harness.lasts(&[99]), None);
    assert!(harness.lasts(&[150]).is_some());
    assert_eq!(evidence(&harness), (100, "limit".into(), Some("app".into())));
}

#[test]
fn a_request_stands_in_unless_limits_are_required() {
    let lasts = |request, spec| Harness::new(vec![container("app", 0, request)], spec).lasts(&[900]);
    assert_eq!(lasts(100, json!({})), Some(60));
    assert_eq!(lasts(100, json!({"requireLimits": true})), None);
    assert_eq!(lasts(0, json!({})), None);
}

#[test]
fn a_container_with_no_basis_is_left_out_of_the_use_too() {
    let mut harness = Harness::new(vec![container("app", 100, 0), container("free", 0, 0)], json!({}));
    assert_eq!(harness.lasts(&[10, 4000]), None);
    assert_eq!(harness.lasts(&[100, 0]), Some(60));
}

#[test]
fn a_pinned_container_beside_an_idle_one() {
    let lasts = |spec| Harness::new(vec![container("app", 100, 0), container("side", 500, 0)], spec).lasts(&[100, 0]);
    assert_eq!(lasts(json!({})), None);
    assert_eq!(lasts(json!({"scope": "Container"})), Some(60));
    assert_eq!(lasts(json!({"containers": [{"name": "side", "ignore": true}]})), Some(60));
    assert_eq!(lasts(json!({"scope": "Container", "containers": [{"name": "app", "ignore": true}]})), None);
    assert_eq!(lasts(json!({"scope": "Container", "containers": [{"name": "app", "thresholdPercent": 150}]})), None);
}

#[test]
fn only_running_containers_count() {
    let mut harness =
        Harness::new(vec![container("init", 2000, 0), container("app", 100, 0), container("b", 0, 50)], json!({}));
    harness.edit_pod(|pod| pod.containers[0].running = false);
    assert_eq!(harness.lasts(&[0, 100, 50]), Some(60));
    assert_eq!(evidence(&harness), (150, "mixed".into(), Some("app".into())));
}

#[test]
fn a_pod_level_limit_replaces_the_sum() {
    let mut harness = Harness::new(vec![container("a", 0, 10), container("b", 0, 0)], json!({}));
    harness.edit_pod(|pod| pod.limit = Some(Cpu::millis(300)));
    assert_eq!(harness.lasts(&[100, 100]), None);
    assert_eq!(harness.lasts(&[100, 200]), Some(60));
    assert_eq!(evidence(&harness), (300, "pod_limit".into(), Some("b".into())));
}

#[test]
fn a_sandbox_is_measured_by_its_total_only_if_every_container_counts() {
    for (sidecar_limit, expected) in [(100, true), (0, false)] {
        let mut harness = Harness::new(vec![container("app", 100, 0), container("side", sidecar_limit, 0)], json!({}));
        harness.sample.slots =
            vec![CgroupReading::Read(Counters::default()), CgroupReading::Absent, CgroupReading::Absent];
        let violates = (0..100).any(|_| {
            harness.reading(0).used_nanos += 200_000_000;
            harness.second(&[])
        });
        assert_eq!(violates, expected);
    }
}

#[test]
fn a_sandboxs_overhead_is_part_of_its_basis() {
    for (millis, expected) in [(130, false), (350, true)] {
        let mut harness = Harness::new(vec![container("app", 100, 0)], json!({}));
        harness.edit_pod(|pod| pod.overhead = Some(Cpu::millis(250)));
        harness.sample.slots = vec![CgroupReading::Read(Counters::default()), CgroupReading::Absent];
        let violates = (0..100).any(|_| {
            harness.reading(0).used_nanos += millis * 1_000_000;
            harness.second(&[])
        });
        assert_eq!(violates, expected);
    }
}

#[test]
fn under_a_pod_level_limit_the_highest_threshold_counts() {
    let spec = json!({"thresholdPercent": 50, "containers": [{"name": "a", "thresholdPercent": 90}]});
    let mut harness = Harness::new(vec![container("a", 0, 10), container("b", 0, 0)], spec);
    harness.edit_pod(|pod| pod.limit = Some(Cpu::millis(100)));
    assert_eq!(harness.lasts(&[80, 0]), None);
    assert_eq!(harness.lasts(&[90, 0]), Some(60));
}

#[test]
fn threads_that_fill_a_limit_of_whole_cores_need_no_throttling() {
    for (limit, request, used, expected) in [
        (1000, 0, 985, true),
        (4000, 0, 3950, true),
        (1000, 0, 975, false),
        (500, 0, 495, false),
        (0, 1000, 995, false),
    ] {
        let mut harness = Harness::new(vec![container("app", limit, request)], json!({}));
        assert_eq!(harness.lasts(&[used]).is_some(), expected, "{used}m of {limit}m");
        assert!(harness.tracker().candidates().all(|candidate| candidate.evidence.threshold_percent == 100));
    }
}

#[test]
fn selectors_choose_as_kubernetes_does() {
    let expression = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "tier", "operator": operator, "values": values}]});
    for (selector, with_label, without) in [
        (json!(null), false, false),
        (json!({}), true, true),
        (json!({"matchLabels": {"tier": "web"}}), true, false),
        (json!({"matchLabels": {"tier": ""}}), false, false),
        (expression("In", &["db", "web"]), true, false),
        (expression("NotIn", &["web"]), false, true),
        (expression("Exists", &[]), true, false),
        (expression("DoesNotExist", &[]), false, true),
    ] {
        let mut harness = Harness::new(vec![container("app", 100, 0)], json!({"podSelector": selector}));
        assert_eq!(harness.lasts(&[100]).is_some(), without, "{selector}");
        harness.edit_pod(|pod| _ = pod.labels.insert("tier".into(), "web".into()));
        assert_eq!(harness.lasts(&[100]).is_some(), with_label, "{selector}");
    }
}

#[test]
fn a_node_selector_selects_nothing_until_the_node_is_known() {
    let selector = json!({"matchExpressions": [{"key": "keep", "operator": "DoesNotExist"}]});
    let mut harness = Harness::new(vec![container("app", 100, 0)], json!({"nodeSelector": selector}));
    assert_eq!(harness.lasts(&[100]), None);
    harness.apply(Change::Node(Some([].into())));
    assert_eq!(harness.lasts(&[100]), Some(60));
    harness.apply(Change::Node(Some([("keep".into(), "".into())].into())));
    assert_eq!(harness.lasts(&[100]), None);
}
