"""The chart, with the inspector, through churn and through restarts of the agent and of the API server."""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import statistics
import time
from collections import Counter
from datetime import datetime

from workloads import API_FAILURES, HOT_AND_HEALTHY, NAMESPACE, RULES, WORKLOADS, Clients, app_of, deploy

from benches.meter import memory
from testbed import LOGS, ROOT, api, until
from testbed.agent import fetch, series
from testbed.daemon_set import HOME, agent_pid, agent_url, inspector_pid, page
from testbed.node import pid_of, start_api_server
from testbed.sandbox import highest_cpu_weight

SECONDS = int(os.environ.get("SOAK_MINUTES", "60")) * 60
# One agent lasts this long at the end, to show a leak. Its list of reaps takes about 10 minutes to fill.
LAST_AGENT_SECONDS = SECONDS * 0.6
# No pod gets stuck and nothing restarts in these last seconds, so that all can settle.
SETTLING = 400
# One fault in two restarts the agent, whose windows then begin anew. The longest wait fits between two such restarts.
BETWEEN_FAULTS = 165
# How long the API server is down.
OUTAGE = 20
# For the diagnosis, a swap, a kept pod and an outage of the API server.
MARGIN = 150
# Each fault waits for a swap, which usually begins within this time.
UNTIL_A_SWAP = 120
# An agent that is replaced has ended, and the next one has started, within this time.
RESTART_SECONDS = 60
# An agent that has run for this long has seen what a calm pod sends.
CALM_SEEN_SECONDS = 30
MOST_GROWTH = {"The agent's own MiB": 0.1, "Its descriptors": 4, "The inspector's own MiB": 0.1}


def swapping():
    annotated = (it["metadata"] for it in api.items("pods", NAMESPACE))
    return [it["name"] for it in annotated if "reaper.cpu.limit.check/swap" in it.get("annotations", {})]


def kill_agent():
    os.kill(agent_pid(), signal.SIGKILL)


def replace_agent():
    api.kubectl("-n", HOME, "delete", "pods", "--all")


def restart_api_server():
    os.kill(pid_of("kube-apiserver"), signal.SIGKILL)
    time.sleep(OUTAGE)
    start_api_server()


FAULTS = [kill_agent, restart_api_server, replace_agent, restart_api_server]


def inject_faults(clients, end):
    """Each comes during a swap. Gives their names and times."""
    faults = []
    for fault in itertools.cycle(FAULTS):
        time.sleep(min(BETWEEN_FAULTS, max(0, end - SETTLING - time.time())))
        if time.time() > end - SETTLING - UNTIL_A_SWAP:
            return faults
        until("a swap", swapping, 300, 1)
        if fault is restart_api_server or time.time() < end - LAST_AGENT_SECONDS:
            faults.append((fault.__name__, time.time()))
            clients.agent_restarts += fault is not restart_api_server
            fault()


def scrape_as_prometheus_does():
    assert fetch(f"{agent_url()}/metrics", {"Accept-Encoding": "gzip"})[0] == 200


def resources_of(agent, inspector):
    """Without the inspector's looks, which come and go."""
    own = [memory(pid, "RssAnon", with_children=False) for pid in (agent, inspector)]
    return dict(zip(MOST_GROWTH, (own[0], len(os.listdir(f"/proc/{agent}/fd")), own[1]), strict=True))


async def soak(clients, end):
    """Gives the faults, and the last agent's resources every 15 s for as long as pods get stuck."""
    tasks = [asyncio.create_task(work) for work in (clients.run(), clients.churn())]
    faults = asyncio.create_task(asyncio.to_thread(inject_faults, clients, end))
    use, last_pids = [], None
    while time.time() < end:
        await asyncio.sleep(15)
        with contextlib.suppress(*API_FAILURES, LookupError):
            await asyncio.to_thread(scrape_as_prometheus_does)
        if end - LAST_AGENT_SECONDS + RESTART_SECONDS < time.time() < end - SETTLING:
            # This fails if either has ended.
            last_pids = last_pids or (agent_pid(), inspector_pid())
            use.append(resources_of(*last_pids))
            print(f"{len(clients.stuck_since)} pods got stuck so far;", use[-1], flush=True)
        for task in filter(asyncio.Task.done, [*tasks, faults]):
            task.result()
    return await faults, use


