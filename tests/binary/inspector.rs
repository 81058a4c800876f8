//! The agent beside an inspector that answers, hangs or is gone. `tests/inspector` has the real one.

use std::collections::BTreeMap;
use std::os::unix::net::UnixListener;
use std::time::Instant;

use serde_json::{Value, json};

use crate::agent::{Agent, run, until};
use crate::diagnosis::{Services, held, only_if_stuck};
use crate::fake_inspector;
use crate::node::CALM;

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

/// It finds every hot thread silent, in `rebuild`.
fn agent_with_silent_pods(services: &Services, objects: &[Value]) -> Agent {
    let (socket, mut began) = (services.node.path("inspector"), BTreeMap::new());
    fake_inspector::serve(&socket, move |question| {
        let millis =
            began.entry(question["podUid"].to_string()).or_insert_with(Instant::now).elapsed().as_millis() as u64;
        json!({
            "stack": {"frames": ["rebuild (index.py:7)"], "location": "rebuild (index.py:7)"},
            "activity": {"withoutWorkMillis": millis, "withoutHandOverMillis": millis, "silentMillis": millis},
        })
    })
    .unwrap();
    services.agent_with(objects, &["--inspector-socket", socket.to_str().unwrap()])
}

#[test]
fn a_suspect_is_held_and_shown_until_its_owner_says_what_it_is() {
    let services = Services::new();
    let annotated = |name: &str, key: &str, function: &str| {
        let mut pod = services.start(name);
        pod["metadata"]["annotations"] = json!({format!("reaper.cpu.limit.check/{key}"): function});
        pod
    };
    let pods = [("suspect", "stuck-in", "other"), ("bug", "stuck-in", "a, rebuild"), ("job", "working-in", "rebuild")];
    let mut objects = Vec::from(pods.map(|(name, key, function)| annotated(name, key, function)));
    objects.push(only_if_stuck(json!({"spare": []})));
    let agent = agent_with_silent_pods(&services, &objects);
    pods.iter().for_each(|(name, ..)| services.heat(name, 4));

    agent.reaps("bug");
    assert_eq!(held(&agent, "job", "working")["sign"], "working_in");
    assert_eq!(held(&agent, "suspect", "undiagnosed")["diagnosis"], "suspect");
    assert_eq!((agent.reaped(), &agent.logged("reaped")[0]["sign"]), (vec!["bug".into()], &json!("stuck_in")));
    for label in [r#"pod="suspect""#, r#"location="rebuild (index.py:7)""#] {
        assert_eq!(agent.metric("suspect_held", label), Some(1.0), "{label}");
    }
    let top = run(&[&"top", &"--url", &agent.url()]).out;
    assert!(top.lines().any(|row| row.matches("suspect").count() == 2), "{top}");
    let explained = run(&[&"explain", &"suspect", &"--url", &agent.url()]).out;
    for key in ["stuck-in", "working-in"] {
        assert!(explained.contains(&format!("pod/suspect 'reaper.cpu.limit.check/{key}=rebuild'")), "{explained}");
    }
}

#[test]
fn a_suspect_that_an_enforced_policy_spares_keeps_the_alert_of_a_dry_run() {
    let services = Services::new();
    let another_day = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(72)).strftime("%a").to_string();
    let windows = json!([{"name": "later", "days": [another_day]}]);
    let mut dry_run = only_if_stuck(json!({"spare": [], "dryRun": true, "activeWindows": windows}));
    dry_run["metadata"]["name"] = json!("trial");
    let enforced = only_if_stuck(json!({"spare": ["Unowned"]}));
    let agent = agent_with_silent_pods(&services, &[services.start("web"), dry_run, enforced]);
    services.heat("web", 4);

    until("the enforced policy's hold", || agent.metric("held", r#"reason="spared""#));
    until("the dry run's series", || agent.metric("suspect_held", r#"reason="outside_window""#));
    assert_eq!(agent.metrics().matches("\ncpu_reaper_suspect_held{").count(), 1);
    assert!(agent.reaped().is_empty());
}

#[test]
fn suspect_for_seconds_reaps_a_suspect_and_is_lengthened_by_one_that_calmed_down() {
    let services = Services::new();
    let mut objects = Vec::from(["web-1", "web-2", "api-1"].map(|name| {
        let mut pod = services.start(name);
        pod["metadata"]["ownerReferences"] = json!([{"kind": "StatefulSet", "name": name[..3], "controller": true}]);
        pod
    }));
    objects.push(only_if_stuck(json!({"suspectForSeconds": 16})));
    let agent = agent_with_silent_pods(&services, &objects);
    ["web-1", "api-1"].iter().for_each(|name| services.heat(name, 4));
    held(&agent, "web-1", "undiagnosed");
    services.node.set_load(&services.node.container_folder("web-1"), CALM);
    assert_eq!(until("its recovery", || agent.logged("recovered").pop())["diagnosis"], "suspect");
    agent.reaps("api-1");
    assert!(agent.logged("reaped")[0]["duration_seconds"].as_u64() >= Some(16));

    services.heat("web-2", 4);
    let detail = held(&agent, "web-2", "recovered_before")["detail"].to_string();
    assert!(detail.contains("pod web-1 was called suspect"), "{detail}");
    assert_eq!(agent.reaped(), ["api-1"]);
}
