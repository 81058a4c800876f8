"""What the diagnosis adds to the agent's CPU. Two agents watch the same pods at once, one with it turned off."""

import asyncio
import contextlib
import json
import time
from collections.abc import Iterator

from testbed import NODE, Json, api, until
from testbed.agent import Agent, fetch
from testbed.objects import pod, policy
from testbed.zoo import programs
from testbed.zoo.clients import keep_alive

from .meter import millicores, scraping, show, thread_seconds

NAMESPACE = "diagnosed"
HOT_PODS = 4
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
def pods(command: str, count: int) -> Iterator[None]:
    container = programs.container(command) | {"resources": {"requests": {"cpu": "5m"}, "limits": {"cpu": "100m"}}}
    try:
        for number in range(count):
            api.create("pods", NAMESPACE, pod(f"pod-{number}", container, volumes=programs.VOLUMES))
        api.kubectl("-n", NAMESPACE, "wait", "--for=condition=Ready", "pods", "--all", "--timeout=170s")
        yield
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

    async def ask(servers: list[Json]) -> None:
        client = keep_alive("/", 1, 0.2)
        clients = asyncio.gather(*(client((server["status"]["podIP"], 8080)) for server in servers))
        await asyncio.to_thread(compare)
        clients.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await clients

    asyncio.run(ask(api.items("pods", CALM_NAMESPACE)))


def hot() -> None:
    programs.build(set())
    api.create_namespace(NAMESPACE)
    api.create("cpureaperpolicies", NAMESPACE, policy("all", thresholdPercent=70, forSeconds=3600))
    with pods("jobs crowd 200 50", HOT_PODS), two_agents() as agents:
        for what, seconds in ("its first minute", 60), ("after that", 30):
            cpu = measure(agents, seconds)
            show(f"each hot pod of 200 threads, {what}", (cpu["on"] - cpu["off"]) / HOT_PODS, "millicores", most=1)
    with pods("jobs crowd 10000 50000", 1), two_agents() as agents:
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