def first_requests():
    """By pod: when an agent first asked to change or remove it."""
    changes = (it for it in api.audit(HOME) if it["verb"] in ("create", "delete", "patch"))
    on_pods = [it for it in changes if it["objectRef"]["resource"] == "pods"]
    return {it["objectRef"]["name"]: datetime.fromisoformat(it["stageTimestamp"]).timestamp() for it in on_pods[::-1]}


def test_stuck_pods_and_no_others_are_replaced_and_memory_stays_flat():
    values = ["--set=inspector.enabled=true", "--set=rbac.actions={Evict,Delete,Replace}"]
    api.run("helm", "install", "soak", ROOT / "manifests/chart", "--wait", *values)
    deploy()
    end = time.time() + SECONDS
    clients = Clients(last_trap=end - SETTLING)
    with highest_cpu_weight():
        faults, use = asyncio.run(soak(clients, end))

    stuck, requested = clients.stuck_since, first_requests()
    (LOGS / "soak.json").write_text(json.dumps({"stuck": stuck, "requested": requested, "faults": faults, "use": use}))
    delays = {name: requested[name] - stuck[name] for name in stuck.keys() & requested.keys()}
    print(f"\n{len(clients.seen)} pods, of which {len(stuck)} got stuck; {dict(Counter(name for name, _ in faults))}")
    for app in sorted({app_of(name) for name in delays}):
        own = [delay for name, delay in delays.items() if app_of(name) == app]
        print(f"{app}: {len(own)} reaped after {min(own):.0f} to {max(own):.0f} s, median {statistics.median(own):.0f}")
    missed = stuck.keys() - requested.keys()
    print(f"Missed: {sorted(missed)}")
    third = len(use) // 3
    before, after = (
        {what: statistics.median(it[what] for it in part) for what in MOST_GROWTH}
        for part in (use[third : 2 * third], use[2 * third :])
    )
    for what in MOST_GROWTH:
        print(f"{what}: {before[what]:.2f} in the second third of the last agent's time, and then {after[what]:.2f}")
    print(f"That agent has {memory(agent_pid()):.1f} MiB in all")

    assert {name for name, _ in faults} == {fault.__name__ for fault in FAULTS}, "the soak was too short"
    assert requested.keys() - stuck.keys() == set(), "healthy pods were reaped"
    assert not missed
    assert {app_of(name) for name in stuck} == {name for name, workload in WORKLOADS.items() if workload.gets_stuck}
    for name, delay in delays.items():
        rule = RULES[WORKLOADS[app_of(name)].rule]
        restarts = [at for fault, at in faults if "agent" in fault and at < requested[name]]
        surely_seen_calm = all(at + RESTART_SECONDS + CALM_SEEN_SECONDS < stuck[name] for at in restarts)
        wait = rule["forSeconds"] if surely_seen_calm else rule.get("suspectForSeconds", rule["forSeconds"])
        # At the threshold of 75%, the sample in which a loop begins may be hot already.
        assert rule["forSeconds"] - 1 <= delay <= wait * (1 + sum(at > stuck[name] for at in restarts)) + MARGIN, name
    left = {it["metadata"]["name"] for it in api.items("pods", NAMESPACE)}
    assert not left & stuck.keys() and not swapping()
    assert Counter(app for app in map(app_of, left) if app != "idle") == {
        name: workload.replicas for name, workload in WORKLOADS.items() if name != "idle"
    }
    held = [labels for labels, _ in series(page(), "cpu_reaper_held")]
    assert {app_of(labels["pod"]) for labels in held} == HOT_AND_HEALTHY
    assert {labels["reason"] for labels in held} <= {"working", "undiagnosed"}
    since_last_pod = list(itertools.takewhile(lambda name: name != "replace_agent", (name for name, _ in faults[::-1])))
    restarts = {it["name"]: it["restartCount"] for it in api.items("pods", HOME)[0]["status"]["containerStatuses"]}
    assert restarts == {"cpu-reaper": since_last_pod.count("kill_agent"), "inspector": 0}
    for what, most in MOST_GROWTH.items():
        assert after[what] - before[what] <= most, what
