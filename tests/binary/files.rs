//! Files as people really have them, and files that are wrong.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::agent::{Agent, Ran, run, until};
use crate::node::{HOT, Node, PLAIN, policy, uid};

const HEAD: &str =
    "apiVersion: reaper.cpu.limit.check/v1alpha1\nkind: CpuReaperPolicy\nmetadata:\n  name: hot\n  namespace: shop\n";

pub fn check(content: impl AsRef<[u8]>) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.yaml");
    fs::write(&path, content).unwrap();
    run(&[&"check", &path])
}

pub fn cluster_policy(changes: Value) -> Value {
    let mut policy = policy(changes);
    policy["kind"] = "ClusterCpuReaperPolicy".into();
    policy
}

#[test]
fn every_way_of_saving_a_policy_reads_the_same() {
    let clean = format!("{HEAD}spec:\n  podSelector: {{}}\n  thresholdPercent: 150\n");
    let expected = check(&clean).out;
    assert!(expected.starts_with("shop/hot: valid; ") && expected.contains("150%"), "{expected}");
    let object = policy(json!({"thresholdPercent": 150, "forSeconds": 60}));
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n# comment\n---\nkind: Service\nspec: {{on: 1}}\n---\n{clean}...\n"),
        format!("{clean}  budget:\n  containers:\nstatus: {{}}"),
        format!("apiVersion: v1\nkind: List\nitems:\n- {}", clean.replace('\n', "\n  ")),
        format!("{object:#}").replace("  ", "\t"),
        format!("{}\n{object}", json!({"kind": "Service"})),
        json!([object]).to_string(),
        // kubectl prints a list's kind after its items, and a typed list's items need none.
        format!(
            "apiVersion: {}\nitems:\n- metadata: {}\n  spec: {}\nkind: CpuReaperPolicyList",
            object["apiVersion"], object["metadata"], object["spec"]
        ),
    ] {
        let ran = check(&variant);
        assert_eq!(ran.out, expected, "{variant}\n{}", ran.err);
    }
}

#[test]
fn a_mistake_names_its_file_object_and_field() {
    for (spec, field) in [
        ("tresholdPercent: 90", "tresholdPercent"),
        ("thresholdPercent: 0", "spec.thresholdPercent"),
        ("thresholdPercent: 90%", "spec.thresholdPercent"),
        ("forSeconds: 86401", "spec.forSeconds"),
        ("action: evict", "spec.action"),
        ("budget: {cooldownSeconds: -1}", "spec.budget.cooldownSeconds"),
        ("podSelector: {app: web}", "spec.podSelector"),
        ("podSelector: []", "spec.podSelector: expected a map"),
        ("containers: [[app]]", "spec.containers[0]: expected a map"),
        ("podSelector: {matchLabels: {app: }}", "spec.podSelector.matchLabels"),
        ("podSelector: {matchExpressions: [{key: a, operator: In}]}", "spec.podSelector.matchExpressions[0]"),
        ("podSelector: {matchExpressions: [{key: 'a b', operator: DoesNotExist}]}", "not a valid label key"),
        ("containers: [{name: a}, {name: a}]", "spec.containers[1].name"),
        ("activeWindows: [{name: a, timeZone: Mars/Olympus}]", "spec.activeWindows[0].timeZone"),
        ("activeWindows: [{name: a, begin: '9:00'}]", "spec.activeWindows[0].begin"),
    ] {
        check(format!("{HEAD}spec:\n  {spec}\n")).fails_with(&["policy.yaml", "shop/hot", field]);
    }
    assert!(check(format!("{HEAD}spec: {{podSelector: {{matchLabels: }}}}")).out.contains("selects every pod"));
    check("kind: Service\n").fails_with(&["found no CpuReaperPolicy"]);
    check([0xff, 0xfe, b'k', 0]).fails_with(&["policy.yaml", "UTF-8"]);
    let escaped = check(format!("{HEAD}spec: {{\"\\e[2J\": 1}}"));
    assert!(!escaped.ok && !escaped.err.contains('\x1b'));
}

