"""The summary by workload, and the policy that --sweep suggests. Each suggestion is put to the test by replaying it."""

import subprocess

import pytest
import yaml
from recordings import Pod, cluster_policy, policy, replay, report, save
from series import CALM, SPAN, Cluster, Container, between
from server import BINARY, Prometheus, reaped

FOREVER = 10**9
SWEEP = ["--sweep-threshold=90", "--sweep-for=10m"]


def shop(export_facts=None):
    def twice(second):
        return 1 if 100 <= second < 200 or 600 <= second < 800 else 0.2

    ignored = {"ignore": {"set": True}}
    return [
        Pod("shop", "stuck", between(300, FOREVER), "Deployment/web"),
        Pod("shop", "deleted", between(900, FOREVER), "Deployment/web", goes_at=1400),
        Pod("shop", "spiky", twice, "StatefulSet/cache"),
        Pod("shop", "brief", between(100, 130), "Deployment/api"),
        Pod("shop", "export", between(100, 1100), "Deployment/export", facts=export_facts or {}),
        Pod("shop", "protected", between(100, 600), facts=ignored),
        Pod("shop", "backup", between(100, FOREVER), "Job/backup-28333333", goes_at=250),
    ]


def test_workloads_are_summed_up(tmp_path):
    file, keys = save(tmp_path, shop()), ["reaps", "holds", "episodes", "endedByThemselves", "longestSeconds"]
    found = report(file, [policy()], "-n", "shop")
    assert {each["workload"]: [each[key] for key in keys] for each in found["workloads"]} == {
        "Deployment/web": [2, 0, 2, 0, 1500],
        "StatefulSet/cache": [1, 0, 2, 2, 200],
        "Deployment/export": [1, 0, 1, 1, 1000],
        "CronJob/backup": [1, 0, 1, 1, 150],
        "Pod/protected": [0, 1, 1, 1, 500],
    }
    assert "suggestions" not in found
    table = replay(file, [policy()], "-A").stdout.split("By workload:\n")[1].splitlines()
    assert table[1].split() == ["shop", "Deployment/web", "2", "0", "2", "0", "25m"]


def test_a_sweep_counts_what_a_replay_of_the_same_policy_lists(tmp_path):
    rules = [policy(thresholdPercent=90, forSeconds=60)]
    found = report(save(tmp_path, shop()), rules, "-A", "--sweep-threshold=90", "--sweep-for=1m")
    (cell,) = found["sweep"]
    assert (cell["reaps"], cell["holds"]) == (len(found["reaps"]), len(found["holds"])) == (5, 1)


@pytest.mark.parametrize(
    ("rules", "flags"),
    [(policy(namespace="shop"), []), (policy(forSeconds=500), ["-A"]), (cluster_policy({}), [])],
    ids=["namespaced", "lowered in every namespace", "cluster-wide"],
)
def test_the_suggestion_is_the_shortest_that_spares_what_ended_by_itself(tmp_path, rules, flags):
    file = save(tmp_path, shop())
    (suggestion,) = report(file, [rules], *SWEEP, *flags)["suggestions"]
    assert (suggestion["forSeconds"], suggestion["spared"], suggestion["caught"]) == (201, 5, 2)
    (exception,) = suggestion["exceptions"]
    assert (exception["workload"], exception["forSeconds"]) == ("Deployment/export", 1001)
    assert yaml.safe_load(exception["annotation"]) == {"reaper.cpu.limit.check/for-seconds": "1001"}

    text = replay(file, [rules], *SWEEP, *flags).stdout.split("\n---\n")[1]
    assert "shop/Deployment/export" in text and text.endswith(suggestion["yaml"])
    subprocess.run([BINARY, "check", "-"], input=text, text=True, check=True)
    assert reaped(report(file, text, *flags)) == ["deleted", "export", "stuck"]
    file = save(tmp_path, shop(export_facts={"forSeconds": {"set": exception["forSeconds"]}}))
    assert reaped(report(file, text, *flags)) == ["deleted", "stuck"]
    assert "spiky" in reaped(report(file, text.replace("forSeconds: 201", "forSeconds: 200"), *flags))
    assert report(file, text, *SWEEP, *flags)["suggestions"][0]["exceptions"] == []


def test_a_longer_sweep_needs_no_exception(tmp_path):
    (suggestion,) = report(save(tmp_path, shop()), [policy()], "-A", "--sweep-for=1h")["suggestions"]
    assert suggestion["forSeconds"] == 1001 and not suggestion["exceptions"]
    assert "allowPodOverrides" not in suggestion["yaml"]


def test_the_rest_of_the_policy_is_kept_and_so_is_a_duration_that_nothing_speaks_against(tmp_path):
    labels = {"matchLabels": {"a": "on", "b": "1e3", "c": "true", "d": "010", "e": ""}}
    rules = cluster_policy({}, podSelector=labels, dryRun=True, thresholdCpu="900m", budget={"maxPerHour": 3})
    file = save(tmp_path, [Pod("shop", "stuck", between(300, FOREVER), facts={"labels": labels["matchLabels"]})])
    (suggestion,) = report(file, [rules], *SWEEP)["suggestions"]
    assert yaml.safe_load(suggestion["yaml"]) == rules and suggestion["spared"] == 0
    assert reaped(report(file, suggestion["yaml"])) == ["stuck"]
    assert "suggestions" not in report(file, [policy(namespace="elsewhere")], *SWEEP)


def test_from_prometheus_only_what_really_ended_is_spared():
    cluster, proxy = Cluster(), Container(CALM, name="proxy", limit=0.01)
    series = [
        *cluster.pods(spiky=between(300, 600), stuck=between(1000, FOREVER)),
        *cluster.pod("job-0", Container(between(1000, FOREVER)), owner="Job"),
        *cluster.pod("killed-0", Container(between(300, FOREVER), exported=range(1000)), proxy),
        *cluster.pod("meshed-0", Container(between(1000, FOREVER), exported=range(SPAN - 60)), proxy),
    ]
    with Prometheus(series) as server:
        (suggestion,) = server.report("--sweep", policies=[policy(forSeconds=120)])["suggestions"]
        assert 270 <= suggestion["forSeconds"] <= 331 and (suggestion["spared"], suggestion["caught"]) == (1, 4)
        suggested = yaml.safe_load(suggestion["yaml"])
        assert suggested["spec"]["podSelector"] == {}
        assert reaped(server.report(policies=[suggested])) == ["job-0", "killed-0", "meshed-0", "stuck-0"]
