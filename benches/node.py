"""The DaemonSet, as shipped, on the real node with 110 pods."""

import contextlib
import os
import signal
import socket
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from testbed import NODE, ROOT, STATE, Json, api, until
from testbed.agent import Agent, series
from testbed.daemon_set import agent_pid, agent_url, inspector_pid, page
from testbed.objects import BUSY, apps, container, pod, policy
from testbed.sandbox import hierarchies
from testbed.zoo import programs

from . import diagnosis, peers
from .bare_node import arrival, in_parallel
from .cgroups import LITTLE_WORK, USAGE
from .meter import memory, millicores, scraping, show

PODS = 110
NAMESPACE = diagnosis.CALM_NAMESPACE
LONG_SECONDS, DEFAULT_SECONDS, SHORT_SECONDS = 300, 60, 5


def install() -> None:
    api.kubectl("apply", "-k", ROOT / "manifests")
    wait_for_agent()


def wait_for_agent() -> None:
    api.kubectl("-n", "cpu-reaper", "rollout", "status", "daemonset/cpu-reaper")


def wait_until_all_are_measured() -> None:
    until(
        "every pod to be measured", lambda: len(series(page(), "cpu_reaper_pod_cpu_utilization_ratio")) > PODS, 300, 2
    )


def replace_agent() -> None:
    api.kubectl("-n", "cpu-reaper", "delete", "pods", "--all")
    wait_for_agent()


def restart_agent() -> None:
    replace_agent()
    wait_until_all_are_measured()


def cgroup_of(item: Json) -> Path:
    identity = item["status"]["containerStatuses"][0]["containerID"].split("//")[1]
    return Path(f"kubepods/burstable/pod{item['metadata']['uid']}/{identity}")


def fill() -> None:
    """Each pod has a server that nobody asks yet, and does a little work until SIGUSR1 turns it into a runaway."""
    programs.build({"c"})
    api.create_namespace(NAMESPACE)
    script = f"{programs.PROGRAMS['c'].command} & trap '{BUSY}' USR1; {LITTLE_WORK}"
    resources = {"requests": {"cpu": "5m"}, "limits": {"cpu": "100m"}}
    worker = programs.container("c") | container(script) | {"env": [], "stdin": True, "resources": resources}
    for number in range(PODS):
        api.create("pods", NAMESPACE, pod(f"web-7d9f8b6c5d-{number * 7919:05x}", worker, volumes=programs.VOLUMES))
    rule = policy("all", forSeconds=LONG_SECONDS, onlyIfStuck=True, budget={"maxPerHour": 1000})
    api.create("cpureaperpolicies", NAMESPACE, rule)
    wait_until_all_are_measured()


def empty() -> None:
    api.delete("pods", NAMESPACE)
    until("the pods to go", lambda: not api.items("pods", NAMESPACE), 300, 1)
    api.delete("cpureaperpolicies", NAMESPACE)


def set_for_seconds(seconds: int) -> None:
    api.patch("cpureaperpolicies", NAMESPACE, "all", {"spec": {"forSeconds": seconds}})


def cost() -> None:
    """What the diagnosis adds on calm pods is measured over the same time."""
    containers = [cgroup_of(item) for item in api.items("pods", NAMESPACE)]
    with diagnosis.two_agents() as pair, scraping(agent_url()):
        settled = time.monotonic() + diagnosis.EARLY_SECONDS
        with peers.netdata(PODS) as netdata, peers.floor(containers) as floor:
            pids = {"cpu-reaper": agent_pid(), "netdata": netdata, "the floor": floor}
            time.sleep(max(0, settled - time.monotonic()))
            cpu = millicores(pids | diagnosis.pids(pair), 120)
            resident = {name: memory(pid) for name, pid in pids.items()}
            set_for_seconds(DEFAULT_SECONDS)
            every_second = millicores(pids, 120)
            set_for_seconds(LONG_SECONDS)
    for name in pids:
        show(f"CPU of {name}", cpu[name], "millicores")
    show("resident memory of netdata", resident["netdata"], "MiB")
    show("resident memory of cpu-reaper", resident["cpu-reaper"], "MiB", most=10)
    show("of cpu-reaper's, not backed by a file", memory(agent_pid(), "RssAnon"), "MiB")
    show("CPU against netdata", cpu["cpu-reaper"] / cpu["netdata"], most=0.05)
    show("CPU against the floor", cpu["cpu-reaper"] / cpu["the floor"])
    show("memory against netdata", resident["cpu-reaper"] / resident["netdata"])
    what = f"under forSeconds: {DEFAULT_SECONDS}, CPU"
    show(what, every_second["cpu-reaper"], "millicores")
    show(f"{what} against netdata", every_second["cpu-reaper"] / every_second["netdata"], most=0.1)
    diagnosis.show_added("calm pods with no traffic", cpu)


def cost_on_v2() -> None:
    """On a hybrid host, the same pods are in a v2 tree too. That has their use, and no quotas or throttling."""
    root = next(place for place, kind, _ in hierarchies() if kind == "cgroup2")
    containers = [cgroup_of(item) for item in api.items("pods", NAMESPACE)]
    agent = Agent("v2", "--node-name", NODE, "--namespace=cpu-reaper", "--dry-run", "--cgroup-root", root)
    with contextlib.ExitStack() as stack:
        stack.callback(agent.kill)
        stack.enter_context(scraping(agent.url))
        pids = {"cpu-reaper": agent.process.pid, "netdata": stack.enter_context(peers.netdata(PODS, root))}
        pids["the floor"] = stack.enter_context(peers.floor(containers, root))
        time.sleep(diagnosis.EARLY_SECONDS)
        cpu = millicores(pids, 120)
        if len(agent.series("cpu_reaper_pod_cpu_utilization_ratio")) < PODS:
            raise RuntimeError("not every pod is measured")
    for name in pids:
        show(f"CPU of {name}", cpu[name], "millicores")
    show("CPU against netdata", cpu["cpu-reaper"] / cpu["netdata"], most=0.05)


