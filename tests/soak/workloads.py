"""The Deployments of the soak, and the clients that keep them calm, make them busy, or get them stuck."""

import asyncio
import contextlib
import http.client
import random
import time
from dataclasses import dataclass

from testbed import api
from testbed.objects import BUSY, apps, container, controller, pod, policy, steady
from testbed.zoo import programs
from testbed.zoo.case import CALM_SECONDS, HEAVY, probed
from testbed.zoo.clients import Target, after, is_answering, keep_alive, once, together

NAMESPACE = "soak"
API_FAILURES = (OSError, http.client.HTTPException, api.Refused)
USUAL = keep_alive("/", 2, 0.3)
BUDGET = {"cooldownSeconds": 5, "maxCooldownSeconds": 5, "maxPerHour": 1000}
RULES = {
    "plain": {"forSeconds": 30},
    "quick": {"forSeconds": 5},
    # A calm pod is left out of four samples in five.
    "patient": {"forSeconds": 250},
    "stuck": {"forSeconds": 30, "onlyIfStuck": True},
    # A pod that still serves, and that the running agent never saw calm, is only a suspect. A suspect waits 200 s.
    # Unless the agent has just restarted, the soak allows 180 s, so it fails if a stuck pod is taken for a suspect.
    "suspect": {"forSeconds": 30, "onlyIfStuck": True, "suspectForSeconds": 200},
    "swap": {"forSeconds": 30, "onlyIfStuck": True, "action": "Replace"},
    "keep": {"forSeconds": 30, "onlyIfStuck": True, "action": "Replace", "keepSeconds": 20},
}


@dataclass
class Workload:
    rule: str
    container: dict
    # Each pod gets stuck some time after it has started.
    gets_stuck: bool = False
    client: object = None
    replicas: int = 1
    # The least and the most time for which a pod is calm before it gets stuck.
    calm_seconds: tuple = (CALM_SECONDS + 10, CALM_SECONDS + 60)
    # After its calm time, it gets stuck at the next restart of the agent, so that no agent sees that happen.
    waits_for_restart: bool = False


def slow_to_start(command):
    """So that a swap takes long enough for a restart to fall into it."""
    probe = probed(5)
    probe["readinessProbe"] |= {"initialDelaySeconds": 15, "timeoutSeconds": 5, "failureThreshold": 1000}
    return programs.container(command) | probe


SPIKES = f"while :; do timeout 20 sh -c '{BUSY}'; sleep 15; done"
LEAK_AND_JOB = together(USUAL, after(CALM_SECONDS, once("/forget")), after(CALM_SECONDS + 8, once("/batch")))
WORKLOADS = {
    "loops": Workload("plain", programs.container("perl"), True, replicas=2),
    # An agent remembers its last 100 reaps. These fill that list early, so that any later growth is a leak.
    **{f"loops-soon-{it}": Workload("quick", programs.container("perl"), True, calm_seconds=(1, 3)) for it in "ab"},
    "loops-late": Workload("patient", programs.container("perl"), True),
    "hangs": Workload("swap", slow_to_start("node"), True, USUAL),
    "hangs-kept": Workload("keep", slow_to_start("node"), True, USUAL),
    "thread-hangs": Workload("suspect", programs.container("python"), True, USUAL),
    "thread-hangs-unseen": Workload("suspect", programs.container("python"), True, USUAL, waits_for_restart=True),
    "leaks-and-works": Workload("stuck", programs.container("jobs threads"), client=LEAK_AND_JOB),
    "spiky": Workload("plain", container(SPIKES, "50m")),
    "steady": Workload("plain", container(steady(25), "50m")),
    "busy": Workload("swap", programs.container("python"), client=together(USUAL, after(CALM_SECONDS, HEAVY))),
    "computes": Workload("stuck", programs.container("hot-python count")),
    "idle": Workload("patient", container(), replicas=10),
}
HOT_AND_HEALTHY = {"busy", "computes", "leaks-and-works"}


def deploy():
    programs.build(set())
    api.create_namespace(NAMESPACE)
    for name, workload in WORKLOADS.items():
        template = pod(name, workload.container, volumes=programs.VOLUMES)
        api.create("deployments", NAMESPACE, controller(template, workload.replicas))
    for rule, spec in RULES.items():
        selector = apps(*(name for name, workload in WORKLOADS.items() if workload.rule == rule))
        # The threshold is low so that a pod stays hot on a machine that cannot always give it its limit.
        rules = policy(rule, podSelector=selector, thresholdPercent=75, budget=BUDGET, **spec)
        api.create("cpureaperpolicies", NAMESPACE, rules)


def app_of(pod_name):
    return pod_name.rsplit("-", 2)[0]


class Clients:
    def __init__(self, last_trap):
        self.last_trap = last_trap
        self.random = random.Random(1)
        # By pod name, on the wall clock.
        self.stuck_since = {}
        self.seen = set()
        self.agent_restarts = 0

    async def run(self):
        """Gives each pod its clients for as long as it exists."""
        tasks = {}
        while True:
            with contextlib.suppress(*API_FAILURES):
                pods = {it["metadata"]["name"]: it for it in await asyncio.to_thread(api.items, "pods", NAMESPACE)}
                for name in tasks.keys() - pods.keys():
                    tasks.pop(name).cancel()
                for name, item in pods.items():
                    if name not in tasks and item["status"]["phase"] == "Running":
                        tasks[name] = asyncio.create_task(self.ask(Target.of(item, 8080)))
                self.seen |= pods.keys()
            await asyncio.sleep(2)

    async def ask(self, target):
        workload = WORKLOADS[app_of(target.pod)]
        await together(*filter(None, [workload.client, workload.gets_stuck and self.trap]))(target)

    async def trap(self, target):
        while not await is_answering(target):
            await asyncio.sleep(0.5)
        workload = WORKLOADS[app_of(target.pod)]
        await asyncio.sleep(self.random.uniform(*workload.calm_seconds))
        restarts = self.agent_restarts
        while workload.waits_for_restart and self.agent_restarts == restarts:
            await asyncio.sleep(0.1)
        if time.time() < self.last_trap:
            self.stuck_since[target.pod] = time.time()
            await once("/stick", patience=3)(target)

    async def churn(self):
        """Deletes an idle pod every few seconds."""
        while True:
            await asyncio.sleep(self.random.uniform(2, 10))
            with contextlib.suppress(*API_FAILURES):
                # After an outage, the controllers can take minutes to make new ones.
                if pods := await asyncio.to_thread(api.items, "pods", NAMESPACE, "app=idle"):
                    await asyncio.to_thread(api.delete, "pods", NAMESPACE, self.random.choice(pods)["metadata"]["name"])
