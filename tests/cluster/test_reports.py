"""What an owner can learn later, with only `view` in one namespace."""

import json

import pytest
import yaml
from support import cli, disruption_budget, kubeconfig, refusal

from testbed import ROOT, STATE, api, objects, until


def viewer(namespace):
    """Flags with which a command has only that role."""
    roles = yaml.safe_load_all((ROOT / "manifests/base/agent.yaml").read_text())
    (role,) = (item for item in roles if item["metadata"]["name"] == "cpu-reaper-view")
    # Under another name, so that no test of an install finds it in its way.
    api.create("clusterroles", "", role | {"metadata": role["metadata"] | {"name": f"{namespace}-view"}})
    api.kubectl(
        "-n", namespace, "create", "rolebinding", "owner", "--clusterrole=view", f"--serviceaccount={namespace}:default"
    )
    return (
        "--kubeconfig",
        kubeconfig(STATE / f"{namespace}-owner.conf", api.token(namespace, "default")),
        "-n",
        namespace,
    )


def totals(namespace, name):
    status = (api.get("cpureaperreports", namespace, name) or {}).get("status", {})
    return status.get("reaps"), status.get("dryRuns"), status.get("stuckHolds")


def test_a_report_outlasts_the_events_and_goes_with_its_workload(fleet):
    fleet.node(), fleet.node()
    fleet.policy("hot", "web", budget={"cooldownSeconds": 1})
    fleet.policy("trial", "db", dryRun=True)
    pods, (db,) = fleet.deploy("web", 2), fleet.deploy("db", kind="statefulsets")
    fleet.deploy("calm")
    fleet.hot.update(pod["uid"] for pod in [*pods, db])
    until("both nodes' reaps", lambda: totals(fleet.name, "deployment-web") == (2, 0, 0))
    until("the dry run", lambda: totals(fleet.name, "statefulset-db") == (0, 1, 0))
    api.delete("events", fleet.name)
    api.delete("cpureaperpolicies", fleet.name)

    owner = viewer(fleet.name)
    until(
        "the role",
        lambda: (
            not refusal(
                lambda: api.call(
                    "GET", api.path("cpureaperreports", fleet.name), token=api.token(fleet.name, "default")
                )
            )
        ),
    )
    heading, web, dry = (line.split() for line in api.kubectl("get", "crr", *owner).splitlines())
    assert heading[:5] == ["NAME", "WORKLOAD", "REAPS", "DRY-RUNS", "STUCK-HOLDS"]
    assert web[1:5] == ["Deployment/web", "2", "0", "0"] and "dry run: would reap" in " ".join(dry)
    story = cli("explain", "deploy/web", *owner)
    assert "2 pods reaped" in story and all(f"Pod {pod['name']} was reaped at" in story for pod in pods)
    assert "Pod db-0 would have been reaped in a dry run" in cli("explain", "sts/db", *owner)
    assert json.loads(cli("explain", "statefulsets.apps/db", "-ojson", *owner))["incidents"][0]["dryRun"]
    assert "was reaped at" in cli("explain", f"{fleet.name}/{pods[0]['name']}", *owner)
    assert "Rollout/web in namespace" in cli("explain", "Rollout/web", *owner)
    assert "has no report" in cli("explain", "deploy/calm", *owner)
    with pytest.raises(RuntimeError, match="there is no CronJob/web"):
        cli("explain", "cronjob/web", *owner)
    with pytest.raises(RuntimeError, match="the role view in namespace default"):
        cli("explain", "deploy/web", *owner[:2], "-n", "default")

    api.delete("deployments", fleet.name, "web")
    until("the report to go", lambda: not api.get("cpureaperreports", fleet.name, "deployment-web"), 90)
    assert api.get("cpureaperreports", fleet.name, "statefulset-db")


def test_with_view_alone_explain_says_why_a_pod_is_held(fleet):
    fleet.node()
    (guarded,), calm = fleet.deploy("guarded"), fleet.pod("calm")
    disruption_budget(fleet.name, "guarded", "guarded", 1)
    fleet.policy()
    fleet.hot.add("guarded")
    fleet.held(guarded, "disruption_budget")
    owner, token = viewer(fleet.name), api.token(fleet.name, "default")
    until("the role", lambda: not refusal(lambda: api.call("GET", api.path("events", fleet.name), token=token)))
    story = cli("explain", guarded["name"], *owner)
    assert f"holds pod {guarded['name']} (disruption_budget)" in story and "Add replicas" in story
    assert "No Event says that it is held" in cli("explain", "Pod/" + calm["name"], *owner)

    fleet.edit(suspend=True)
    fleet.held(guarded, "suspended")
    story = cli("explain", guarded["name"], "-n", fleet.name, f"--as=system:serviceaccount:{fleet.name}:default")
    assert "(suspended)" in story and "disruption_budget" not in story


def test_a_report_that_cannot_be_written_delays_no_reap_and_is_written_later(fleet):
    node = fleet.node(proxied=True)
    node.proxy.before = lambda request: "cpureaperreports" in request.path and (403, {}, b"no")
    fleet.policy(budget={"cooldownSeconds": 1})
    fleet.hot.update(pod["uid"] for pod in fleet.deploy("web", 2))
    fleet.removed(2)
    assert node.agent.logs("source failed", source="reports") and not api.items("cpureaperreports", fleet.name)
    node.proxy.before = lambda request: None
    # A write whose answer is lost is repeated, and must not count twice.
    lost = []
    node.proxy.after = lambda request: (
        "cpureaperreports" in request.path and request.method != "GET" and not lost and not lost.append(request)
    )
    until("both reaps", lambda: totals(fleet.name, "deployment-web")[0] == 2)
    until("the source to recover", lambda: node.agent.total("cpu_reaper_source_up", source="reports"))
    assert lost and totals(fleet.name, "deployment-web") == (2, 0, 0)


def test_a_namespace_named_like_a_kind_is_still_a_namespace(fleet):
    api.create_namespace("ds")
    api.create("pods", "ds", objects.pod("web", schedulerName="none"))
    with pytest.raises(RuntimeError, match="pod ds/web is on no node yet"):
        cli("explain", "ds/web")
    with pytest.raises(RuntimeError, match="there is no DaemonSet/web"):
        cli("explain", "ds/web", "-n", fleet.name)
    api.delete("namespaces", "", "ds")
