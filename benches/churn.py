"""10,000 pods come and go, through the real API server and real cgroups, on a node with no kubelet."""

from concurrent.futures import ThreadPoolExecutor

from testbed import Json, api, until
from testbed.agent import Agent, fetch
from testbed.objects import pod, policy

from . import cgroups
from .meter import memory, show

NAMESPACE = NODE = "churn"
BATCH = 100


def arrive(number: int) -> Json:
    metadata: Json = api.create("pods", NAMESPACE, pod(f"pod-{number}", nodeName=NODE))["metadata"]
    cgroups.make(metadata["uid"])
    api.patch("pods", NAMESPACE, f"{metadata['name']}/status", {"status": cgroups.status(metadata["uid"])})
    return metadata


def churn() -> None:
    api.create("nodes", "", {"metadata": {"name": NODE}, "spec": {"unschedulable": True}})
    api.create_namespace(NAMESPACE)
    api.create("cpureaperpolicies", NAMESPACE, policy("all"))
    agent = Agent("churn", f"--node-name={NODE}", "--sample-interval=100ms")

    def measured() -> int:
        return len(agent.series("cpu_reaper_pod_cpu_utilization_ratio"))

    try:
        with ThreadPoolExecutor(4, initializer=api.keep_connection) as pool:
            for first in range(0, 10_000, BATCH):
                batch = list(pool.map(arrive, range(first, first + BATCH)))
                until("the pods to be measured", lambda: measured() == BATCH, every=0.1)
                api.delete("pods", NAMESPACE, gracePeriodSeconds=0)
                for metadata in batch:
                    cgroups.remove(metadata["uid"])
                if (count := first + BATCH) in (BATCH, 1000, 10_000):
                    agent.wait_samples(20)
                    lines = fetch(f"{agent.url}/metrics")[1].splitlines()
                    show(f"after {count:,} pods: resident", memory(agent.process.pid), "MiB")
                    show("descriptors", len(list((agent.proc / "fd").iterdir())))
                    show("series", sum(not line.startswith(b"#") for line in lines))
    finally:
        agent.kill()
        api.delete("nodes", "", NODE)
