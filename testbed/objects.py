"""The Kubernetes objects that tests and the benchmark make."""

from . import BUSYBOX, Json

IDLE = "sleep 999999"
BUSY = "while :; do :; done"


def steady(millicores: int) -> str:
    """A script that works whenever it is behind this rate, and naps otherwise."""
    return f"""{IDLE} | {{ read began _ </proc/uptime; while :; do
        read nanos _ </proc/self/schedstat; read now _ </proc/uptime
        [ $nanos -lt $(((${{now/./}} - ${{began/./}}) * {millicores * 10_000})) ] || read -t 0.02 _
    done; }}"""


def spike(seconds: int) -> str:
    return f"timeout {seconds} sh -c '{BUSY}'; {IDLE}"


def container(script: str = IDLE, limit: str = "100m", name: str = "app") -> Json:
    resources = {"limits": {"cpu": limit}} if limit else {}
    return {"name": name, "image": BUSYBOX, "command": ["sh", "-c", script], "resources": resources}


def pod(name: str, *containers: Json, annotations: Json | None = None, **spec: object) -> Json:
    """Labelled app=NAME."""
    defaults = {"automountServiceAccountToken": False, "terminationGracePeriodSeconds": 1}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}, "annotations": annotations or {}},
        "spec": defaults | {"containers": list(containers) or [container()]} | spec,
    }


def controller(template: Json, replicas: int = 1, **spec: object) -> Json:
    """A Deployment or StatefulSet of this pod."""
    metadata = dict(template["metadata"])
    return {
        "metadata": {"name": metadata.pop("name")},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": metadata["labels"]},
            "template": {"metadata": metadata, "spec": template["spec"]},
            **spec,
        },
    }


def policy(name: str, **spec: object) -> Json:
    """Selects every pod and spares none, unless told otherwise."""
    return {
        "apiVersion": "reaper.cpu.limit.check/v1alpha1",
        "kind": "CpuReaperPolicy",
        "metadata": {"name": name},
        "spec": {"podSelector": {}, "spare": []} | spec,
    }


def apps(*names: str) -> Json:
    return {"matchExpressions": [{"key": "app", "operator": "In", "values": list(names)}]}
