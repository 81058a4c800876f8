"""What the API server, Kustomize and Helm make of the shipped files."""

import json
import re
import shutil

import pytest
import yaml
from installs import MANIFESTS
from support import cli, refusal

from testbed import ROOT, api
from testbed.objects import policy

pytestmark = pytest.mark.ci

READING = {"get", "list", "watch"}


def chart(*flags):
    return [item for item in yaml.safe_load_all(api.run("helm", "template", MANIFESTS / "chart", *flags)) if item]


def only(kind, items):
    (item,) = (item for item in items if item["kind"] == kind)
    return item


def names(entries):
    return {entry["name"]: entry for entry in entries}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"thresholdPercent": 0}, "thresholdPercent"),
        ({"forSeconds": 86401}, "forSeconds"),
        ({"action": "Kill"}, "action"),
        ({"containers": [{"name": ""}]}, "containers[0].name"),
        ({"containers": [{"ignore": True}]}, "containers[0]"),
        ({"containers": [{"name": "a"}, {"name": "a"}]}, "containers[1]"),
        ({"activeWindows": [{"name": ""}]}, "activeWindows[0].name"),
        ({"activeWindows": [{"name": "a"}, {"name": "a"}]}, "activeWindows[1]"),
        ({"activeWindows": [{"name": "a", "begin": "9:00"}]}, "activeWindows[0].begin"),
        ({"activeWindows": [{"name": "a", "begin": "09:00", "end": "09:00"}]}, "activeWindows[0]"),
        ({"activeWindows": [{"name": "a", "days": ["Montag"]}]}, "activeWindows[0].days"),
        ({"podSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "podSelector.matchExpressions[0]"),
        ({"podSelector": {"app": "web"}}, "podSelector"),
        ({"nodeSelector": {"matchLabels": {"a": "b"}, "matchExpresions": []}}, "nodeSelector"),
        ({"budget": {"maxHotPercent": 101}}, "budget.maxHotPercent"),
    ],
)
def test_the_api_server_and_check_refuse_the_same_field(spec, field):
    bad = policy("bad", **spec)
    assert f"spec.{field}" in refusal(lambda: api.create("cpureaperpolicies", "default", bad))
    with pytest.raises(RuntimeError, match=re.escape(f"spec.{field}")):
        cli("check", "-", stdin=json.dumps(bad))


def test_the_examples_are_accepted_and_the_overlay_merges_by_name(namespace):
    examples = MANIFESTS / "examples"
    # A cluster-wide policy would reach the agents of the other tests.
    assert "stuck-pods created" in api.kubectl("apply", "--dry-run=server", "-f", examples / "cluster.yaml")
    api.kubectl("-n", namespace, "apply", "-f", examples / "minimal.yaml", "-f", examples / "production.yaml")
    assert api.get("cpureaperpolicies", namespace, "runaways")["spec"]["dryRun"]
    api.kubectl("-n", namespace, "apply", "--server-side", "-k", examples / "overlay/staging", "--force-conflicts")
    addition = policy("web") | {"spec": {"containers": [{"name": "cache"}], "activeWindows": [{"name": "always"}]}}
    api.kubectl("-n", namespace, "apply", "--server-side", "--field-manager=other", "-f-", stdin=json.dumps(addition))
    spec = api.get("cpureaperpolicies", namespace, "web")["spec"]
    containers = names(spec["containers"])
    assert containers.keys() == {"app", "proxy", "cache"} and containers["app"]["thresholdPercent"] == 90
    assert names(spec["activeWindows"]).keys() == {"office", "weekend", "always"}
    # What kubectl prints, status and all, is valid input.
    assert cli("check", "-", stdin=api.kubectl("-n", namespace, "get", "crp", "-o", "yaml")).count(": valid") == 2