#[test]
fn a_file_is_read_as_kubectl_reads_it() {
    let with = |spec: &str| format!("{HEAD}spec:\n  podSelector: {{}}\n  {}\n", spec.replace('\n', "\n  "));
    let clean = with("thresholdPercent: 120");
    let expected = check(&clean).out;
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = [b"# Gr\xf6\xdfe\n", clean.as_bytes()].concat();
    let texts = [
        with("thresholdPercent: 0170"),
        with("thresholdPercent: 120.0"),
        with("<<: {thresholdPercent: 0}\nthresholdPercent: 120"),
        with("thresholdPercent: 0\n<<: {thresholdPercent: 120}"),
        with("<<: [{thresholdPercent: 120}, {thresholdPercent: 0}]"),
        with("thresholdPercent: 0\nthresholdPercent: 120"),
        format!(
            "kind: List\nitems: [{}]\n<<: {{items: [{}]}}",
            policy(json!({})),
            policy(json!({"thresholdPercent": 120, "forSeconds": 60}))
        ),
        policy(json!({"thresholdPercent": 120, "forSeconds": 60}))
            .to_string()
            .replace("\"spec\":{", "\"spec\":{\"thresholdPercent\":0,"),
        format!("kind: Service\nmetadata: {{labels: {{a: b, a: c, <<: {{a: d}}, on: 12e4567}}}}\n---\n~\n---\n{clean}"),
    ];
    for variant in texts.map(String::into_bytes).into_iter().chain([utf16, latin1]) {
        let ran = check(&variant);
        assert!(ran.ok && ran.out == expected, "{}\n{}{}", String::from_utf8_lossy(&variant), ran.out, ran.err);
    }
    for (spec, field) in
        [("'<<': {dryRun: true}", "spec.<<"), ("nodeSelector: {pool: }", "spec.nodeSelector.pool: ambiguous")]
    {
        check(format!("---\n---\nkind: Service\n---\n{}", with(spec))).fails_with(&["shop/hot", field]);
    }
    check(policy(json!({"<<": {"dryRun": true}})).to_string()).fails_with(&["spec.<<"]);
    for (old, new, field) in [
        ("name: hot", "name: Web_1", "metadata.name"),
        ("namespace: shop", "namespace: a.b", "metadata.namespace"),
        ("namespace: shop", "labels: {a: b c}", "metadata.labels"),
        ("namespace: shop", "annotations: {a: 1}", "metadata.annotations.a"),
        ("namespace: shop", "namspace: shop", "metadata.namspace"),
    ] {
        check(clean.replace(old, new)).fails_with(&[field]);
    }
}

#[test]
fn an_unquoted_commit_hash_is_text_wherever_kubectl_takes_it_for_text() {
    let selecting = |selector: &str| check(format!("# Größe\n{HEAD}spec:\n  podSelector:\n    {selector}\n"));
    for selector in [
        "matchLabels:\n      commit: 48e7153 # 1e999",
        "matchLabels: {48e7153: &hash 1e999, other: *hash, quoted: '2e999'}",
        "matchExpressions: [{key: commit, operator: In, values: [48e7153, 9e99999]}]",
    ] {
        let ran = selecting(selector);
        assert!(ran.ok && ran.out.starts_with("shop/hot: valid"), "{selector}: {}", ran.err);
    }
    // It is not a valid label value, so the message shows the text that was read.
    selecting("matchLabels: {commit: +48e7153}").fails_with(&["\"+48e7153\""]);
    for number in ["1234567", "1234e56", ".inf", "on"] {
        let ran = selecting(&format!("matchLabels: {{a: 48e7153, commit: {number}}}"));
        ran.fails_with(&["spec.podSelector.matchLabels.commit", "put it in quotes"]);
    }
}

const PLAIN_YAML: &str = "apiVersion: reaper.cpu.limit.check/v1alpha1\nkind: CpuReaperPolicy\nmetadata:\n  name: a\nspec:\n  podSelector: {}\n  dryRun: true\n";

#[test]
fn files_that_were_saved_on_windows_and_then_joined_are_read_whole() {
    let [a, b] = [PLAIN_YAML.to_owned(), PLAIN_YAML.replace("name: a", "name: b")];
    let expected = check(format!("{a}---\n{b}")).out;
    assert_eq!(expected.matches(": valid").count(), 2);
    for joined in [format!("\u{feff}{a}---\n\u{feff}{b}"), format!("\u{feff}---\n{a}\u{feff}---\n{b}")] {
        assert_eq!(check(joined.replace('\n', "\r\n")).out, expected);
    }
}

