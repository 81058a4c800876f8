"""Agents with no cluster, on real cgroups."""

import contextlib
import json
import time
from collections.abc import Iterator

from testbed import AGENT, STATE, Json, until
from testbed.agent import Agent
from testbed.objects import apps, policy

from . import cgroups
from .bare_node import ANY_WORK_IS_HOT, TINY_REQUEST
from .diagnosis import EARLY_SECONDS
from .meter import memory, millicores, scraping, show

PODS_PER_POLICY = 11


@contextlib.contextmanager
def workers(count: int, resources: Json) -> Iterator[list[Json]]:
    """That many pods that do a little work."""
    uids = [f"{number:036x}" for number in range(count)]
    with cgroups.made(uids, limited="limits" in resources), cgroups.working(uids):
        yield [cgroups.running_pod(uid, f"app{at // PODS_PER_POLICY}", resources) for at, uid in enumerate(uids)]


@contextlib.contextmanager
def agent_of(name: str, items: list[Json], *flags: str, command: list[str] | None = None) -> Iterator[Agent]:
    (file := STATE / f"{name}.json").write_text(json.dumps({"kind": "List", "items": items}))
    agent = Agent(name, "--from", file, *flags, command=command)
    try:
        agent.wait_samples(5)
        yield agent
    finally:
        agent.kill()


def wait_for_sample(agent: Agent, number: int) -> None:
    """Asks seldom, as a scrape of many policies takes the time of several short samples."""
    until(f"sample {number}", lambda: agent.total("cpu_reaper_sample_duration_seconds_count") >= number, 240, every=2)


def scale() -> None:
    with workers(1100, {"limits": {"cpu": "100m"}}) as pods, contextlib.ExitStack() as stack:
        policies = [policy(f"p{number}", podSelector=apps(f"app{number}")) for number in range(100)]
        agents = {
            "110 pods, 10 policies": stack.enter_context(agent_of("small", pods[:110] + policies[:10])),
            "1,100 pods, 100 policies": stack.enter_context(agent_of("large", pods + policies)),
            "the same in 1,024 descriptors": stack.enter_context(
                agent_of("tight", pods + policies, command=["prlimit", "--nofile=1024", str(AGENT)])
            ),
        }
        for agent in agents.values():
            stack.enter_context(scraping(agent.url))
        time.sleep(EARLY_SECONDS)
        cpu = millicores({name: agent.process.pid for name, agent in agents.items()}, 30)
        resident = {name: memory(agent.process.pid) for name, agent in agents.items()}
        for name, agent in agents.items():
            show(f"{name}: CPU", cpu[name], "millicores")
            show("resident", resident[name], "MiB")
            show("pods measured", len(agent.series("cpu_reaper_pod_cpu_utilization_ratio")))
        small, large, _ = agents
        show("CPU at ten times the size", cpu[large] / cpu[small], most=11)
        show("memory at ten times the size", resident[large] / resident[small], most=11)


def window() -> None:
    """Every pod stays over 1% of a 1m request, so that every window is as full as it gets."""
    with workers(110, TINY_REQUEST) as pods, contextlib.ExitStack() as stack:
        agents = {}
        for seconds in 30, 86_400:
            items = [*pods, policy("p", **ANY_WORK_IS_HOT, forSeconds=seconds, suspend=True)]
            agents[seconds] = stack.enter_context(agent_of(f"window-{seconds}", items, "--sample-interval=10ms"))
        for samples in 1000, 4000:
            for seconds, agent in agents.items():
                wait_for_sample(agent, samples)
                if not agent.total("cpu_reaper_pod_over_threshold_seconds"):
                    raise RuntimeError("no pod is hot")
                show(f"forSeconds {seconds}, after {samples:,} samples: resident", memory(agent.process.pid), "MiB")