def test_the_site_example_renders():
    items = {item["kind"]: item for item in yaml.safe_load_all(api.kubectl("kustomize", MANIFESTS / "examples/site"))}
    assert items["DaemonSet"]["spec"]["template"]["spec"]["tolerations"] == [{"key": "dedicated", "operator": "Exists"}]
    assert {json.loads(text)["uid"] for text in items["ConfigMap"]["data"].values()} == {
        "cpu-reaper-fleet",
        "cpu-reaper-pod",
    }


def test_the_api_server_accepts_the_charts_options(namespace):
    options = "networkPolicy.enabled=true,dashboards.enabled=true,admissionPolicy.protectedNamespaces={a,b}"
    options += ",podAnnotations.a=b,podLabels.c=d,imagePullSecrets[0].name=e,maxUnavailable=3,priorityClassName=f"
    items = chart(f"--set=namespace={namespace},createNamespace=false,crd.install=false,{options}")
    accepted = api.kubectl("create", "--dry-run=server", "-f-", stdin=yaml.safe_dump_all(items))
    assert "networkpolicy" in accepted and "configmap" in accepted and "priorityclass" not in accepted


def test_common_labels_reach_every_object_and_pod_but_no_selector():
    parts = ["podMonitor", "prometheusRule", "dashboards", "networkPolicy", "openshift"]
    flags = [f"--set={part}.enabled=true" for part in parts]
    flags += ["--set=paused=true,clusterPolicies.a.dryRun=true,policies.shop.b.dryRun=true"]
    items = chart(*flags, '--set-json=commonLabels={"team": "a: b", "app.kubernetes.io/name": "other"}')
    spec = only("DaemonSet", items)["spec"]
    ours = {"app.kubernetes.io/name": "cpu-reaper"}
    assert spec["selector"]["matchLabels"] == ours
    for item in [*items, spec["template"]]:
        assert (ours | {"team": "a: b"}).items() <= item["metadata"]["labels"].items(), item["metadata"]