#[test]
fn a_no_break_space_is_named_with_its_line() {
    for (old, new, line) in [
        ("  dryRun", "\u{a0}\u{a0}dryRun", "line 7"),
        ("Run: ", "Run:\u{a0}", "line 7"),
        ("kind: ", "kind:\u{a0}", "line 2"),
    ] {
        check(PLAIN_YAML.replace(old, new)).fails_with(&[line, "no-break space (U+00A0)"]);
    }
    assert!(check(format!("# a\u{a0}comment\n{PLAIN_YAML}")).ok);
}

#[test]
fn input_past_a_limit_is_refused() {
    let large = tempfile::NamedTempFile::new().unwrap();
    File::set_len(large.as_file(), (64 << 20) + 1).unwrap();
    run(&[&"check", &large.path()]).fails_with(&["64 MiB"]);
    check("[".repeat(100_000)).fails_with(&["policy.yaml", "not valid", "limit of 64 levels"]);
    let level = |n: u32| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    check(format!("kind: X\na0: &a0 [x]\n{}", (1..12).map(level).collect::<String>())).fails_with(&[
        "policy.yaml",
        "not valid",
        "aliases expand past the limit of 250000",
    ]);
    check("[".repeat(65) + &"]".repeat(65)).fails_with(&["limit of 64 levels"]);
    let nested = (0..70).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect::<String>();
    let refusal = check(nested).err;
    assert!(
        refusal.contains("limit of 64 levels") && refusal.contains("line 6") && !refusal.contains('{'),
        "{refusal}"
    );
}

#[test]
fn json_output_escapes_what_a_terminal_would_obey() {
    let (node, name) = (Node::new(PLAIN), "a\u{9b}2J\u{202e}\u{7f}é");
    let mut pod = node.start("odd", HOT);
    pod["metadata"]["name"] = name.into();
    let agent = Agent::start(&node, &[policy(json!({"dryRun": true})), pod], &[]);
    assert_eq!(until("the dry run", || agent.logged("would reap").pop())["pod"], name);
    let top = run(&[&"top", &"--url", &agent.url(), &"-ojson"]);
    let explain = run(&[&"explain", &name, &"--url", &agent.url(), &"-ojson"]);
    assert!([&top, &explain].iter().all(|ran| ran.json()["pods"][0]["pod"] == name));
    let state = String::from_utf8(agent.request("GET /v1/state", "").1).unwrap();
    for text in [top.out, explain.out, state, fs::read_to_string(node.path("log")).unwrap()] {
        assert!(text.contains(r"a\u009b2J\u202e\u007fé") && !text.contains(['\u{9b}', '\u{202e}']), "{text}");
    }
}

#[test]
fn a_wrong_start_says_which_flag() {
    let node = Node::new(PLAIN);
    let from = node.write("objects.json", &[]);
    for root in [node.path("missing"), node.path("")] {
        run(&[&"run", &"--from", &from, &"--cgroup-root", &root])
            .fails_with(&["--cgroup-root", root.to_str().unwrap()]);
    }
    run(&[&"run"]).fails_with(&["--node-name", "--from"]);
    run(&[&"run", &"--from", &from, &"--cgroup-root", &node.root(), &"--listen=nowhere"]).fails_with(&["--listen"]);
    run(&[&"run", &"--node-name=a", &"--cgroup-root", &node.root()]).fails_with(&["KUBECONFIG"]);
}

#[test]
fn a_failed_reload_keeps_the_last_good_state_and_a_pod_can_be_written_by_hand() {
    let node = Node::new(PLAIN);
    let agent = Agent::start(&node, &[policy(json!({})), crate::node::pod("hot")], &[]);
    node.write("objects.json", &[policy(json!({"forSecond": 1}))]);
    let failure = until("the failure", || agent.logged("source failed").pop());
    assert!(failure["cause"].as_str().unwrap().contains("forSecond"));
    node.start("hot", HOT);
    agent.reaps("hot");
    assert_eq!(agent.metric("source_up", "files"), Some(0.0));

    node.cgroup(&node.pod_folder("plain"), HOT);
    let pod = format!(
        "kind: Pod\nmetadata: {{name: plain, namespace: shop, uid: {}}}\nspec:\n  containers:\n  - {{name: a, resources: {{limits: {{cpu: 0.1}}}}}}\n",
        uid("plain")
    );
    fs::write(node.path("objects.json"), format!("{pod}---\n{}", policy(json!({})))).unwrap();
    agent.reaps("plain");
    assert_eq!(agent.logged("reaped")[1]["basis_millicores"], 100);
}

