use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::detect::detector::Detector;
use crate::fixtures::{arrival, at, container, named_policy, replica};
use crate::model::change::Change;
use crate::model::pod::Pod;
use crate::model::policy::{Policy, PolicyId};

#[derive(Default)]
struct Node(Detector<()>);

impl Node {
    fn apply(&mut self, change: Change) {
        self.0.apply(change, at(Duration::ZERO));
    }

    fn pod(&mut self, app: &str, containers: usize) {
        let containers = (0..containers).map(|index| container(&format!("c{index}"), 100, 0)).collect();
        let pod = Pod { labels: [("app".into(), app.into())].into(), containers, ..replica(app, 1) };
        self.apply(arrival(pod));
    }

    fn policy(&mut self, name: &str, created: i64, spec: Value) {
        let created = Timestamp::from_second(created).ok();
        let policy = Policy { created, ..Arc::unwrap_or_clone(named_policy(name, spec)) };
        self.apply(Change::Policy(policy.id.clone(), Ok(Arc::new(policy))));
    }

    fn selecting(&mut self, app: &str) -> Vec<String> {
        let tracker = &self.0.entry(&replica(app, 1).uid).unwrap().tracker;
        tracker.policies.iter().map(|selected| selected.policy.id.name.clone()).collect()
    }

    fn invalid(&mut self) -> Vec<String> {
        self.0.select();
        self.0.policies().filter_map(|(id, policy)| Some(format!("{}: {}", id.name, policy.err()?))).collect()
    }
}

fn only(app: &str) -> Value {
    json!({"podSelector": {"matchLabels": {"app": app}}})
}

/// `web` has as many policies as it may, and `api` has none.
fn full() -> Node {
    let mut node = Node::default();
    ["web", "api"].into_iter().for_each(|app| node.pod(app, 1));
    (0..32).rev().for_each(|number| node.policy(&format!("p{number}"), 100, only("web")));
    assert_eq!(node.invalid(), [""; 0]);
    node
}

#[test]
fn a_policy_past_the_limit_selects_no_pod_until_there_is_room() {
    let makes_room: [fn(&mut Node); 4] = [
        |node| node.apply(Change::PolicyGone(PolicyId::named("shop", "p7"))),
        |node| node.apply(Change::Policy(PolicyId::named("shop", "p7"), Err("wrong".into()))),
        |node| node.policy("p7", 100, only("other")),
        |node| node.apply(Change::PodGone(replica("web", 1).uid)),
    ];
    for make_room in makes_room {
        let mut node = full();
        node.policy("all", 101, json!({}));
        let cause = "all: it selects the pod web-5d8f-1, which 32 older policies of this namespace select already; \
                     that is the limit";
        assert_eq!(node.invalid(), [cause]);
        assert_eq!((node.selecting("web").len(), node.selecting("api").len()), (32, 0));
        make_room(&mut node);
        assert_eq!(node.selecting("api"), ["all"]);
        assert!(node.0.refused.is_empty());
    }
}

#[test]
fn the_newest_loses_then_the_last_to_arrive_and_an_edit_is_no_arrival() {
    let mut node = full();
    node.policy("p31", 100, json!({"forSeconds": 5}));
    node.policy("older", 99, json!({}));
    let invalid = node.invalid();
    assert!(matches!(&invalid[..], [cause] if cause.starts_with("p0: ")), "{invalid:?}");
}

#[test]
fn cluster_wide_policies_neither_count_nor_lose() {
    let mut node = full();
    for number in 0..40 {
        let id = PolicyId::cluster(&format!("c{number}"));
        let (created, namespace_selector) = (Timestamp::from_second(number * 5).ok(), Some(Default::default()));
        let policy =
            Policy { id: id.clone(), created, namespace_selector, ..Policy::clone(&named_policy("c", json!({}))) };
        node.apply(Change::Policy(id, Ok(Arc::new(policy))));
    }
    assert_eq!(node.invalid(), [""; 0]);
    assert_eq!((node.selecting("web").len(), node.selecting("api").len()), (72, 40));
}

#[test]
fn a_policy_for_each_of_500_deployments_is_within_the_limits() {
    let mut node = Node::default();
    let apps: Vec<_> = (0..500).map(|number| format!("app{number}")).collect();
    for app in &apps {
        node.policy(app, 100, only(app));
        node.pod(app, 3);
    }
    assert_eq!(node.invalid(), [""; 0]);
    apps.iter().for_each(|app| assert_eq!(node.selecting(app), [app.as_str()]));
}

#[test]
fn containers_and_threshold_cpu_count_towards_the_namespaces_limit() {
    let mut node = Node::default();
    (0..4).for_each(|number| node.pod(&format!("app{number}"), 128));
    (0..16).for_each(|number| node.policy(&format!("p{number}"), number, json!({"thresholdCpu": 1})));
    assert_eq!(node.invalid(), [""; 0]);
    node.policy("late", 100, only("app2"));
    let invalid = node.invalid();
    let cause = "late: with the pod app2-5d8f-1, this namespace's policies would pass the limit of 16384 thresholds";
    assert!(matches!(&invalid[..], [only] if only.starts_with(cause)), "{invalid:?}");
}