def with_inspector() -> None:
    """The same node, on which nothing is hot."""
    only = ["--set=inspector.enabled=true", "--show-only=templates/daemonset.yaml"]
    (inspected := STATE / "inspected.yaml").write_text(api.run("helm", "template", ROOT / "manifests/chart", *only))
    api.kubectl("apply", "-f", inspected)
    wait_for_agent()
    wait_until_all_are_measured()
    inspector = inspector_pid()
    with scraping(agent_url()):
        show("CPU of the inspector", millicores({"": inspector}, 90)[""], "millicores", most=0.1)
    show("resident memory of the inspector", memory(inspector), "MiB", most=4)
    show("resident memory of the agent beside it", memory(agent_pid()), "MiB", most=12)
    install()
    wait_until_all_are_measured()


def beat() -> None:
    def watch(what: str) -> None:
        before = page()
        time.sleep(15)
        after = page()

        def grown(name: str, **labels: str) -> int:
            return int(series(after, name, **labels)[0][1] - series(before, name, **labels)[0][1])

        lateness = "cpu_reaper_sample_lateness_seconds"
        samples = grown(f"{lateness}_count")
        bounds = (labels["le"] for labels, _ in series(after, f"{lateness}_bucket"))
        worst = next(bound for bound in bounds if grown(f"{lateness}_bucket", le=bound) == samples)
        show(f"{what}: all {samples} samples began within", float(worst), "s")
        show(f"{what}: samples skipped", grown("cpu_reaper_samples_skipped_total"), most=0)

    @contextlib.contextmanager
    def crowd() -> Iterator[None]:
        host, port = agent_url().removeprefix("http://").split(":")
        with contextlib.ExitStack() as stack:
            for _ in range(50):
                stack.enter_context(socket.create_connection((host, int(port))))
            durations = stack.enter_context(scraping(agent_url(), every=1, clients=50))
            yield
        show(f"the slowest of those {len(durations)} scrapes", max(durations), "s")

    with crowd():
        watch("50 scrapers, 50 idle connections")
    api.create_namespace("hogs")
    hog = container("; ".join([f"({BUSY}) & :"] * 4 * (os.cpu_count() or 1) + ["wait"]), limit="")
    api.create("pods", "hogs", pod("hog", hog | {"resources": {"requests": {"cpu": "1"}}}))
    api.kubectl("-n", "hogs", "wait", "--for=condition=Ready", "pod/hog")
    watch("saturated CPUs")
    with crowd():
        watch("both")
    api.kubectl("-n", "hogs", "delete", "pod/hog")


def clutter() -> None:
    names = [item["metadata"]["name"] for item in api.items("pods", NAMESPACE)]

    def resident(what: str) -> None:
        with scraping(agent_url()):
            time.sleep(5)
        show(f"{what}: resident", memory(agent_pid()), "MiB")

    def annotate(text: str | None) -> None:
        change = {"metadata": {"annotations": {"bulk": text}}}
        in_parallel(lambda name: api.patch("pods", NAMESPACE, name, change), names)

    def far_policy(number: int) -> None:
        api.create("cpureaperpolicies", f"far-{number % 10}", policy(f"p{number}", podSelector=apps(f"a{number}")))

    restart_agent()
    resident("a fresh agent")
    annotate("x" * 200_000)
    resident("200 KB of annotations on each pod, watched")
    restart_agent()
    resident("the same, listed at the start")
    annotate(None)

    restart_agent()
    for number in range(10):
        api.create_namespace(f"far-{number}")
    in_parallel(far_policy, range(5000))
    resident("5,000 policies of other namespaces, watched")
    restart_agent()
    resident("the same, listed at the start")
    for number in range(10):
        api.delete("cpureaperpolicies", f"far-{number}")


def latency() -> None:
    api.patch("cpureaperpolicies", NAMESPACE, "all", {"spec": {"onlyIfStuck": False, "forSeconds": SHORT_SECONDS}})
    due = {}
    for item in api.items("pods", NAMESPACE):
        pids = (USAGE / cgroup_of(item) / "cgroup.procs").read_text().split()
        (shell,) = (pid for pid in pids if Path(f"/proc/{pid}/comm").read_text() == "sh\n")
        os.kill(int(shell), signal.SIGUSR1)
        due[item["metadata"]["name"]] = time.time() + SHORT_SECONDS
        # No whole number of samples, so that the starts fall at every point between two samples.
        time.sleep(1.109)
    until("every pod to be reaped", lambda: not api.items("pods", NAMESPACE), every=2)
    evictions = (entry for entry in api.audit("cpu-reaper") if "/eviction" in entry["requestURI"])
    delays = sorted(
        arrival(entry) - due.pop(entry["objectRef"]["name"]) for entry in evictions if entry["objectRef"]["name"] in due
    )
    show(f"from forSeconds elapsed to the request, least of {len(delays)}", delays[0], "s")
    show("median", statistics.median(delays), "s")
    show("p99", statistics.quantiles(delays, n=100, method="inclusive")[-1], "s", most=2)
