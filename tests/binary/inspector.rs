//! The agent beside an inspector that answers, hangs or is gone. `tests/inspector` has the real one.

use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use crate::agent::{Agent, run, until};
use crate::diagnosis::{Services, only_if_stuck};
use crate::fake_inspector;

fn reap_of_a_stuck_pod(services: &Services, others: &[Value]) -> (Agent, Value) {
    let socket = services.node.path("inspector");
    let objects =
        [&[only_if_stuck(json!({"spare": [], "podSelector": {"matchLabels": {"tier": "web"}}}))], others].concat();
    let mut stuck = services.start("stuck");
    stuck["metadata"]["labels"] = json!({"tier": "web"});
    let agent =
        services.agent_with(&[objects, vec![stuck]].concat(), &["--inspector-socket", socket.to_str().unwrap()]);
    services.heat("stuck", 0);
    let reap = until("the reap", || agent.logged("reaped").pop());
    (agent, reap)
}

#[test]
fn each_pod_gets_its_own_stack_even_under_no_policy() {
    let services = Services::new();
    fake_inspector::serve(&services.node.path("inspector"), |question| {
        let own = format!("in_{} (\"shop\".py:4)", question["target"]["process"]);
        json!({"stack": {"frames": ["match (re.py:166)", own], "location": own}})
    })
    .unwrap();
    let (unselected, calm) = (services.start("unselected"), services.start("calm"));
    services.heat("unselected", 40);
    let (agent, reap) = reap_of_a_stuck_pod(&services, &[unselected, calm]);
    assert_eq!(reap["location"], "in_30000 (\"shop\".py:4)");
    assert_eq!(reap["stack"], "match (re.py:166); in_30000 (\"shop\".py:4)");
    assert!(agent.metrics().contains(r#"location="in_30000 (\"shop\".py:4)""#));
    let explain = |pod: &str| run(&[&"explain", &pod, &"--url", &agent.url()]).out;
    assert!(explain("stuck").contains("Diagnosis: stuck in in_30000 (\"shop\".py:4), as"), "{}", explain("stuck"));
    assert!(
        explain("unselected").contains("Stack:   match (re.py:166)\n           in_10000 "),
        "{}",
        explain("unselected")
    );
    assert!(explain("calm").contains("Use:") && !explain("calm").contains("Stack:"));
}

#[test]
fn an_inspector_that_hangs_delays_no_reap() {
    let services = Services::new();
    let _never_accepts = UnixListener::bind(services.node.path("inspector")).unwrap();
    let (agent, reap) = reap_of_a_stuck_pod(&services, &[]);
    assert_eq!(reap["stack_note"], "There is no stack, as the inspector does not answer in time.");
    assert_eq!(agent.logged("hot pods are not inspected").len(), 1);
    assert!(agent.metrics().contains("\ncpu_reaper_inspector_up 0\n"));
}

#[test]
fn an_inspector_that_is_gone_delays_no_reap() {
    let reap = reap_of_a_stuck_pod(&Services::new(), &[]).1;
    assert!(reap["stack_note"].as_str().unwrap().contains("the inspector does not answer: No such file"), "{reap}");
}

#[test]
fn the_metrics_show_an_inspector_that_is_gone_before_any_pod_is_hot() {
    let services = Services::new();
    let (socket, objects) = (services.node.path("inspector"), [services.start("calm")]);
    let agent = services.agent_with(&objects, &["--inspector-socket", socket.to_str().unwrap()]);
    let shows = |series: &str| agent.metrics().contains(&format!("\ncpu_reaper_inspector_{series}\n")).then_some(());
    until("it to be down", || shows("up 0"));
    fake_inspector::serve(&socket, |_| unreachable!("no pod is hot")).unwrap();
    until("it to be up", || shows("up 1").and(shows("refused{feature=\"sampling\"} 0")));
    assert!(!services.agent_with(&objects, &[]).metrics().contains("\ncpu_reaper_inspector_"));
}
