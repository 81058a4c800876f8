"""The API server, as its administrator or with a token. Starting kubectl costs too much for polling."""

import base64
import contextlib
import functools
import http.client
import json
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

import yaml

from . import ADDRESS, KUBECONFIG, STATE, Json, until
from .node import AUDIT_LOG, PKI

GROUPS = {
    "clustercpureaperpolicies": "reaper.cpu.limit.check/v1alpha1",
    "clusterrolebindings": "rbac.authorization.k8s.io/v1",
    "clusterroles": "rbac.authorization.k8s.io/v1",
    "cpureaperpolicies": "reaper.cpu.limit.check/v1alpha1",
    "cpureaperreports": "reaper.cpu.limit.check/v1alpha1",
    "cronjobs": "batch/v1",
    "daemonsets": "apps/v1",
    "deployments": "apps/v1",
    "endpointslices": "discovery.k8s.io/v1",
    "jobs": "batch/v1",
    "leases": "coordination.k8s.io/v1",
    "networkpolicies": "networking.k8s.io/v1",
    "poddisruptionbudgets": "policy/v1",
    "replicasets": "apps/v1",
    "runtimeclasses": "node.k8s.io/v1",
    "statefulsets": "apps/v1",
}
THREAD = threading.local()


class Refused(Exception):
    def __init__(self, code: int, text: str) -> None:
        super().__init__(f"HTTP {code}: {text}")
        self.code = code


@functools.cache
def tls(admin: bool) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=PKI / "ca.crt")
    if admin:
        user = yaml.safe_load(KUBECONFIG.read_text())["users"][0]["user"]
        with tempfile.NamedTemporaryFile() as pem:
            pem.write(base64.b64decode(user["client-certificate-data"]) + base64.b64decode(user["client-key-data"]))
            pem.flush()
            context.load_cert_chain(pem.name)
    return context


def connect(admin: bool) -> http.client.HTTPSConnection:
    return http.client.HTTPSConnection(ADDRESS, 6443, context=tls(admin), timeout=120)


def keep_connection() -> None:
    """From now on, this thread's calls as the administrator share one connection, which spares the handshakes."""
    THREAD.connection = connect(admin=True)


def path(plural: str, namespace: str = "", name: str = "") -> str:
    group = f"/apis/{GROUPS[plural]}" if plural in GROUPS else "/api/v1"
    return "/".join(filter(None, [group, namespace and f"namespaces/{namespace}", plural, name]))


def call(method: str, target: str, body: Json | None = None, token: str = "") -> Any:
    headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    kept = None if token else getattr(THREAD, "connection", None)
    with contextlib.nullcontext(kept) if kept else contextlib.closing(connect(admin=not token)) as connection:
        connection.request(method, target, None if body is None else json.dumps(body), headers)
        answer = connection.getresponse()
        if answer.status >= 300:
            raise Refused(answer.status, answer.read().decode())
        return json.load(answer)


def get(plural: str, namespace: str, name: str) -> Any:
    """None if there is none."""
    try:
        return call("GET", path(plural, namespace, name))
    except Refused as refusal:
        if refusal.code != 404:
            raise
        return None


def items(plural: str, namespace: str = "", labels: str = "") -> list[Json]:
    return list(call("GET", f"{path(plural, namespace)}?labelSelector={labels}")["items"])


def create(plural: str, namespace: str, body: Json) -> Any:
    return call("POST", path(plural, namespace), body)


def patch(plural: str, namespace: str, name: str, body: Json) -> Any:
    return call("PATCH", path(plural, namespace, name), body)


def delete(plural: str, namespace: str, name: str = "", **options: object) -> None:
    """With no name, all of the namespace's."""
    call("DELETE", path(plural, namespace, name), options)


def create_namespace(name: str) -> None:
    create("namespaces", "", {"metadata": {"name": name}})
    until(f"the service account of {name}", lambda: get("serviceaccounts", name, "default"), every=0.05)


def token(namespace: str, account: str, bound_to: Json | None = None) -> str:
    """`bound_to` is a Node, Pod or Secret, with which the token dies."""
    reference = bound_to and {"apiVersion": "v1", "kind": bound_to["kind"], "name": bound_to["metadata"]["name"]}
    request = {"spec": {"boundObjectRef": reference}}
    return str(call("POST", path("serviceaccounts", namespace, f"{account}/token"), request)["status"]["token"])


def run(*command: object, stdin: str | None = None) -> str:
    done = subprocess.run([str(word) for word in command], input=stdin, capture_output=True, text=True, timeout=180)
    if done.returncode:
        raise RuntimeError(f"`{' '.join(map(str, command))}` failed: {done.stdout}{done.stderr}")
    return done.stdout


def kubectl(*words: object, stdin: str | None = None) -> str:
    return run("kubectl", f"--cache-dir={STATE}/kubectl", *words, stdin=stdin)


def audit(namespace: str) -> Iterator[Json]:
    """Every request that the agents of this namespace have made, as it arrived."""
    user = f'"system:serviceaccount:{namespace}:cpu-reaper"'
    with AUDIT_LOG.open() as log:
        arrivals = (line for line in log if user in line and '"RequestReceived"' in line and line.endswith("\n"))
        yield from map(json.loads, arrivals)
