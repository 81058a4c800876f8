"""Services as people deploy them: with probes, a scrape, a telemetry exporter and keep-alive clients."""

import asyncio
import threading
from typing import Any

from .. import ADDRESS, api
from . import programs
from .case import NOBODY, Case, Ready, Truth
from .clients import Client, Target, command, flood, keep_alive, once, together

CALM_SECONDS = 35
PROBE = {"httpGet": {"port": 8080, "path": "/healthz"}, "periodSeconds": 5, "timeoutSeconds": 3}
# A pod that has hung stays, so that its diagnosis can be seen.
PROBES = {"readinessProbe": PROBE, "livenessProbe": PROBE | {"failureThreshold": 1000}}
USUAL = together(keep_alive("/", 2, 0.5, patience=5), keep_alive("/metrics", 1, 10, patience=5))
MESH: dict[str, Any] = {"sidecar": "mesh", "port": 8081}
# What each path or method makes of a pod.
WORKS = {
    Truth.STUCK: "loop regex hash allocate cycle channel",
    Truth.LOOPING: "log redial stream-loop",
    Truth.BUSY: "flood heavy slow export",
    Truth.SILENT: "solve backlog poll batch",
}


def rpc(method: str, pause: float | None, patience: float = 3, port: int = 9090) -> Client:
    words = [f"{{host}}:{port}", method, "" if pause is None else str(pause), str(patience)]
    return command("/usr/bin/python3", f"{programs.BUILT}/rpc_client.py", *words)


def over_http(work: str) -> Client:
    steady = {"flood": flood, "heavy": keep_alive("/heavy", 3, 0, 30), "slow": keep_alive("/slow", 1, 0, 30)}
    return steady.get(work) or once(f"/{work}", patience=3)


def over_grpc(work: str, port: int = 9090) -> Client:
    return rpc(work, 0, 30, port) if work in ("heavy", "slow") else rpc(work, None, port=port)


def over_the_api(work: str) -> Client:
    async def ask(target: Target) -> None:
        config_map = {"metadata": {"name": target.pod}, "data": {"work": work}}
        await asyncio.to_thread(api.create, "configmaps", target.namespace, config_map)

    return ask


def service(name: str, program: str, works: str, ask: Any = over_http, **more: Any) -> list[Case]:
    def case(work: str) -> Case:
        truth = next(truth for truth, names in WORKS.items() if work in names.split())
        settings: dict[str, Any] = {"calm": USUAL, "calm_seconds": CALM_SECONDS, "container": PROBES} | more
        return Case(f"{name}-{work}", program, settings.pop("truth", truth), ask(work), **settings)

    return [case(work) for work in works.split()]


def grpc_service(name: str, program: str, works: str, port: int = 9090, **more: Any) -> list[Case]:
    calm = together(USUAL, rpc("ok", 0.5, port=port))
    return service(name, program, works, lambda work: over_grpc(work, port), calm=calm, **more)


async def collect_telemetry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
            writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
    except (OSError, EOFError):
        writer.close()


def start_collector() -> None:
    """It ends with this program."""

    async def serve() -> None:
        await (await asyncio.start_server(collect_telemetry, ADDRESS, 4318)).serve_forever()

    threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()


def let_controllers_in() -> None:
    api.kubectl("-n", "zoo", "create", "rolebinding", "edit", "--clusterrole=edit", "--serviceaccount=zoo:default")


PYTHON, PYTHON_GRPC = "gunicorn-service", "gunicorn-grpc-service"
CONTROLLER: dict[str, Any] = {"ask": over_the_api, "spec": {"automountServiceAccountToken": True}}
GO = [
    *service("go", "go-service", "loop hash allocate cycle channel log redial"),
    *service("go", "go-service", "flood heavy slow export solve backlog poll batch"),
    *service("go-mesh", "go-service", "loop heavy", **MESH),
    *grpc_service("go-grpc", "go-service", "loop stream-loop heavy slow"),
    *grpc_service("go-grpc-mesh", "go-service", "loop", 9091, sidecar="mesh"),
    *service("go-controller", "go-service controller", "loop", truth=Truth.LOOPING, **CONTROLLER),
    *service("go-controller", "go-service controller", "slow", truth=Truth.SILENT, **CONTROLLER),
]
PYTHON_CASES = [
    *service("python", PYTHON, "loop regex cycle log redial flood heavy slow export solve backlog poll batch"),
    *service("python-mesh", PYTHON, "loop regex slow", **MESH),
    *grpc_service("python-grpc", PYTHON_GRPC, "loop slow"),
]
JAVA = [
    *service("java", "java-service", "loop regex allocate cycle log flood slow export solve backlog poll batch"),
    *service("java-mesh", "java-service", "loop", **MESH),
    *grpc_service("java-grpc", "java-service grpc", "loop", truth=Truth.STUCK),
    # Netty's thread does the reading and the writing.
    *grpc_service("java-grpc", "java-service grpc", "slow", truth=Truth.SILENT),
]
CASES = GO + PYTHON_CASES + JAVA


def healthy(name: str, command: str, truth: Truth = Truth.BUSY, hot: Client = NOBODY, **more: Any) -> Case:
    settings: dict[str, Any] = {"calm": NOBODY, "ready": Ready.RUNS, "calm_seconds": 42, "watched_longer": 20} | more
    return Case(name, f"healthy {command}", truth, hot, **settings)


def python(script: str) -> str:
    return f"/usr/bin/python3 /zoo/healthy/{script}"


async def ping_each_second(target: Target) -> None:
    _, writer = await asyncio.open_connection(target.host, target.port)
    while not writer.is_closing():
        writer.write(b"ping\n")
        await asyncio.sleep(1)


LONG_POLL = command("/usr/bin/python3", f"{programs.BUILT}/healthy/long_poll.py", "drive", "{host}")
SPOOL = command("redis-cli", "rpush", "spool", "500")
BATCH_CLIENT = f"any {python('batch_server.py')} drive"
# Each finishes a piece of work every second or two, and was written to look like a sign of being stuck.
HEALTHY = [
    healthy("batch-server", python("batch_server.py pod $BROKERS"), sidecar=BATCH_CLIENT, calm_seconds=48),
    healthy("catch-up", python("catchup.py $BROKERS")),
    healthy("spool-worker", python("spool_worker.py $BROKERS"), hot=SPOOL),
    healthy("echo-poll", "/zoo/echo_poll", hot=ping_each_second),
    healthy("long-poll", python("long_poll.py pod"), calm=LONG_POLL, ready=Ready.ANSWERS),
    healthy("port-scanner", python("port_scanner.py $BROKERS"), Truth.SILENT, calm_seconds=0),
    healthy("uptime-monitor", "node /zoo/healthy/uptime_monitor.js $BROKERS", Truth.SILENT, calm_seconds=0),
    healthy("pool-feeder", python("pool_feeder.py")),
]
