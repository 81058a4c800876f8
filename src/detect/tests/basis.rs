use serde_json::{Value, json};

use crate::fixtures::{Harness, container, quota};
use crate::model::change::Change;
use crate::model::pod::Container;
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
fn a_request_stands_in_only_if_the_policy_asks_for_that() {
    let lasts = |request, spec| Harness::new(vec![container("app", 0, request)], spec).lasts(&[900]);
    assert_eq!(lasts(100, json!({})), None);
    assert_eq!(lasts(100, json!({"requireLimits": false})), Some(60));
    assert_eq!(lasts(0, json!({"requireLimits": false})), None);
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
fn the_load_is_that_of_the_container_nearest_to_its_limit() {
    let mut harness = Harness::new(vec![container("app", 100, 0), container("side", 500, 0)], json!({}));
    (0..20).for_each(|_| _ = harness.second(&[90, 50]));
    let load = harness.tracker().load.recent(harness.tracker().sample.at).unwrap();
    assert_eq!((load.usage_millicores, load.limit_percent), (140, Some(90)));
}

#[test]
fn only_running_containers_count() {
    let mut harness = Harness::new(
        vec![container("init", 2000, 0), container("app", 100, 0), container("b", 0, 50)],
        json!({"requireLimits": false}),
    );
    harness.edit_pod(|pod| pod.containers[0].running = false);
    assert_eq!(harness.lasts(&[0, 100, 50]), Some(61), "the first sample began under another basis");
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
        harness.sample.readings =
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
        harness.sample.readings = vec![CgroupReading::Read(Counters::default()), CgroupReading::Absent];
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

fn with_pod_quota(containers: Vec<Container>, spec: Value, millis: u64) -> Harness {
    let mut harness = Harness::new(containers, spec);
    let counters = Counters { used_nanos: 1, quota: Some(quota(millis)), ..Counters::default() };
    harness.sample.readings[0] = CgroupReading::Read(counters);
    harness.observe();
    harness
}

#[test]
fn a_pods_quota_lowers_the_basis_and_never_raises_it() {
    for scope in ["Pod", "Container"] {
        let app =
            |limit, request, pod| with_pod_quota(vec![container("app", limit, request)], json!({"scope": scope}), pod);
        let mut harness = app(2000, 0, 500);
        assert_eq!(harness.lasts(&[450]), None);
        assert_eq!(harness.lasts(&[500]), Some(60));
        assert_eq!(evidence(&harness), (500, "quota".into(), Some("app".into())));
        assert_eq!(app(500, 0, 2000).lasts(&[500]), Some(60));
        assert_eq!(app(0, 2000, 500).lasts(&[500]), Some(60));
        assert_eq!(app(0, 0, 500).lasts(&[500]), Some(60));
        assert_eq!(app(0, 0, 500).lasts(&[450]), None);
    }
}

#[test]
fn throttling_counts_where_the_pods_quota_causes_it() {
    for (throttled, expected) in [(10, true), (0, false)] {
        let mut harness = with_pod_quota(vec![container("a", 400, 0), container("b", 400, 0)], json!({}), 500);
        let violates = (0..100).any(|_| {
            harness.reading(0).periods += 10;
            harness.reading(0).throttled_periods += throttled;
            harness.second(&[245, 240])
        });
        assert_eq!(violates, expected);
    }
}

#[test]
fn a_debug_container_does_not_inherit_the_pods_quota() {
    let containers = vec![container("app", 500, 0), container("debugger", 0, 0)];
    assert_eq!(with_pod_quota(containers, json!({"scope": "Container"}), 500).lasts(&[0, 500]), None);
}

fn with_pod_resources(containers: &[(u64, u64)], spec: Value, limit: u64, request: u64) -> Harness {
    let named = containers.iter().zip(["a", "b"]).map(|((limit, request), name)| container(name, *limit, *request));
    let mut harness = Harness::new(named.collect(), spec);
    let amounts = container("", limit, request);
    harness.edit_pod(|pod| (pod.limit, pod.request) = (amounts.limit, amounts.request));
    harness
}

#[test]
fn containers_pinned_below_a_pod_level_limit_are_caught() {
    let mut harness = with_pod_resources(&[(200, 0), (300, 0)], json!({}), 2000, 0);
    assert_eq!(harness.lasts(&[200, 100]), None);
    assert_eq!(harness.lasts(&[200, 300]), Some(60));
}

#[test]
fn a_pod_level_limit_comes_before_a_containers_request() {
    let mut harness = with_pod_resources(&[(0, 10)], json!({"scope": "Container"}), 300, 0);
    assert_eq!(harness.lasts(&[36]), None);
    assert_eq!(harness.lasts(&[300]), Some(60));
}

#[test]
fn a_pod_level_request_stands_in_for_a_missing_limit() {
    let mut harness = with_pod_resources(&[(0, 10), (0, 0)], json!({"requireLimits": false}), 0, 500);
    assert_eq!(harness.lasts(&[300, 100]), None);
    assert_eq!(harness.lasts(&[200, 300]), Some(60));
    assert_eq!(evidence(&harness), (500, "pod_request".into(), Some("b".into())));
    for (containers, mut spec, limit, used, expected) in [
        (&[(0, 0)][..], json!({"requireLimits": true}), 0, &[900][..], false),
        (&[(0, 0)], json!({"scope": "Container"}), 0, &[600], true),
        (&[(0, 0)], json!({"scope": "Container"}), 0, &[400], false),
        (&[(0, 0)], json!({}), 1000, &[600], false),
        (&[(1000, 0)], json!({}), 0, &[600], false),
        (&[(200, 0)], json!({}), 0, &[200], true),
        // The API server fills in the sum of the containers' requests, which says nothing new.
        (&[(0, 500), (0, 0)], json!({}), 0, &[100, 900], false),
    ] {
        spec.as_object_mut().unwrap().entry("requireLimits").or_insert(json!(false));
        let violates = with_pod_resources(containers, spec.clone(), limit, 500).lasts(used).is_some();
        assert_eq!(violates, expected, "{containers:?} using {used:?} under {spec}");
    }
}

#[test]
fn a_container_that_is_starting_is_not_hot_and_gets_a_whole_window_afterwards() {
    for spec in [json!({}), json!({"scope": "Container"}), json!({"thresholdCpu": "50m"})] {
        let mut harness = Harness::new(vec![Container { starting: true, ..container("app", 100, 0) }], spec);
        assert_eq!(harness.lasts(&[100]), None);
        harness.edit_pod(|pod| pod.containers[0].starting = false);
        assert_eq!(harness.lasts(&[100]), Some(60));
    }
}
