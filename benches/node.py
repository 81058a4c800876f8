"""The DaemonSet, as shipped, on the real node with 110 pods."""

import contextlib
import os
import signal
import socket
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from testbed import ROOT, Json, api, until
from testbed.agent import fetch, series
from testbed.objects import BUSY, apps, container, pod, policy

from . import peers
from .cgroups import LITTLE_WORK, USAGE
from .meter import memory, millicores, scraping, show

PODS = 110
NAMESPACE = "bench"
FOR_SECONDS = 5


def install() -> None:
    api.kubectl("apply", "-k", ROOT / "manifests")
    wait_for_agent()


def wait_for_agent() -> None:
    api.kubectl("-n", "cpu-reaper", "rollout", "status", "daemonset/cpu-reaper")


def agent_pid() -> int:
    return int(api.run("pgrep", "--full", "^/cpu-reaper run"))


def agent_url() -> str:
    return f"http://{api.items('pods', 'cpu-reaper')[0]['status']['podIP']}:9479"


def page() -> str:
    return fetch(f"{agent_url()}/metrics")[1].decode()


def wait_until_all_are_measured() -> None:
    until(
        "every pod to be measured", lambda: len(series(page(), "cpu_reaper_pod_cpu_utilization_ratio")) > PODS, 300, 2
    )


def restart_agent() -> None:
    api.kubectl("-n", "cpu-reaper", "delete", "pods", "--all")
    wait_for_agent()
    wait_until_all_are_measured()


def cgroup_of(item: Json) -> Path:
    identity = item["status"]["containerStatuses"][0]["containerID"].split("//")[1]
    return Path(f"kubepods/burstable/pod{item['metadata']['uid']}/{identity}")


@contextlib.contextmanager
def full_node() -> Iterator[None]:
    """Each pod does a little work, until SIGUSR1 turns it into a runaway."""
    api.create_namespace(NAMESPACE)
    resources = {"requests": {"cpu": "5m"}, "limits": {"cpu": "100m"}}
    worker = container(f"trap '{BUSY}' USR1; {LITTLE_WORK}") | {"stdin": True, "resources": resources}
    for number in range(PODS):
        api.create("pods", NAMESPACE, pod(f"web-7d9f8b6c5d-{number * 7919:05x}", worker))
    api.create("cpureaperpolicies", NAMESPACE, policy("all", forSeconds=FOR_SECONDS, budget={"maxPerHour": 1000}))
    wait_until_all_are_measured()
    yield
    api.kubectl("delete", "namespace", NAMESPACE)


def cost() -> None:
    containers = [cgroup_of(item) for item in api.items("pods", NAMESPACE)]
    with peers.netdata(PODS) as netdata, peers.floor(containers) as floor, scraping(agent_url()):
        pids = {"cpu-reaper": agent_pid(), "netdata": netdata, "the floor": floor}
        # The diagnosis observes pods more often in their first minute.
        time.sleep(65)
        cpu = millicores(pids, 120)
        resident = {name: memory(pid) for name, pid in pids.items()}
    for name in pids:
        show(f"CPU of {name}", cpu[name], "millicores")
    for name in "cpu-reaper", "netdata":
        show(f"resident memory of {name}", resident[name], "MiB")
    show("of cpu-reaper's, not backed by a file", memory(agent_pid(), "RssAnon"), "MiB")
    show("CPU against netdata", cpu["cpu-reaper"] / cpu["netdata"], most=0.1)
    show("CPU against the floor", cpu["cpu-reaper"] / cpu["the floor"], most=2)
    show("memory against netdata", resident["cpu-reaper"] / resident["netdata"], most=0.5)


def beat() -> None:
    def watch(what: str) -> None:
        before = page()
        time.sleep(30)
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
    api.kubectl("delete", "namespace", "hogs")


def clutter() -> None:
    def resident(what: str) -> None:
        with scraping(agent_url()):
            time.sleep(5)
        show(f"{what}: resident", memory(agent_pid()), "MiB")

    def annotate(text: str | None) -> None:
        for item in api.items("pods", NAMESPACE):
            api.patch("pods", NAMESPACE, item["metadata"]["name"], {"metadata": {"annotations": {"bulk": text}}})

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
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(far_policy, range(5000)))
    resident("5,000 policies of other namespaces, watched")
    restart_agent()
    resident("the same, listed at the start")
    for number in range(10):
        api.delete("cpureaperpolicies", f"far-{number}")


def latency() -> None:
    due = {}
    for item in api.items("pods", NAMESPACE):
        os.kill(int((USAGE / cgroup_of(item) / "cgroup.procs").read_text()), signal.SIGUSR1)
        due[item["metadata"]["name"]] = time.time() + FOR_SECONDS
        # No whole number of samples, so that the starts fall at every point between two samples.
        time.sleep(1.309)
    until("every pod to be reaped", lambda: not api.items("pods", NAMESPACE), every=2)
    evictions = (entry for entry in api.audit("cpu-reaper") if "/eviction" in entry["requestURI"])
    delays = sorted(
        datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp() - due.pop(entry["objectRef"]["name"])
        for entry in evictions
        if entry["objectRef"]["name"] in due
    )
    show(f"from forSeconds elapsed to the request, least of {len(delays)}", delays[0], "s")
    show("median", statistics.median(delays), "s")
    show("p99", statistics.quantiles(delays, n=100, method="inclusive")[-1], "s", most=2)
