"""The summary by workload, and the policy that --sweep suggests. Each suggestion is put to the test by replaying it."""

import json
import random
import subprocess

import pytest
import yaml
from recordings import Pod, cluster_policy, policy, replay, report, save, unpack, zoo_policy
from series import CALM, SPAN, Cluster, Container, between
from server import BINARY, Server, reaped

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
    ("rules", "flags", "kind"),
    [
        (policy(namespace="shop"), [], "CpuReaperPolicy"),
        (policy(), ["-A"], "ClusterCpuReaperPolicy"),
        (cluster_policy({}), [], "ClusterCpuReaperPolicy"),
    ],
    ids=["namespaced", "in every namespace", "cluster-wide"],
)
def test_the_suggestion_spares_what_ended_by_itself_with_a_margin(tmp_path, rules, flags, kind):
    file = save(tmp_path, shop())
    (suggestion,) = report(file, [rules], *SWEEP, *flags)["suggestions"]
    keys = ["forSeconds", "spared", "caught", "needless", "caughtWithExceptions"]
    assert [suggestion[key] for key in keys] == [270, 5, 3, 1, 2]
    (exception,) = suggestion["exceptions"]
    assert (exception["workload"], exception["forSeconds"]) == ("Deployment/export", 1260)
    assert yaml.safe_load(exception["annotation"]) == {"reaper.cpu.limit.check/for-seconds": "1260"}

    text = replay(file, [rules], *SWEEP, *flags).stdout.split("\n---\n")[1]
    assert text.endswith(suggestion["yaml"]) and yaml.safe_load(text)["kind"] == kind
    assert f"shop/Deployment/export\n#     {exception['annotation']}" in suggestion["yaml"]
    assert "reaps 3 pods" in text and "annotated, it reaps 2" in text
    subprocess.run([BINARY, "check", "-"], input=text, text=True, check=True)
    assert reaped(report(file, text)) == ["deleted", "export", "stuck"]
    file = save(tmp_path, shop(export_facts={"forSeconds": {"set": exception["forSeconds"]}}))
    assert reaped(report(file, text)) == ["deleted", "stuck"]
    (again,) = report(file, text, *SWEEP)["suggestions"]
    assert (again["forSeconds"], again["exceptions"], again["caught"]) == (270, [], 2)


def random_case(chance):
    def load():
        starts = [chance.randrange(1500) for _ in range(chance.randrange(3))]
        spans = [range(start, start + chance.choice([20, 70, 130, 250, 700, FOREVER])) for start in starts]
        return lambda second: 1 if any(second in span for span in spans) else 0.2

    def pod(number):
        workload = chance.choice(["Deployment/web", "Deployment/api", "StatefulSet/db", "Job/report", ""])
        facts = chance.choice([{}, {}, {}, {"ignore": {"set": True}}, {"forSeconds": {"set": 400}}])
        namespace, goes_at = chance.choice(["shop", "blog", "kube-system"]), chance.choice([None, None, 600, 1200])
        return Pod(namespace, f"pod-{number}", load(), workload, goes_at, facts)

    def rules(name):
        spec = {
            "forSeconds": chance.choice([0, 30, 60, 300]),
            "checkIntervalSeconds": chance.choice([10, 120]),
            "spare": chance.choice([None, [], ["LastReady"]]),
            "onlyIfStuck": chance.random() < 0.2,
            "budget": chance.choice([{}, {"maxPerHour": 3}, {"cooldownSeconds": 400}, {"maxHotPercent": 50}]),
        }
        return chance.choice([policy(name, namespace="shop", **spec), cluster_policy({}, name, **spec)])

    policies = [rules(name) for name in chance.choice(["a", "ab"])]
    return [pod(number) for number in range(16)], policies, chance.choice([[], ["-A"]])


@pytest.mark.parametrize("seed", range(30))
def test_any_suggestion_replays_to_what_it_promises(tmp_path, seed):
    pods, policies, flags = random_case(random.Random(seed))
    file = save(tmp_path, pods, every=10)
    suggestions = report(file, policies, *SWEEP, *flags)["suggestions"]
    text = "---\n".join(each["yaml"] for each in suggestions)

    def promised(key):
        return sum(each.get(key, each["caught"]) for each in suggestions)

    found = report(file, text)
    assert (len(found["reaps"]), found["podsUndiagnosed"]) == (promised("caught"), promised("undiagnosed"))

    exceptions = [exception for each in suggestions for exception in each["exceptions"]]
    for exception in sorted(exceptions, key=lambda each: each["forSeconds"]):
        for pod in pods:
            if (pod.namespace, pod.workload or f"Pod/{pod.name}") == (exception["namespace"], exception["workload"]):
                pod.facts = pod.facts | {"forSeconds": {"set": exception["forSeconds"]}}
    assert len(report(save(tmp_path, pods, every=10), text)["reaps"]) == promised("caughtWithExceptions")


