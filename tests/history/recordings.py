"""Makes recordings and replays them. Times are seconds from the recording's start."""

import gzip
import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field

from server import BINARY

from benches.replay import ABSENT, GROWTH, WHOLE, frame, samples
from benches.tsdb import numbers
from testbed import ROOT

LIMIT_MILLICORES = 500
PODS_OF_A_NODE = 100


@dataclass
class Pod:
    namespace: str
    name: str
    # The share of its limit that it uses in each second. At 1, it is throttled.
    load: Callable
    # As in Deployment/web. Without it, the pod has no controller.
    workload: str = ""
    goes_at: int | None = None
    # Further fields of the recorded pod.
    facts: dict = field(default_factory=dict)

    @property
    def uid(self):
        return f"{self.namespace}/{self.name}"

    def record(self):
        container = {"name": "app", "running": True, "id": "c", "limit": LIMIT_MILLICORES * 1000}
        pod = {"uid": self.uid, "namespace": self.namespace, "name": self.name, "containers": [container]}
        kind, _, name = self.workload.partition("/")
        if kind == "Deployment":
            pod |= {"owner": {"kind": "ReplicaSet", "name": f"{name}-5d8f"}, "labels": {"pod-template-hash": "5d8f"}}
        elif kind:
            pod["owner"] = {"kind": kind, "name": name}
        return {"pod": pod | {"ready": True} | self.facts, "monoNanos": 0, "wall": "2023-11-14T22:13:20Z"}

    def growth(self, second, every):
        share = self.load(second)
        return [GROWTH, int(min(share, 1) * LIMIT_MILLICORES * every * 1e6), 10 * every, 10 * every * (share >= 1), 0]


def node_frames(pods, seconds, every):
    """Gives each frame's kind, second and payload."""
    yield b"N", 0, json.dumps({"name": "node", "intervalMillis": every * 1000}).encode()
    yield from ((b"P", 0, json.dumps(pod.record()).encode()) for pod in pods)
    yield b"S", 0, numbers(0, ABSENT, WHOLE, 1, LIMIT_MILLICORES * 100, 100_000, 1, 0, 0, 0) * len(pods)
    for second in range(0, seconds, every):
        yield from ((b"G", second, pod.uid.encode()) for pod in pods if pod.goes_at == second)
        pods = [pod for pod in pods if pod.goes_at != second]
        yield b"S", second + every, samples([pod.growth(second, every) for pod in pods], every)


def recording(pods, seconds=1800, every=5):
    nodes = [pods[at : at + PODS_OF_A_NODE] for at in range(0, len(pods), PODS_OF_A_NODE)]
    frames = [(*each, node) for node, its in enumerate(nodes) for each in node_frames(its, seconds, every)]
    frames.sort(key=lambda each: each[1])
    return b"".join([b"cpu-reaper recording 1\n", *(frame(*each) for each in frames), frame(b"E", seconds, b"")])


def policy(name="p", kind="CpuReaperPolicy", namespace=None, **spec):
    return {
        "apiVersion": "reaper.cpu.limit.check/v1alpha1",
        "kind": kind,
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
        "spec": {"podSelector": {}, "thresholdPercent": 90, "forSeconds": 60, "spare": []} | spec,
    }


def cluster_policy(selector, name="p", **spec):
    return policy(name, "ClusterCpuReaperPolicy", namespaceSelector=selector, **spec)


def replay(file, policies, *flags, stderr=subprocess.PIPE):
    """`policies` is a list of objects, or YAML."""
    text = policies if isinstance(policies, str) else "\n---\n".join(map(json.dumps, policies))
    command = [BINARY, "replay", "-", "--recording", file, *flags]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, stderr=stderr, text=True, timeout=120)


def report(file, policies, *flags):
    done = replay(file, policies, "-ojson", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def save(folder, pods, **options):
    (file := folder / "history.rec").write_bytes(recording(pods, **options))
    return file


def unpack(folder, name):
    """One of the recordings of real programs. Their namespace is zoo."""
    (file := folder / f"{name}.rec").write_bytes(
        gzip.decompress((ROOT / f"tests/recordings/{name}.rec.gz").read_bytes())
    )
    return file


def zoo_policy(**spec):
    usual = {"forSeconds": 20, "thresholdPercent": 70, "scope": "Container", "budget": {"maxPerHour": 1000}}
    return policy(**usual | spec)
