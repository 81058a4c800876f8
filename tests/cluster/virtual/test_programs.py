"""The diagnosis, on Debian's kernel. The emulator is slow, so the limits are higher and the clients more patient."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from installs import reaps, scraped
from support import is_alive, running

from testbed import ADDRESS, api, until
from testbed.objects import BUSY, container, pod, policy
from testbed.virtual_node import shell
from testbed.zoo import programs
from testbed.zoo.clients import after, arrivals, command, keep_alive, once, together, while_asked

pytestmark = pytest.mark.usefixtures("daemon_set")
USUAL = keep_alive("/", 1, 0.5, patience=10)
# A client that stays connected would have a server with one thread to itself.
ONE_BY_ONE = arrivals("/", 2, patience=10)
# Without the inspector, a stuck thread or consumer is only a suspect.
RULES = {"onlyIfStuck": True, "suspectForSeconds": 30, "thresholdPercent": 80, "forSeconds": 30}
CALM_SECONDS = 60
# Every file that the agent reads, each after a line with its name.
READ_FILES = """cd /
show() { for file; do [ ! -f $file ] || { printf '\\0%s\\0' $file; cat $file; }; done 2>/dev/null; }
show proc/uptime proc/1/cgroup sys/fs/cgroup/cgroup.controllers
for folder in $(find sys/fs/cgroup/kubepods.slice -type d | grep -E 'UIDS'); do
  show $folder/cpu.stat $folder/cpu.max $folder/cpu.pressure $folder/memory.stat
  for pid in $(cat $folder/cgroup.procs); do
    show proc/$pid/cgroup proc/$pid/stat proc/$pid/task/*/stat proc/$pid/task/*/status proc/$pid/task/*/schedstat
    [ $(cat proc/$pid/comm) = sh ] || for name in dev netstat protocols snmp snmp6 sockstat sockstat6 tcp tcp6 unix; do
      show proc/$pid/net/$name
    done
  done
done"""


def start(namespace, name, program, limit="200m", **spec):
    resources = {"resources": {"limits": {"cpu": limit}, "requests": {"cpu": "100m"}}}
    api.create("pods", namespace, pod(name, programs.container(program) | resources, volumes=programs.VOLUMES, **spec))
    return running(namespace, f"app={name}")[0]


def serve(namespace, name, program, **more):
    started = start(namespace, name, program, **more)
    listens = ["bash", "-c", f"</dev/tcp/{started['status']['podIP']}/8080"]
    until(f"{name} to listen", lambda: subprocess.run(listens, capture_output=True).returncode == 0, every=2)
    return started


def by_pod(**clients):
    return lambda target: clients[target.pod](target)


def keep_files(pods):
    """They are the fixture of src/agent/tests.rs, if KEEP_NODE_FILES names a file to write."""
    uids = "|".join(item["metadata"]["uid"].replace("-", "_") for item in pods)
    parts = shell(READ_FILES.replace("UIDS", uids)).decode().split("\0")[1:]
    for item in pods:
        del item["metadata"]["managedFields"], item["spec"]["volumes"]
        del item["spec"]["containers"][0]["volumeMounts"], item["status"]["containerStatuses"][0]["volumeMounts"]
    kept = {"pods": pods, "files": dict(zip(parts[::2], parts[1::2], strict=True))}
    Path(os.environ.get("KEEP_NODE_FILES", os.devnull)).write_text(json.dumps(kept, indent=1) + "\n")


def test_stuck_servers_are_reaped_and_a_busy_one_is_not(namespace):
    api.create("runtimeclasses", "", {"metadata": {"name": "crun"}, "handler": "crun"})
    servers = [
        serve(namespace, "hangs", "jobs one-thread"),
        serve(namespace, "thread-hangs", "python", runtimeClassName="crun"),
        busy := serve(namespace, "busy", "python"),
    ]
    api.create("cpureaperpolicies", namespace, policy("stuck", **RULES))
    clients = by_pod(
        hangs=together(ONE_BY_ONE, after(CALM_SECONDS, once("/block", 5))),
        busy=together(USUAL, after(CALM_SECONDS, keep_alive("/heavy", 2, 0, patience=60))),
        **{"thread-hangs": together(USUAL, after(CALM_SECONDS, once("/stick", 5)))},
    )

    def watch():
        until(
            "a hang",
            lambda: sum(it for _, it in scraped("cpu_reaper_pod_over_threshold_seconds", pod="hangs")) > 10,
            every=2,
        )
        keep_files(servers)
        until("two reaps", lambda: len(reaps(namespace)) >= 2, every=3)
        until("the hold", lambda: scraped("cpu_reaper_held", pod="busy"), every=3)

    while_asked(servers, {8080: clients}, watch)
    signs = {name: line["sign"] for name, line in reaps(namespace).items()}
    assert signs == {"hangs": "stopped_answering", "thread-hangs": "request_never_ends"} and is_alive(busy)


def test_a_stuck_consumer_is_reaped_and_one_with_a_backlog_is_not(namespace, tmp_path):
    def push(work, every):
        return command("redis-cli", "-h", ADDRESS, "-r", "-1", "-i", str(every), "lpush", "{pod}", work)

    server = ["redis-server", "--protected-mode", "no", "--save", "", "--bind", ADDRESS]
    with subprocess.Popen(server, cwd=tmp_path, stdout=subprocess.DEVNULL) as redis:
        try:
            consumers = [start(namespace, name, "python-consumer redis") for name in ("stuck", "backlog")]
            for name in "stuck", "backlog":
                until("it to connect", lambda name=name: "ready" in api.kubectl("logs", "-n", namespace, name), every=3)
            api.create("cpureaperpolicies", namespace, policy("stuck", **RULES))
            clients = by_pod(
                stuck=together(push("ok", 0.5), after(CALM_SECONDS, push("regex", 600))),
                backlog=together(push("ok", 0.5), after(CALM_SECONDS, push("heavy", 0.1))),
            )

            def watch():
                until("the reap", lambda: reaps(namespace), every=3)
                until("the hold", lambda: scraped("cpu_reaper_held", pod="backlog"), every=3)

            while_asked(consumers, {0: clients}, watch)
        finally:
            redis.terminate()
    assert {name: line["sign"] for name, line in reaps(namespace).items()} == {"stuck": "stopped_consuming"}
    assert is_alive(consumers[1])


def test_a_loop_that_a_full_node_starves_is_reaped(namespace):
    server = serve(namespace, "starved", "jobs one-thread", limit="1")
    # With thresholdCpu, the neighbour is hot too.
    api.create("cpureaperpolicies", namespace, policy("stuck", **RULES, thresholdCpu="900m"))
    loops = container(f"sleep {CALM_SECONDS}; " + f"({BUSY}) & " * 4 + "wait")
    api.create("pods", namespace, pod("neighbour", loops | {"resources": {"requests": {"cpu": "800m"}}}))
    clients = together(ONE_BY_ONE, after(CALM_SECONDS + 20, once("/block", 5)))
    while_asked([server], {8080: clients}, lambda: until("the reap", lambda: reaps(namespace), every=5))
    until("the neighbour's hold", lambda: scraped("cpu_reaper_held", pod="neighbour", reason="undiagnosed"), every=3)
    ((name, line),) = reaps(namespace).items()
    assert (name, line["sign"]) == ("starved", "stopped_answering") and line["usage_millicores"] < 500
