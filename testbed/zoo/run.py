"""Runs cases under the installed DaemonSet. Its policy is a dry run, so that each pod stays to be watched."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .. import Json, api
from ..agent import fetch
from ..objects import pod, policy
from . import programs
from .case import Case, Ready
from .clients import Target, is_answering

FOR_SECONDS = 20
# A stuck pod must be found within `forSeconds` and this.
MARGIN = 20
# The threshold is low so that a pod stays hot on a machine that cannot always give it its limit.
RULES: Json = {"onlyIfStuck": True, "dryRun": True, "thresholdPercent": 70, "scope": "Container"}
# Cases begin far enough apart to keep the hot ones to this many millicores.
HOT_MILLIS = 850
GRAVITY = {"suspect": 1, "stuck": 2}


@dataclass
class Result:
    case: Case
    # The first diagnosis with the gravest verdict, or the last if it was never stuck or a suspect.
    diagnosis: Json = field(default_factory=dict)
    # On the monotonic clock: since when it has been as its name says, with an agent there to see it.
    began: float | None = None
    found_after: float | None = None
    is_finished: bool = False

    @property
    def verdict(self) -> str:
        return str(self.diagnosis.get("verdict", "not-hot"))


def manifest(case: Case) -> Json:
    containers = [programs.container(case.command) | case.container]
    if case.sleeps_first:
        containers[0]["command"][-1] = f"sleep {case.calm_seconds}; " + containers[0]["command"][-1]
    containers += [programs.container(case.sidecar, "sidecar")] if case.sidecar else []
    made = pod(case.name, *containers, annotations=case.annotations, volumes=programs.VOLUMES, **case.spec)
    made["metadata"]["labels"]["truth"] = case.truth
    return made


async def is_ready(case: Case, target: Target) -> bool:
    if case.ready == Ready.LOGS:
        logs = Path("/var/log/pods").glob(f"{target.namespace}_{target.pod}_*/app/*.log")
        return any("ready" in log.read_text().lower() for log in logs)
    return case.ready == Ready.RUNS or await is_answering(target)


class Run:
    def __init__(self, namespace: str, cases: list[Case], for_seconds: int = FOR_SECONDS) -> None:
        self.namespace = namespace
        self.for_seconds = for_seconds
        self.results = {case.name: Result(case) for case in cases}
        self.undecided: set[str] = set()
        self.has_agent = asyncio.Event()

    def run(self, connect: Callable[[], str], once_all_are_hot: bool = False) -> list[Result]:
        """`connect` gives the URL of the agent."""
        programs.build({result.case.command for result in self.results.values()})
        asyncio.run(self.run_all(connect, once_all_are_hot))
        return list(self.results.values())

    async def run_all(self, connect: Callable[[], str], once_all_are_hot: bool) -> None:
        async with asyncio.TaskGroup() as tasks:
            watcher = tasks.create_task(self.watch(connect, once_all_are_hot))
            if not once_all_are_hot:
                await self.has_agent.wait()
            cases = []
            for result in self.results.values():
                cases.append(tasks.create_task(self.run_case(result)))
                share = programs.program(result.case.command).limit_millis / HOT_MILLIS
                await asyncio.sleep(1 if once_all_are_hot else share * (self.for_seconds + MARGIN))
            await asyncio.gather(*cases)
            watcher.cancel()

    def pod_states(self, url: str) -> list[Json]:
        """There are none while the agent is too short of CPU to answer."""
        try:
            status, body = fetch(f"{url}/v1/state?namespace={self.namespace}")
        except OSError:
            return []
        return list(json.loads(body)["pods"]) if status == 200 else []

    async def watch(self, connect: Callable[[], str], once_all_are_hot: bool) -> None:
        if once_all_are_hot:
            while not all(result.began and time.monotonic() > result.began + 10 for result in self.results.values()):
                await asyncio.sleep(1)
        url = await asyncio.to_thread(connect)
        rules = policy("stuck", **RULES, forSeconds=self.for_seconds, budget={"maxPerHour": 1000})
        await asyncio.to_thread(api.create, "cpureaperpolicies", self.namespace, rules)
        for result in self.results.values():
            result.began = result.began and time.monotonic()
        self.has_agent.set()
        while True:
            for state in await asyncio.to_thread(self.pod_states, url):
                self.take(self.results[state["pod"]], state)
            await asyncio.sleep(1)

    def take(self, result: Result, state: Json) -> None:
        window = (state["policies"] or [{}])[0]
        if window.get("violating") and not window.get("hold"):
            self.undecided.add(state["pod"])
        else:
            self.undecided.discard(state["pod"])
        if (diagnosis := state.get("diagnosis")) and not result.is_finished:
            so_far, now = GRAVITY.get(result.verdict, 0), GRAVITY.get(diagnosis["verdict"], 0)
            if now > so_far or so_far == 0:
                result.diagnosis = diagnosis
            if now > so_far and result.began:
                result.found_after = time.monotonic() - result.began

    async def start(self, case: Case) -> Target:
        await asyncio.to_thread(api.create, "pods", self.namespace, manifest(case))
        while (made := await asyncio.to_thread(api.get, "pods", self.namespace, case.name))["status"][
            "phase"
        ] != "Running":
            await asyncio.sleep(1)
        target = Target.of(made, case.port)
        while not await is_ready(case, target):
            await asyncio.sleep(1)
        return target

    async def run_case(self, result: Result) -> None:
        """A pod that does not start, or never stays hot, has no diagnosis, which fails its case."""
        case = result.case
        try:
            target = await asyncio.wait_for(self.start(case), 150)
        except TimeoutError:
            result.began, result.is_finished = time.monotonic(), True
            return
        async with asyncio.TaskGroup() as clients:
            calm = clients.create_task(case.calm(target))
            await asyncio.sleep(case.calm_seconds)
            if not case.calm_goes_on:
                calm.cancel()
            hot = clients.create_task(case.hot(target))
            await asyncio.sleep(case.delay)
            result.began = time.monotonic()
            await self.has_agent.wait()
            await asyncio.sleep(self.for_seconds + MARGIN + case.watched_longer)
            result.is_finished = True
            # An agent that is short of CPU takes some seconds over its guards, and would not report a pod that is gone.
            deadline = time.monotonic() + 30
            while case.name in self.undecided and time.monotonic() < deadline:
                await asyncio.sleep(0.5)
            # The clients stay until it has gone, as a busy pod that loses them is another case.
            await asyncio.to_thread(api.delete, "pods", self.namespace, case.name, gracePeriodSeconds=1)
            await asyncio.sleep(3)
            calm.cancel()
            hot.cancel()