#[test]
fn check_reads_a_cluster_policy_and_drops_its_namespace_as_kubectl_does() {
    let mut wide = cluster_policy(json!({"namespaceSelector": {}, "requireLimits": true, "forSeconds": 60}));
    let expected = "cluster/hot: valid; it is enforced, and evicts every pod that stays at 100% for 1m, even one that is only busy.\n  \
                    It selects every pod of every namespace except kube-system and the agents' own.\n";
    for namespace in [Value::Null, json!("shop"), json!("Not_valid")] {
        wide["metadata"]["namespace"] = namespace;
        assert_eq!(check(wide.to_string()).out, expected);
    }
    assert_eq!(check(format!("{wide}{}", policy(json!({})))).out.matches(": valid").count(), 2);
    check(format!("{wide}{}", cluster_policy(json!({})))).fails_with(&["ClusterCpuReaperPolicy hot", "two policies"]);
    check(policy(json!({"namespaceSelector": {}})).to_string()).fails_with(&["shop/hot", "namespaceSelector"]);
    let blank = cluster_policy(json!({"namespaceSelector": {"matchLabels": {"tier": null}}}));
    check(blank.to_string()).fails_with(&["spec.namespaceSelector.matchLabels.tier", "ambiguous"]);
}

#[test]
fn a_cluster_policy_follows_the_labels_of_the_namespaces_in_the_files() {
    let node = Node::new(PLAIN);
    let names = ["shop", "later", "unlisted", "cpu-reaper", "kube-system"];
    let pods = names.map(|name| {
        let mut pod = node.start(name, HOT);
        pod["metadata"]["namespace"] = name.into();
        pod
    });
    let not_batch = json!({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["batch"]}]});
    let objects = |tier_of_later: &str| {
        let namespaces = names.iter().filter(|name| **name != "unlisted").map(|&name| {
            let tier = if name == "later" { tier_of_later } else { "apps" };
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"tier": tier}}})
        });
        let policy = cluster_policy(json!({"namespaceSelector": not_batch}));
        Vec::from_iter(pods.iter().cloned().chain([policy]).chain(namespaces))
    };
    let agent = Agent::start(&node, &objects("batch"), &[]);
    agent.reaps("shop");
    agent.samples(3);
    assert_eq!(agent.reaped(), ["shop"]);
    assert_eq!(agent.logged("reaped")[0]["policy"], "cluster/hot");
    node.write("objects.json", &objects("apps"));
    agent.reaps("later");
    assert_eq!(agent.reaped(), ["later", "shop"]);
}

#[test]
fn a_policy_that_compares_use_with_requests_gets_a_warning() {
    for (spec, warned) in [
        (json!({}), false),
        (json!({"requireLimits": false, "dryRun": true}), true),
        (json!({"requireLimits": true}), false),
        (json!({"requireLimits": false, "podSelector": null}), false),
    ] {
        let ran = check(policy(spec).to_string());
        assert!(ran.ok && ran.out.contains("100% of its request") == warned, "{}", ran.out);
    }
}

#[test]
fn the_shipped_examples_are_valid() {
    let guide = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/policy.md")).unwrap();
    let first = check(guide.split("```yaml").nth(1).unwrap().split("```").next().unwrap());
    assert!(first.ok && !first.out.contains("warning"), "{}{}", first.out, first.err);
    for example in ["cluster", "minimal", "production", "overlay/base/policy"] {
        let ran = run(&[&"check", &format!("{}/manifests/examples/{example}.yaml", env!("CARGO_MANIFEST_DIR"))]);
        assert!(ran.ok && ran.out.contains(": valid") && !ran.out.contains("warning"), "{}{}", ran.out, ran.err);
    }
}