def test_the_agents_pod_takes_a_digest_flags_variables_and_an_affinity():
    digest = "sha256:" + "0f" * 32
    pools = [{"matchExpressions": [{"key": pool, "operator": "Exists"}]} for pool in "ab"]
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    values = {
        "image": {"digest": digest},
        "extraArgs": ["--log-level=debug"],
        "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://proxy:3128"}],
        "affinity": {"nodeAffinity": {required: {"nodeSelectorTerms": pools}}},
    }
    spec = only("DaemonSet", chart(f"--set-json={json.dumps(values)}"))["spec"]["template"]["spec"]
    (agent,) = spec["containers"]
    assert agent["image"].endswith(f"@{digest}") and agent["args"] == ["run", "--log-level=debug"]
    assert agent["env"][-1:] == values["extraEnv"] and "NODE_NAME" in names(agent["env"])
    terms = spec["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]
    keys = [[rule["key"] for rule in term["matchExpressions"]] for term in terms]
    assert keys == [[pool, "eks.amazonaws.com/compute-type", "type"] for pool in "ab"]


def test_relabelings_are_added_to_the_pod_monitors_own():
    flags = "podMonitor.enabled=true,podMonitor.relabelings[0].targetLabel=a,podMonitor.metricRelabelings[0].regex=b"
    (endpoint,) = only("PodMonitor", chart("--set", flags))["spec"]["podMetricsEndpoints"]
    assert [rule.get("targetLabel") for rule in endpoint["relabelings"]] == ["node", None, "a"]
    assert endpoint["metricRelabelings"] == [{"regex": "b"}]


def test_the_openshift_constraints_name_the_agents_account_user_and_volumes():
    items = chart("--set=openshift.enabled=true,namespace=agents")
    allowed, spec = only("SecurityContextConstraints", items), only("DaemonSet", items)["spec"]["template"]["spec"]
    assert allowed["users"] == [f"system:serviceaccount:agents:{spec['serviceAccountName']}"]
    assert allowed["runAsUser"]["uid"] == spec["securityContext"]["runAsUser"]
    assert {key for volume in spec["volumes"] for key in volume} - {"name"} <= set(allowed["volumes"])


def test_only_the_inspector_gets_its_profiles_and_the_openshift_constraints_allow_them():
    def rendered(*settings):
        items = chart("--set=inspector.enabled=true,openshift.enabled=true", *settings)
        agent, inspector = only("DaemonSet", items)["spec"]["template"]["spec"]["containers"]
        assert not {"seccompProfile", "appArmorProfile"} & agent["securityContext"].keys()
        return inspector["securityContext"], only("SecurityContextConstraints", items)["seccompProfiles"]

    context, allowed = rendered("--set=inspector.appArmorProfile.type=Unconfined")
    assert context["seccompProfile"] == context["appArmorProfile"] == {"type": "Unconfined"}
    assert allowed == ["runtime/default", "unconfined"] and "SYS_ADMIN" not in context["capabilities"]["add"]
    own = {"type": "Localhost", "localhostProfile": "perf.json"}
    context, allowed = rendered(f"--set-json=inspector.seccompProfile={json.dumps(own)}")
    assert context["seccompProfile"] == own and allowed == ["runtime/default", "localhost/perf.json"]


@pytest.mark.parametrize("setting", ["image.digest=latest", "clusterPolicies.a.spec.dryRun=true", "policies.a.b=c"])
def test_the_chart_refuses_a_value_of_the_wrong_shape(setting):
    with pytest.raises(RuntimeError, match=setting.split(".")[0]):
        chart("--set", setting)


def test_the_network_policy_lets_the_agent_reach_the_api_server_and_dns_only():
    rules = only("NetworkPolicy", chart("--set=networkPolicy.enabled=true"))
    ports = {(port.get("protocol", "TCP"), port["port"]) for rule in rules["spec"]["egress"] for port in rule["ports"]}
    assert ports == {("TCP", 443), ("TCP", 6443), ("TCP", 53), ("UDP", 53)}


@pytest.mark.parametrize("name", ["fleet", "pod"])
def test_each_variable_of_a_dashboard_has_its_name_as_its_id(name):
    variables = json.loads((ROOT / f"dashboards/cpu-reaper-{name}.json").read_text())["templating"]["list"]
    assert len(variables) > 2 and [entry["id"] for entry in variables] == [entry["name"] for entry in variables]


def test_the_chart_refuses_a_misspelt_value_and_can_withhold_eviction():
    with pytest.raises(RuntimeError, match="dryrun"):
        chart("--set=dryrun=true")
    roles = [item for item in chart("--set=rbac.actions={Delete}") if item["kind"] == "ClusterRole"]
    assert "pods/eviction" not in str(roles) and "pods/eviction" in str(chart())


def test_every_alert_has_a_runbook_entry_and_a_passing_case():
    (rule,) = (item for item in chart("--set=prometheusRule.enabled=true") if item["kind"] == "PrometheusRule")
    alerts = {entry["alert"] for group in rule["spec"]["groups"] for entry in group["rules"]}
    cases = ROOT / "dashboards/alerts.test.yaml"
    api.run("promtool", "test", "rules", cases)
    assert alerts == set(re.findall(r"alertname: (\w+)", cases.read_text()))
    assert alerts == set(re.findall(r"^## (\w+)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE))


@pytest.mark.parametrize(
    ("setting", "is_mounted"), [("diagnosis.enabled=true", True), ("diagnosis.enabled=false", False)]
)
def test_proc_is_mounted_unless_the_diagnosis_is_turned_off(setting, is_mounted):
    spec = only("DaemonSet", chart("--set", setting))["spec"]["template"]["spec"]
    environment = names(spec["containers"][0]["env"])
    assert ("proc" in names(spec["volumes"]), "CPU_REAPER_PROC_ROOT" in environment) == (is_mounted, is_mounted)
    assert environment.get("CPU_REAPER_DIAGNOSIS", {}).get("value") == (None if is_mounted else "false")


def test_the_chart_grants_the_actions_of_its_own_policies():
    def pod_verbs(setting):
        rules = next(item for item in chart("--set=rbac.actions=null," + setting) if "rules" in item)["rules"]
        return {verb for rule in rules if "pods" in rule["resources"][0] for verb in rule["verbs"]} - READING

    assert pod_verbs("dryRun=false") == set()
    assert pod_verbs("policies.a.b.forSeconds=9,policies.c.d.action=Delete") == {"create", "delete"}
    assert pod_verbs("clusterPolicies.a.action=Replace,clusterPolicies.b=null") == {"create", "patch"}


@pytest.mark.parametrize(
    ("image", "registry", "expected"),
    [
        ({"repository": "team/reaper", "tag": 20261229}, None, "team/reaper:20261229"),
        ({"repository": "team/reaper", "tag": "1.10"}, "mirror.example/", "mirror.example/team/reaper:1.10"),
        ({"repository": "a.example:5000/team/reaper", "registry": "b.example"}, None, "b.example/team/reaper:0.2.0"),
        ({"repository": "a.example/reaper", "registry": "b.example"}, "c.example", "c.example/reaper:0.2.0"),
    ],
)
def test_as_a_subchart_it_follows_global_values_and_takes_numbers_as_text(tmp_path, image, registry, expected):
    shutil.copytree(MANIFESTS / "chart", tmp_path / "charts/cpu-reaper")
    dependency = {"name": "cpu-reaper", "version": "*", "condition": "cpu-reaper.enabled"}
    parent = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent))
    ours = {"enabled": True, "image": image, "imagePullSecrets": [{"name": "a"}, "b"], "paused": True}
    ours |= {"podAnnotations": {"scrape": True}, "commonLabels": {"cost": 12345678}, "nodeSelector": {"pool": 700}}
    ours |= {"clusterPolicies": {"a": {"thresholdPercent": 1000000}}, "seLinuxOptions": {"type": "spc_t"}}
    values = {"global": {"imageRegistry": registry, "imagePullSecrets": ["a", {"name": "c"}]}, "cpu-reaper": ours}
    text = api.run("helm", "template", tmp_path, "--include-crds", "--values=-", stdin=json.dumps(values))
    items = [item for item in yaml.safe_load_all(text) if item]
    assert len({(item["kind"], item["metadata"]["name"]) for item in items}) == len(items)
    assert "helm.sh/hook" not in text
    assert sum(item["kind"] == "CustomResourceDefinition" for item in items) == 3
    assert only("ClusterCpuReaperPolicy", items)["spec"] == {"thresholdPercent": 1000000}
    template = only("DaemonSet", items)["spec"]["template"]
    metadata, spec = template["metadata"], template["spec"]
    assert spec["containers"][0]["image"] == expected and list(names(spec["imagePullSecrets"])) == ["a", "c", "b"]
    assert [metadata["annotations"]["scrape"], metadata["labels"]["cost"]] == ["true", "12345678"]
    assert spec["nodeSelector"]["pool"] == "700" and spec["securityContext"]["seLinuxOptions"] == {"type": "spc_t"}


@pytest.mark.parametrize("tag", ["1.0", "1.10", "1234e56"])
def test_a_tag_that_lost_digits_as_a_number_is_refused(tag):
    with pytest.raises(RuntimeError, match="in quotes|image/tag"):
        chart(f"--set-json=image.tag={tag}")


@pytest.mark.parametrize("runbook", ["", "https://example.com/runbook.md"])
def test_every_alert_says_what_to_do_and_has_no_link_that_cannot_be_opened(runbook):
    rule = only("PrometheusRule", chart(f"--set=prometheusRule.enabled=true,prometheusRule.runbookUrl={runbook}"))
    for entry in rule["spec"]["groups"][0]["rules"]:
        notes = entry["annotations"]
        assert notes["action"] and notes["command"].startswith("kubectl ") and "docs/" not in str(notes)
        assert notes.get("runbook_url", "") == (runbook and f"{runbook}#{entry['alert'].lower()}")
