"""What the diagnosis adds to the agent's CPU. Two agents watch the same pods at once, one with it turned off."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

from testbed import NODE, Json, api, until
from testbed.agent import Agent, fetch
from testbed.objects import pod, policy
from testbed.zoo import programs
from testbed.zoo.clients import Client, crowd, keep_alive, while_asked

from .meter import cpu_seconds, millicores, scraping, show, thread_seconds

NAMESPACE = "diagnosed"
HOT_PODS = 4
THREADS = 200
# Of the pods that fill the node.
CALM_NAMESPACE = "bench"
# Pods are observed more often in an agent's first minute.
EARLY_SECONDS = 65


@contextlib.contextmanager
def two_agents() -> Iterator[dict[str, Agent]]:
    flags = ["--node-name", NODE, "--namespace=cpu-reaper", "--dry-run"]
    agents = {setting: Agent(f"diagnosis-{setting}", *flags, f"--diagnosis={setting}") for setting in ("on", "off")}
    with contextlib.ExitStack() as stack:
        for agent in agents.values():
            stack.callback(agent.kill)
            until("the agent to be ready", agent.is_ready)
            stack.enter_context(scraping(agent.url))
        yield agents


def pids(agents: dict[str, Agent]) -> dict[str, int]:
    return {setting: agent.process.pid for setting, agent in agents.items()}


def measure(agents: dict[str, Agent], seconds: float) -> dict[str, float]:
    return millicores(pids(agents), seconds)


@contextlib.contextmanager
def pods(count: int, *commands: str) -> Iterator[list[Json]]:
    """Each pod has a container for each command."""
    resources = {"resources": {"requests": {"cpu": "5m"}, "limits": {"cpu": "100m"}}}
    containers = [programs.container(command, command.split()[0]) | resources for command in commands]
    try:
        for number in range(count):
            api.create("pods", NAMESPACE, pod(f"pod-{number}", *containers, volumes=programs.VOLUMES))
        api.kubectl("-n", NAMESPACE, "wait", "--for=condition=Ready", "pods", "--all", "--timeout=170s")
        yield api.items("pods", NAMESPACE)
    finally:
        api.kubectl("-n", NAMESPACE, "delete", "pods", "--all")


def show_added(what: str, cpu: dict[str, float]) -> None:
    show(f"{what}: CPU without the diagnosis", cpu["off"], "millicores")
    show(f"{what}: added by the diagnosis", (cpu["on"] / cpu["off"] - 1) * 100, "%", most=15)


def serving() -> None:
    def compare() -> None:
        with two_agents() as agents:
            time.sleep(EARLY_SECONDS)
            before = thread_seconds(agents["on"].process.pid, "observer")
            show_added("calm pods that serve requests", measure(agents, 90))
            used = thread_seconds(agents["on"].process.pid, "observer") - before
            show("CPU of the thread that reads /proc", used * 1000 / 90, "millicores")

    while_asked(api.items("pods", CALM_NAMESPACE), {8080: keep_alive("/", 1, 0.2)}, compare)


def crowded_processes() -> dict[str, int]:
    processes = api.run("pgrep", "--full", "^/usr/bin/python3 /zoo/").split()
    return {pid: int(pid) for pid in processes if len(list(Path(f"/proc/{pid}/task").iterdir())) >= THREADS}


def hot_pods(what: str, for_seconds: int, commands: list[str], clients: dict[int, Client], minutes: int = 1) -> None:
    """The pods are hot before the agents start, so the first minute includes the agents' start."""

    def compare() -> None:
        until(f"each pod to have {THREADS} threads", lambda: len(crowded_processes()) == HOT_PODS, 120, 1)
        until("each pod to be hot", lambda: min(millicores(crowded_processes(), 2).values()) > 70, 60)
        with two_agents() as agents:
            time.sleep(60)
            used = {setting: cpu_seconds(pid) * 1000 / 60 for setting, pid in pids(agents).items()}
            if len(found := reasons(agents["on"])) != HOT_PODS:
                raise RuntimeError(f"not every pod is hot and has a diagnosis: {found}")
            show(f"{what}, minute 1", (used["on"] - used["off"]) / HOT_PODS, "millicores", most=1)
            for minute in range(2, minutes + 1):
                used = measure(agents, 60)
                show(f"{what}, minute {minute}", (used["on"] - used["off"]) / HOT_PODS, "millicores", most=1)

    api.patch("cpureaperpolicies", NAMESPACE, "all", {"spec": {"forSeconds": for_seconds}})
    with pods(HOT_PODS, *commands) as servers:
        while_asked(servers, clients, compare)


def hot() -> None:
    programs.build(set())
    api.create_namespace(NAMESPACE)
    api.create("cpureaperpolicies", NAMESPACE, policy("all", thresholdPercent=70, scope="Container", dryRun=True))
    clients = {8080: crowd(THREADS)}
    hot_pods("one of 200 threads computes", 60, [f"jobs crowd {THREADS} 50"], {})
    hot_pods("each of 200 threads serves", 60, ["python"], clients, minutes=2)
    hot_pods("the same with forSeconds: 20", 20, ["python"], clients)
    hot_pods("the same with a sidecar on IPv6", 60, ["python", "proxy"], clients | {8081: keep_alive("/", 1, 1)})
    with pods(1, "jobs crowd 10000 50000"), two_agents() as agents:
        until("too many threads", lambda: "more than 2000 threads" in str(reasons(agents["on"])), 300, 2)
        cpu = measure(agents, 30)
        show("a hot pod of 10,000 threads and 50,000 sockets", cpu["on"] - cpu["off"], "millicores")
        for setting, agent in agents.items():
            name = "cpu_reaper_sample_duration_seconds"
            mean = agent.total(f"{name}_sum") / agent.total(f"{name}_count")
            show(f"beside it, a sample's mean duration with the diagnosis {setting}", mean * 1000, "ms")
        show("beside it, samples skipped", int(agents["on"].total("cpu_reaper_samples_skipped_total")), most=0)


def reasons(agent: Agent) -> list[str]:
    states = json.loads(fetch(f"{agent.url}/v1/state?namespace={NAMESPACE}")[1])["pods"]
    return [state["diagnosis"]["reason"] for state in states if "diagnosis" in state]
