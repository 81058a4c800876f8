"""The inspector as the Kustomize component installs it, on pods of another user."""

import os
import shlex
import signal
from pathlib import Path

import pytest
from installs import HOME, agent_pod, metrics_page
from support import cli, events, running

from testbed import api, until
from testbed.agent import series
from testbed.objects import BUSY, container, controller, pod, policy
from testbed.zoo import programs
from testbed.zoo.clients import after, keep_alive, once, together, while_asked
from testbed.zoo.deployed import PROBES, USUAL

pytestmark = pytest.mark.alone

LOOPS = {"go": "hot-go watch", "python": "hot-python parse"}
BUSY_ONES = {"counting": "hot-python count", "polling": "hot-c poll_datagrams"}


def process_of(command):
    return Path("/proc") / api.run("pgrep", "--oldest", "--full", f"^{command}").strip()


def status(process):
    return dict(line.split(":\t") for line in (process / "status").read_text().splitlines() if ":\t" in line)


def test_loops_are_reaped_with_their_line_and_computations_are_not(inspected, namespace):
    programs.build({*LOOPS.values(), *BUSY_ONES.values()})
    assert [it["name"] for it in agent_pod()["spec"]["containers"]] == ["cpu-reaper", "inspector"]
    agent, inspector = process_of("/cpu-reaper run"), process_of("/cpu-reaper-inspector serve")
    assert (status(agent)["Uid"].split()[0], int(status(agent)["CapPrm"], 16)) == ("60917", 0)
    assert int(status(inspector)["CapPrm"], 16).bit_count() == 3
    token = "root/var/run/secrets/kubernetes.io/serviceaccount/token"
    assert (agent / token).exists() and not (inspector / token).exists()
    # The agent goes on, and the kubelet starts another.
    os.kill(int(inspector.name), signal.SIGKILL)

    containers = {name: programs.container(command) for name, command in (LOOPS | BUSY_ONES).items()}
    # A program with several threads that spins from its very start may do so by design.
    containers["go"]["command"][-1] = "sleep 15; " + containers["go"]["command"][-1]
    for name, app in (containers | {"shell": container(BUSY, "50m")}).items():
        template = pod(name, app, volumes=programs.VOLUMES, securityContext={"runAsUser": 1000})
        api.create("deployments", namespace, controller(template))
    rules = policy("all", onlyIfStuck=True, thresholdPercent=70, forSeconds=30, budget={"cooldownSeconds": 600})
    api.create("cpureaperpolicies", namespace, rules)

    def reaps():
        return {it["involvedObject"]["name"]: it["message"] for it in events(namespace, "Reaped")}

    until("three reaps", lambda: {"go", "python", "shell"} <= reaps().keys(), 150, 1)
    assert not BUSY_ONES.keys() & reaps().keys()
    assert "Diagnosis: stuck in main.watch (hot.go:23), as" in reaps()["go"] and "Sign: repeats" in reaps()["shell"]
    assert "gdb -p 1 " in reaps()["shell"]
    report = until("a report", lambda: cli("explain", "deploy/python", "-n", namespace).partition("in parse (")[2])
    assert "Stack:     parse (hot.py:2" in report and "<module> (hot.py:" in report
    assert "main.watch (hot.go:23)" in api.kubectl("get", "crr", "-n", namespace, "-o", "wide")
    page = metrics_page()
    assert series(page, "cpu_reaper_reap_timestamp_seconds", sign="repeats", location="main.watch (hot.go:23)")
    (counting,) = running(namespace, "app=counting", 1)
    assert "It runs in count (hot.py:" in cli("explain", counting["metadata"]["name"], "-n", namespace)
    restarts = {it["name"]: it["restartCount"] for it in agent_pod()["status"]["containerStatuses"]}
    assert restarts == {"cpu-reaper": 0, "inspector": 1}, api.kubectl("logs", "-n", HOME, "daemonset/cpu-reaper")


@pytest.mark.ci
def test_a_stuck_handler_is_reaped_in_a_service_that_serves_and_a_suspect_once_its_owner_says_so(inspected, namespace):
    asked = {
        "stuck": once("/loop", 3),
        "busy": keep_alive("/slow", 1, 0, 30),
        "bug": once("/solve"),
        "job": once("/solve"),
    }
    programs.build({"go-service"})
    for name in asked:
        template = pod(name, programs.container("go-service") | PROBES, volumes=programs.VOLUMES)
        api.create("deployments", namespace, controller(template))
    rules = policy("all", onlyIfStuck=True, thresholdPercent=70, forSeconds=15, budget={"cooldownSeconds": 600})
    api.create("cpureaperpolicies", namespace, rules)
    pods = {name: running(namespace, f"app={name}", 1)[0] for name in asked}
    names = {name: item["metadata"]["name"] for name, item in pods.items()}

    def messages(reason, name):
        return "".join(it["message"] for it in events(namespace, reason) if it["involvedObject"]["name"] == name)

    def decide(name, annotation):
        until(f"{name} to be a suspect", lambda: "Diagnosis: suspect" in messages("ReapHeld", name), 60, 1)
        lines = cli("explain", names[name], "-n", namespace).splitlines()
        (command,) = [line for line in lines if "kubectl annotate" in line and annotation in line]
        api.run(*shlex.split(command))

    def watch():
        assert "Sign: request_never_ends" in until("the reap", lambda: messages("Reaped", "stuck"), 100, 1)
        decide("job", "working-in")
        decide("bug", "stuck-in")
        assert "Sign: stuck_in" in until("the suspect's reap", lambda: messages("Reaped", "bug"), 30, 1)
        until("the job's hold", lambda: "Sign: working_in" in messages("ReapHeld", "job"), 30, 1)

    def clients(target):
        return together(USUAL, after(35, asked[target.pod.split("-")[0]]))(target)

    while_asked(pods.values(), {8080: clients}, watch)
    assert "stuck in main." in messages("Reaped", "stuck") and "Sign: reads_or_writes" in messages("ReapHeld", "busy")
    assert not messages("Reaped", "busy") and not messages("Reaped", "job")
    assert api.get("cpureaperreports", namespace, "deployment-job")["status"]["suspects"] == 1