def test_under_only_if_stuck_the_promise_is_what_the_diagnosis_allows(tmp_path):
    file = unpack(tmp_path, "zoo-1")
    rules = policy(namespace="zoo", onlyIfStuck=True, forSeconds=20, thresholdPercent=70, scope="Container")
    (suggestion,) = report(file, [rules], *SWEEP)["suggestions"]
    found = report(file, suggestion["yaml"])
    assert suggestion["caught"] == len(found["reaps"]) > 0 and suggestion["undiagnosed"] == found["podsUndiagnosed"]


def test_a_recording_in_a_pipe_is_replayed_twice(tmp_path):
    (rules := tmp_path / "policy.json").write_text(json.dumps(policy()))
    command = [BINARY, "replay", rules, "-A", "--recording=/dev/stdin", "-ojson", *SWEEP]
    done = subprocess.run(command, input=save(tmp_path, shop()).read_bytes(), capture_output=True, check=True)
    assert json.loads(done.stdout)["suggestions"][0]["caught"] == 3


@pytest.mark.parametrize(
    ("workload", "facts", "spec"),
    [
        ("Job/report", {}, {"spare": None}),
        ("Job/report", {"terminating": True}, {"spare": None}),
        ("Deployment/web", {}, {"spare": ["LastReady"]}),
        ("Deployment/web", {}, {"onlyIfStuck": True}),
        ("Deployment/web", {}, {"activeWindows": [{"name": "noon", "begin": "12:00", "end": "13:00"}]}),
    ],
    ids=["a Job", "a terminating Job", "the last replica", "not stuck", "outside the window"],
)
def test_a_pod_that_the_policy_spares_does_not_raise_it(tmp_path, workload, facts, spec):
    load = between(100, FOREVER if workload.startswith("Job") else 800)
    file = save(tmp_path, [Pod("shop", "spared", load, workload, goes_at=850, facts=facts)])
    (suggestion,) = report(file, [policy(namespace="shop", **spec)], "--sweep-for=15m")["suggestions"]
    assert (suggestion["forSeconds"], suggestion["exceptions"], suggestion["caught"]) == (60, [], 0)


def test_one_short_spike_does_not_lower_it(tmp_path):
    file = save(tmp_path, [Pod("shop", "brief", between(100, 115))])
    text = replay(file, [policy(namespace="shop", forSeconds=600)], *SWEEP).stdout
    assert "keep forSeconds at 600" in text and "too little evidence" in text


def test_two_policies_count_a_pod_once(tmp_path):
    file = save(tmp_path, [Pod("shop", "stuck", between(300, FOREVER))])
    found = report(file, [policy(), cluster_policy({})], "-A", *SWEEP)
    assert sum(each["caught"] for each in found["suggestions"]) == found["workloads"][0]["episodes"] == 1
    assert sorted(yaml.safe_load(each["yaml"])["metadata"]["name"] for each in found["suggestions"]) == ["p", "p-2"]


def test_a_longer_sweep_needs_no_exception(tmp_path):
    (suggestion,) = report(save(tmp_path, shop()), [policy()], "-A", "--sweep-for=1h")["suggestions"]
    assert suggestion["forSeconds"] == 1260 and not suggestion["exceptions"]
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
    with Server(series) as server:
        (suggestion,) = server.report("--sweep", "-A", policies=[policy(forSeconds=120)])["suggestions"]
        assert 360 <= suggestion["forSeconds"] <= 420 and (suggestion["spared"], suggestion["caught"]) == (1, 4)
        suggested = yaml.safe_load(suggestion["yaml"])
        assert suggested["spec"]["podSelector"] == {}
        assert reaped(server.report(policies=[suggested])) == ["job-0", "killed-0", "meshed-0", "stuck-0"]


