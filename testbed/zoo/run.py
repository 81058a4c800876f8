"""Runs cases under the installed DaemonSet. Its policy is a dry run, so that each pod stays to be watched."""

import asyncio
import json
import time
from dataclasses import dataclass, field

from .. import Json, api
from ..agent import fetch
from ..objects import pod, policy
from . import programs
from .cases import CALM_SECONDS, Case
from .clients import is_answering

# Each case's `watched_for` suits this `forSeconds`. Under a longer one, it is watched for that much longer.
FOR_SECONDS = 20
# The threshold is low so that a pod stays hot on a machine that cannot always give it its limit.
RULES: Json = {"onlyIfStuck": True, "dryRun": True, "thresholdPercent": 70, "scope": "Container"}
# This many cases begin in each `forSeconds`, which keeps the hot ones to about one core.
CASES_PER_WINDOW = 4


@dataclass
class Result:
    case: Case
    # The last diagnosis, and every verdict that the pod had at any time.
    diagnosis: Json = field(default_factory=dict)
    verdicts: set[str] = field(default_factory=set)
    # How long it had been hot, less the case's delay, when it was first called stuck.
    stuck_after: float | None = None


def manifest(case: Case) -> Json:
    containers = [programs.container(case.command) | case.container]
    containers += [programs.container("proxy", "proxy")] * case.has_proxy
    made = pod(case.name, *containers, annotations=None, volumes=programs.VOLUMES, **case.spec)
    made["metadata"]["labels"]["truth"] = "stuck" if case.is_stuck else "busy"
    return made


class Run:
    def __init__(self, agent_url: str, namespace: str, cases: list[Case], for_seconds: int = FOR_SECONDS) -> None:
        self.state_url = f"{agent_url}/v1/state?namespace={namespace}"
        self.namespace = namespace
        self.for_seconds = for_seconds
        self.results = {case.name: Result(case) for case in cases}
        self.hot_seconds: dict[str, float] = {}
        self.finished: set[str] = set()
        self.undecided: set[str] = set()

    def run(self) -> list[Result]:
        programs.build({result.case.command.split()[0] for result in self.results.values()})
        rules = policy("stuck", **RULES, forSeconds=self.for_seconds, budget={"maxPerHour": 1000})
        api.create("cpureaperpolicies", self.namespace, rules)
        asyncio.run(self.run_all())
        return list(self.results.values())

    async def run_all(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            watcher = tasks.create_task(self.watch())
            spacing = self.for_seconds / CASES_PER_WINDOW
            cases = (self.run_case(result.case, index * spacing) for index, result in enumerate(self.results.values()))
            await asyncio.gather(*cases)
            watcher.cancel()

    def pod_states(self) -> list[Json]:
        """There are none while the agent is too short of CPU to answer."""
        try:
            status, body = fetch(self.state_url)
        except OSError:
            return []
        return list(json.loads(body)["pods"]) if status == 200 else []

    async def watch(self) -> None:
        while True:
            for state in await asyncio.to_thread(self.pod_states):
                result, window = self.results[state["pod"]], (state["policies"] or [{}])[0]
                self.hot_seconds[state["pod"]] = window.get("overSeconds", 0)
                if window.get("violating") and not window.get("hold"):
                    self.undecided.add(state["pod"])
                else:
                    self.undecided.discard(state["pod"])
                if (diagnosis := state.get("diagnosis")) and state["pod"] not in self.finished:
                    result.diagnosis = diagnosis
                    result.verdicts.add(diagnosis["verdict"])
                    if diagnosis["verdict"] == "stuck" and result.stuck_after is None:
                        result.stuck_after = window["overSeconds"] - result.case.delay
            await asyncio.sleep(1)

    def status(self, case: Case) -> Json:
        return dict(api.get("pods", self.namespace, case.name)["status"])

    async def run_case(self, case: Case, start: float) -> None:
        await asyncio.sleep(start)
        await asyncio.to_thread(api.create, "pods", self.namespace, manifest(case))
        async with asyncio.timeout(90):
            while (status := await asyncio.to_thread(self.status, case))["phase"] != "Running":
                await asyncio.sleep(1)
        address = (status["podIP"], 8081 if case.has_proxy else 8080)
        async with asyncio.timeout(120):
            while case.answers and not await is_answering(address):
                await asyncio.sleep(0.5)
        async with asyncio.TaskGroup() as clients:
            calm = clients.create_task(case.calm(address))
            await asyncio.sleep(CALM_SECONDS * case.is_ever_calm)
            if not case.calm_goes_on:
                calm.cancel()
            hot = clients.create_task(case.hot(address))
            enough = case.delay + case.watched_for + self.for_seconds - FOR_SECONDS
            # A pod that never stays hot has no diagnosis, which fails its case.
            deadline = time.monotonic() + enough + 30
            while self.hot_seconds.get(case.name, 0) < enough and time.monotonic() < deadline:
                await asyncio.sleep(0.5)
            self.finished.add(case.name)
            # An agent that is short of CPU takes some seconds over its guards, and would not report a pod that is gone.
            while case.name in self.undecided and time.monotonic() < deadline:
                await asyncio.sleep(0.5)
            calm.cancel()
            hot.cancel()
        await asyncio.to_thread(api.delete, "pods", self.namespace, case.name, gracePeriodSeconds=1)
