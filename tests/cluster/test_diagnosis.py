"""Real programs that are stuck or only busy, under the shipped DaemonSet."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import cli, events, running, seconds

from testbed import BUSYBOX, api, until
from testbed.agent import port_forward
from testbed.objects import BUSY, apps, container, controller, pod, policy
from testbed.zoo import programs
from testbed.zoo.basic import CASES, STICK
from testbed.zoo.case import CALM_SECONDS, USUAL
from testbed.zoo.clients import after, arrivals, once, together, while_asked
from testbed.zoo.run import Run

pytestmark = [pytest.mark.alone, pytest.mark.usefixtures("daemon_set")]

LIVE = ["php-stick", "python-heavy", "node-stick", "node-heavy", "c-flood"]


def hang_every_replica(namespace):
    """Gives the replicas, once two of the three have been reaped."""
    template = pod("web", programs.container("node"), volumes=programs.VOLUMES)
    api.create("deployments", namespace, controller(template, 3))
    budget = {"maxHotPercent": 50, "cooldownSeconds": 5}
    rules = policy("web", podSelector=apps("web"), onlyIfStuck=True, thresholdPercent=70, forSeconds=15, budget=budget)
    api.create("cpureaperpolicies", namespace, rules)
    replicas = running(namespace, "app=web", 3)
    while_asked(
        replicas,
        {8080: together(USUAL, after(CALM_SECONDS, STICK))},
        lambda: until("two reaps", lambda: len(reaps(namespace)) >= 2, CALM_SECONDS + 90, 1),
    )
    return replicas


def stall_twice(namespace):
    """One pod stalls for 18 s, recovers, and stalls again. Two others have been shell loops from their start."""
    api.create_namespace(namespace)
    for template in (
        pod("web", programs.container("jobs one-thread"), volumes=programs.VOLUMES),
        pod("loop", container(BUSY, "50m")),
    ):
        api.create("deployments", namespace, controller(template))
    rules = policy(
        "all", onlyIfStuck=True, dryRun=True, thresholdPercent=70, forSeconds=8, budget={"cooldownSeconds": 1}
    )
    api.create("pods", namespace, pod("bare", container(BUSY, "50m")))
    rules["spec"]["spare"] = ["Unowned"]
    api.create("cpureaperpolicies", namespace, rules)
    stalls = together(arrivals("/", 4), after(35, once("/stall")), after(72, once("/stall")))

    def is_held():
        return [event for event in events(namespace, "ReapHeld") if "(recovered_before)" in event["message"]]

    while_asked(running(namespace, "app=web", 1), {8080: stalls}, lambda: until("the second stall", is_held, 120, 1))
    # At once, as the pod recovers from its second stall too.
    check_reports(namespace)


def check_reports(namespace):
    web, loop = (api.get("cpureaperreports", namespace, f"deployment-{name}")["status"] for name in ("web", "loop"))
    (recovery,) = web["longestRecoveries"]
    assert (web["dryRuns"], web["recoveries"], web["undiagnosed"], recovery["sign"]) == (1, 1, 0, "stopped_answering")
    assert 14 <= recovery["seconds"] <= 22 and len(events(namespace, "Recovered")) == 1
    assert "calmed down by itself" in cli("explain", "deploy/web", "-n", namespace)
    assert "RECOVERIES" in api.kubectl("get", "crr", "-A")
    (incident,) = loop["incidents"]
    assert (loop["undiagnosed"], loop["stuckHolds"], loop["dryRuns"]) == (1, 0, 0)
    assert incident["evidence"]["diagnosis"]["threads"][0]["name"] == "sh"
    assert "Turn on the inspector" in incident["hold"]["advice"]
    (spared,) = api.get("cpureaperreports", namespace, "pod-bare")["status"]["incidents"]
    assert (spared["hold"]["reason"], spared["hold"]["advice"]) == ("spared", incident["hold"]["advice"])


def reaps(namespace):
    return api.get("cpureaperpolicies", namespace, "web").get("status", {}).get("recentReaps", [])


def test_stuck_programs_are_reaped_with_evidence_and_busy_ones_never(namespace):
    zoo = f"{namespace}-zoo"
    api.create_namespace(zoo)
    programs.build({"c"})
    with ThreadPoolExecutor() as pool, port_forward() as url:
        hanging = pool.submit(hang_every_replica, namespace)
        stalling = pool.submit(stall_twice, f"{namespace}-stall")
        results = Run(zoo, [case for case in CASES if case.name in LIVE]).run(lambda: url)
    verdicts = {result.case.name: result.verdict for result in results}
    assert (verdicts["node-stick"], verdicts["php-stick"], verdicts["c-flood"]) == ("stuck", "suspect", "working")
    assert not {verdicts["python-heavy"], verdicts["node-heavy"]} & {"stuck", "not-hot"}
    assert {event["related"]["name"] for event in events(zoo, "WouldReap")} == {"node-stick"}
    holds = [event["message"] for event in events(zoo, "ReapHeld")]
    assert any("holds pod c-flood (working)" in message for message in holds), holds
    assert any("php-stick (undiagnosed)" in message and "Diagnosis: suspect" in message for message in holds), holds

    stalling.result()

    # All three were hot, which would be an overload if they were not stuck.
    replicas = {replica["metadata"]["name"]: replica for replica in hanging.result()}
    second, first = reaps(namespace)[-2:]
    assert {first["pod"], second["pod"]} < replicas.keys() and seconds(second["time"]) - seconds(first["time"]) >= 5
    diagnosis = first["evidence"]["diagnosis"]
    assert (diagnosis["verdict"], diagnosis["container"], diagnosis["image"]) == ("stuck", "app", BUSYBOX)
    assert diagnosis["sign"] == "stopped_answering" and diagnosis["signSeconds"] >= 15
    assert diagnosis["calmSentBytesPerSecond"] > 5 * diagnosis["hotSentBytesPerSecond"]
    # Node's event loop is the container's first thread.
    assert diagnosis["threads"][0]["id"] == 1 and diagnosis["threads"][0]["sharePercent"] > 80
    thread = f'"{diagnosis["threads"][0]["name"]}" (id 1)'
    message = until("an Event", lambda: events(namespace, "Reaped"))[0]["message"]
    assert "Diagnosis: stuck" in message and thread in message and len(message.encode()) <= 1024
    assert thread in cli("explain", first["pod"], "-n", namespace)
    # The other replicas were stuck too, and had to wait their turn.
    story = cli("explain", "deploy/web", "-n", namespace)
    assert thread in story and f"Pod {first['pod']} was reaped" in story and "was stuck, and held" in story
