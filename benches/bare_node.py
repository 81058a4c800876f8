"""A Node with no kubelet. Its pods are in the real API server and have real cgroups. Its agents are processes."""

import contextlib
import json
import subprocess
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TypeVar

from testbed import ADDRESS, STATE, Json, api, until
from testbed.agent import Agent
from testbed.node import PKI
from testbed.objects import container, controller, pod

from . import cgroups

T = TypeVar("T")
# A pod that does any work is over 1% of this.
TINY_REQUEST = {"requests": {"cpu": "1m"}}
ANY_WORK_IS_HOT: Json = {"thresholdPercent": 1, "requireLimits": False}


def in_parallel(request: Callable[[T], object], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(4, initializer=api.keep_connection) as pool:
        list(pool.map(request, items))


def arrival(entry: Json) -> float:
    """Of a request in the audit log."""
    return datetime.fromisoformat(entry["requestReceivedTimestamp"]).timestamp()


class BareNode(contextlib.ExitStack):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        node = api.create("nodes", "", {"metadata": {"name": name}, "spec": {"unschedulable": True}})
        self.callback(api.delete, "nodes", "", name)
        self.kubeconfig = STATE / f"{name}.conf"
        cluster = {"server": f"https://{ADDRESS}:6443", "certificate-authority": str(PKI / "ca.crt")}
        user = {"token": api.token("cpu-reaper", "cpu-reaper", node)}
        entries = {"cluster": cluster, "user": user, "context": {"cluster": name, "user": name}}
        config = {f"{kind}s": [{"name": name, kind: entry}] for kind, entry in entries.items()}
        self.kubeconfig.write_text(json.dumps(config | {"current-context": name}))

    def agent(self) -> Agent:
        """With the DaemonSet's own service account."""
        agent = Agent(self.name, "--namespace=cpu-reaper", NODE_NAME=self.name, KUBECONFIG=str(self.kubeconfig))
        self.callback(agent.kill)
        until("the agent to be ready", agent.is_ready, 180, every=0.05)
        return agent

    def namespace(self, name: str) -> str:
        api.create_namespace(name)
        self.callback(api.delete, "pods", name, gracePeriodSeconds=0)
        for kind in "deployments", "cpureaperpolicies":
            self.callback(api.delete, kind, name)
        return name

    def deploy(self, namespace: str, replicas: dict[str, int]) -> list[str]:
        """Makes Deployments of idle, Ready pods, and gives the pods' UIDs."""
        for app, count in replicas.items():
            template = pod(app, container() | {"resources": TINY_REQUEST}, nodeName=self.name)
            api.create("deployments", namespace, controller(template, count))

        def all_made() -> list[Json]:
            pods = [item["metadata"] for item in api.items("pods", namespace)]
            pods = [metadata for metadata in pods if metadata["labels"]["app"] in replicas]
            return pods if len(pods) == sum(replicas.values()) else []

        def start(metadata: Json) -> None:
            api.patch("pods", namespace, f"{metadata['name']}/status", {"status": cgroups.status(metadata["uid"])})

        pods = until(f"the pods of {namespace}", all_made)
        uids = [metadata["uid"] for metadata in pods]
        self.enter_context(cgroups.made(uids, limited=False))
        in_parallel(start, pods)
        return uids

    def work(self, uids: list[str]) -> list[subprocess.Popen[bytes]]:
        return self.enter_context(cgroups.working(uids))

    def requests(self, since: float, to: float = float("inf")) -> Iterator[Json]:
        """Those of this node's agents."""
        for entry in api.audit("cpu-reaper"):
            nodes = entry["user"].get("extra", {}).get("authentication.kubernetes.io/node-name")
            if nodes == [self.name] and since <= arrival(entry) < to:
                yield entry