def test_the_copied_policy_says_how_the_replay_chose_its_pods():
    with Server(Cluster().pods(web=between(300, FOREVER), api=between(300, FOREVER))) as server:

        def text(*flags, **spec):
            return server.report(*SWEEP, *flags, **spec)["suggestions"][0]["yaml"]

        assert "The replay" not in text()
        assert "# The replay had only the pods that match --pod-pattern web-0." in text("--pod-pattern=web-0")
        assert "# The replay had only the pods named after web," in text(
            podSelector={"matchLabels": {"k8s-app": "web"}}
        )
        assert "# The replay did not apply the nodeSelector." in text(nodeSelector={"matchLabels": {"a": "b"}})


@pytest.mark.parametrize(("seconds", "is_too_short"), [(300, True), (600, False)])
def test_a_promise_says_when_the_history_is_too_short_to_test_it(tmp_path, seconds, is_too_short):
    pods = [Pod("shop", "stuck", between(10, FOREVER)), Pod("shop", "spiky", between(10, 260))]
    (suggestion,) = report(save(tmp_path, pods, seconds=seconds), [policy(namespace="shop")], *SWEEP)["suggestions"]
    assert suggestion["forSeconds"] == 330
    assert ("# That proves nothing: the history has only" in suggestion["yaml"]) == is_too_short


def test_an_episode_that_the_margin_covers_is_not_set_aside(tmp_path):
    pods = [Pod("shop", "under", between(100, 990)), Pod("shop", "over", between(100, 1010))]
    text = replay(save(tmp_path, pods), [policy(namespace="shop")], "--sweep-for=15m").stdout
    assert "2 episodes" in text and "15m10s" in text.split("\n---\n")[1] and "Apart from" not in text


def test_the_advice_says_how_many_of_its_episodes_were_too_short_for_a_reap(tmp_path):
    text = replay(save(tmp_path, shop()), [policy()], "-A", *SWEEP).stdout
    assert "4 episodes" in text and "That includes 1 episode too short for a reap." in text


def test_a_promise_with_only_undiagnosed_pods_does_not_begin_with_no_reaps(tmp_path):
    file = save(tmp_path, [Pod("shop", "hot", between(300, FOREVER))])
    (suggestion,) = report(file, [policy(namespace="shop", onlyIfStuck=True)], *SWEEP)["suggestions"]
    assert suggestion["yaml"].startswith("# Replayed, this policy reaps up to 1 pod, if found stuck.\napiVersion")


def test_an_episode_on_a_full_node_is_as_long_as_the_rule_found_it(tmp_path):
    found = report(unpack(tmp_path, "starved"), [zoo_policy(onlyIfStuck=True)], "-A")
    longest = {each["workload"].partition("/")[2]: each["longestSeconds"] for each in found["workloads"]}
    starved = [each for each in found["holds"] + found["reaps"] if "starvedMillicores" in each["evidence"]]
    assert len(starved) >= 6
    for each in starved:
        assert longest[each["pod"]] >= each["evidence"]["durationSeconds"] >= 20, each["pod"]


@pytest.mark.parametrize("name", ["zoo-1", "basic"])
def test_a_pod_that_got_a_verdict_is_not_counted_as_undiagnosed(tmp_path, name):
    flags = ["-A", "--sweep-threshold=70", "--sweep-for=20s"]
    found = report(unpack(tmp_path, name), [zoo_policy(onlyIfStuck=True)], *flags)
    findings = found["holds"] + found["reaps"]
    diagnosed = {each["pod"] for each in findings if each["evidence"]["diagnosis"]["verdict"] != "unknown"}
    undiagnosed = {each["pod"] for each in findings} - diagnosed
    assert diagnosed and found["podsUndiagnosed"] == found["sweep"][0]["undiagnosed"] == len(undiagnosed)


def test_the_promise_counts_the_pods_that_its_one_hourly_budget_holds(tmp_path):
    pods = [Pod(f"team-{at}", "web", between(100, FOREVER)) for at in range(10)]
    pods.append(Pod("shop", "db", between(100, FOREVER), facts={"ignore": {"set": True}}))
    found = report(save(tmp_path, pods), [policy(budget={"maxPerHour": 3})], "-A", *SWEEP)
    (suggestion,) = found["suggestions"]
    assert len(found["reaps"]) == 10
    assert [suggestion[key] for key in ("caught", "heldByHourlyBudget", "heldOtherwise")] == [3, 7, 1]
    assert "reaps 3 pods.\n# Its hourly budget holds 7 more;" in suggestion["yaml"]
