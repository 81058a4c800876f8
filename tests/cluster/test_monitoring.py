"""A real Prometheus scrapes the DaemonSet and the kubelet."""

import json
import re
import subprocess

import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard
from installs import HOME, MANIFESTS, metrics_page
from prometheus import Prometheus
from support import cli_json, events, running

from testbed import ADDRESS, AGENT, KUBECONFIG, NODE, ROOT, api, until
from testbed.node import PKI
from testbed.objects import BUSY, apps, container, pod, policy, spike

pytestmark = pytest.mark.alone
DASHBOARDS = {file.stem: json.loads(file.read_text()) for file in (ROOT / "dashboards").glob("*.json")}
NAMESPACE = "watched"
REHEARSED = policy("rehearsed", podSelector=apps("runaway", "calm", "spike"), forSeconds=40, dryRun=True)


def as_the_operator_would(monitor):
    """The scrape config that the Prometheus Operator makes of a PodMonitor."""
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    meta = "__meta_kubernetes_"

    def label(name):
        return f"{meta}pod_label_{re.sub('[^a-z]', '_', name)}"

    wanted = {label(key): value for key, value in monitor["spec"]["selector"]["matchLabels"].items()}
    wanted[f"{meta}pod_container_port_name"] = endpoint["port"]
    copied = {"namespace": f"{meta}namespace", "pod": f"{meta}pod_name", "container": f"{meta}pod_container_name"}
    copied["job"] = label(monitor["spec"]["jobLabel"])
    own = [{re.sub("L", "_l", key): value for key, value in rule.items()} for rule in endpoint["relabelings"]]
    return {
        "job_name": "podMonitor",
        "honor_labels": endpoint["honorLabels"],
        "kubernetes_sd_configs": [{"role": "pod", "namespaces": {"names": [HOME]}}],
        "relabel_configs": [
            *({"source_labels": [source], "regex": value, "action": "keep"} for source, value in wanted.items()),
            *({"source_labels": [source], "target_label": target} for target, source in copied.items()),
            *own,
            {"target_label": "cluster", "replacement": "operator"},
        ],
    }


@pytest.fixture(scope="module")
def prometheus(daemon_set, tmp_path_factory):
    config = yaml.safe_load((ROOT / "dashboards/prometheus.yaml").read_text())
    jobs = config["scrape_configs"]
    jobs.append(
        as_the_operator_would(yaml.safe_load((MANIFESTS / "components/podmonitor/podmonitor.yaml").read_text()))
    )
    for job in jobs:
        job["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(KUBECONFIG)
    client = {
        name: str(PKI / f"apiserver-kubelet-client.{end}") for name, end in [("cert_file", "crt"), ("key_file", "key")]
    }
    jobs.append({
        "job_name": "kubelet",
        "scheme": "https",
        "metrics_path": "/metrics/cadvisor",
        "tls_config": client | {"insecure_skip_verify": True},
        "static_configs": [{"targets": [f"{ADDRESS}:10250"]}],
    })  # fmt: skip
    config |= {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [str(ROOT / "dashboards/alerts.yaml")],
    }

    api.create_namespace(NAMESPACE)
    api.create("cpureaperpolicies", NAMESPACE, REHEARSED)
    here = {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}}
    quick = policy("quick", namespaceSelector=here, podSelector=apps("victim", "ignored"), forSeconds=12)
    api.create("clustercpureaperpolicies", "", quick | {"kind": "ClusterCpuReaperPolicy"})
    with Prometheus(tmp_path_factory.mktemp("prometheus"), config) as server:
        until("both jobs to scrape", lambda: len(server.query("cpu_reaper_build_info")) == 2)
        for name, script in {"runaway": BUSY, "victim": BUSY, "spike": spike(15), "calm": "sleep 9999"}.items():
            api.create("pods", NAMESPACE, pod(name, container(script)))
        ignored = pod("ignored", container(BUSY), annotations={"reaper.cpu.limit.check/ignore": "true"})
        api.create("pods", NAMESPACE, ignored)
        running(NAMESPACE, "app=runaway")
        until("both jobs to see a reap", lambda: len(server.query('cpu_reaper_reaps_total{result="done"} > 0')) == 2)
        yield server
    api.delete("clustercpureaperpolicies", "", "quick")
    api.delete("pods", NAMESPACE)


def test_the_exposition_is_clean_and_documented(prometheus):
    page = metrics_page()
    api.run("promtool", "check", "metrics", stdin=page)
    served = set(re.findall(r"^# TYPE (\w+)", page, re.MULTILINE))
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    assert served == set(re.findall(r"`((?:cpu_reaper|process)_\w+)`", manual))
    for user in "dashboards/alerts.yaml", "dashboards/cpu-reaper-fleet.json", "dashboards/cpu-reaper-pod.json":
        assert set(re.findall(r"cpu_reaper_\w+", (ROOT / user).read_text())) <= served


@pytest.mark.parametrize("cluster", ["", "operator"], ids=["plain scrape config", "PodMonitor"])
def test_every_panel_has_data(prometheus, cluster):
    (result,) = until("the hold", lambda: prometheus.query(f'cpu_reaper_held{{cluster="{cluster}", reason="ignored"}}'))
    assert {"namespace": NAMESPACE, "pod": "ignored", "node": NODE, "job": "cpu-reaper"}.items() <= result[
        "metric"
    ].items()

    def fill(expression, pod):
        values = {"cluster": cluster, "namespace": NAMESPACE, "pod": pod, "__rate_interval": "20s", "__range": "1h"}
        return re.sub(r"\$(\w+)", lambda name: values[name[1]], expression)

    queries = [(target["expr"], "ignored") for board in DASHBOARDS.values() for panel in board["panels"]
               for target in panel.get("targets", [])]  # fmt: skip
    (mark,) = (
        entry["expr"].replace("$__rate_interval", "5m") for entry in DASHBOARDS["cpu-reaper-pod"]["annotations"]["list"]
    )
    queries.append((mark, "victim"))
    assert not prometheus.query(fill(mark, "nobody"))
    for variable in (entry for board in DASHBOARDS.values() for entry in board["templating"]["list"]):
        queries += [(selector, "") for selector in re.findall(r"label_values\((.*), \w+\)", variable["query"])]
    assert len(queries) > 20
    for expression, name in queries:
        until(f"data for {expression}", lambda e=expression, n=name: prometheus.query(fill(e, n)), 10)
    (reaped,) = (panel for panel in DASHBOARDS["cpu-reaper-fleet"]["panels"] if panel["title"] == "Reaped")
    assert prometheus.query(fill(reaped["targets"][0]["expr"], ""))[0]["value"][1] == "1"


@pytest.mark.parametrize("cluster", ["", "operator"], ids=["plain scrape config", "PodMonitor"])
def test_a_cluster_policy_never_gets_the_agents_namespace(prometheus, cluster):
    def namespaces(name):
        found = prometheus.query(f'{name}{{cluster="{cluster}", policy="cluster/quick"}}')
        return {each["metric"].get("namespace") for each in found}

    assert namespaces("cpu_reaper_policy_valid") == {None}
    assert namespaces("cpu_reaper_policy_dry_run") == {None, NAMESPACE}
    assert namespaces("cpu_reaper_reaps_total") == {NAMESPACE}
    assert until("the reap's alert", lambda: namespaces("ALERTS")) == {NAMESPACE}


@pytest.mark.parametrize("name", DASHBOARDS)
def test_grafanas_model_keeps_every_panel_whole(name):
    register_default_plugins()
    again = json.loads(JSONEncoder().encode(Dashboard.from_json(DASHBOARDS[name])))
    assert again["templating"] == DASHBOARDS[name]["templating"]
    for kept, panel in zip(again["panels"], DASHBOARDS[name]["panels"], strict=True):
        assert {key: value for key, value in kept.items() if value is not None} == panel


def test_a_replay_from_the_kubelets_series_finds_the_same_runaway(prometheus, tmp_path):
    (file := tmp_path / "policy.json").write_text(json.dumps(REHEARSED))
    # The API server's proxy puts real TLS and a real token check in front of it.
    api.kubectl("create", "clusterrole", "prometheus", "--verb=get", "--resource=nodes/proxy")
    account = f"--serviceaccount={NAMESPACE}:default"
    api.kubectl("create", "clusterrolebinding", "prometheus", "--clusterrole=prometheus", account)
    (token := tmp_path / "token").write_text(api.token(NAMESPACE, "default") + "\n")
    url = f"https://{ADDRESS}:6443/api/v1/nodes/http:{NODE}:{prometheus.port}/proxy"
    replay = ["replay", file, "-n", NAMESPACE, "--prometheus", url, "--since=7d", "--pod-pattern=runaway|calm|spike"]
    trust, bearer = ["--ca-file", PKI / "ca.crt"], ["--token-file", token]

    (live,) = {event["related"]["name"] for event in until("the agent", lambda: events(NAMESPACE, "WouldReap"))}
    found = until("the replay", lambda: (out := cli_json(*replay, *trust, *bearer))["reaps"] and out, 90, every=3)
    assert [reap["pod"] for reap in found["reaps"]] == [live] == ["runaway"] and found["podsSelected"] == 3
    notes = "\n".join(found["notes"])
    assert "by the name pattern" in notes and "has gaps" in notes and "coarse" in notes
    for flags, cause in (trust, "403"), (bearer, "certificate"):
        failed = subprocess.run([AGENT, *replay, *flags], capture_output=True, text=True)
        assert failed.returncode == 1 and cause in failed.stderr
