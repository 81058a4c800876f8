"""Healthy programs that were written against each row that gives `stuck`. In most, other threads give the output."""

from typing import Any

from . import programs
from .case import NOBODY, Case, Ready, Truth
from .clients import Client, after, command, keep_alive, once, together
from .deployed import PROBES, USUAL, python, rpc

# With little other traffic, the pod's totals do not show the work.
SERVICE: dict[str, Any] = {"calm": keep_alive("/", 1, 3, 5), "container": PROBES, "calm_seconds": 35}
JOB: dict[str, Any] = {"calm": NOBODY, "container": {}, "ready": Ready.LOGS}
EXPORT: dict[str, Any] = {"calm": NOBODY, "container": {}, "ready": Ready.RUNS, "calm_seconds": 26}
LEAD = together(once("/lead", 3), after(1, keep_alive("/job", 1, 1, 5)))
SIDEKIQ_JOB = '{{"class":"Job","args":[],"queue":"handing","jid":"1","retry":false}}'
WORKER = python("batch_worker.py")


def case(name: str, program: str, hot: Client, truth: Truth = Truth.SILENT, **more: Any) -> Case:
    """`stuck_in` and `working_in` become annotations."""
    names = {key: more.pop(key) for key in ("stuck_in", "working_in") if key in more}
    annotations = {f"reaper.cpu.limit.check/{key.replace('_', '-')}": value for key, value in names.items()}
    return Case(name, program, truth, hot, annotations=annotations, watched_longer=15, **SERVICE | more)


def long_request(path: str) -> Client:
    return once(path, 300)


def three_clients(path: str) -> Client:
    return keep_alive(path, 3, 0, 30)


def script(name: str, *arguments: str) -> Client:
    return command("/usr/bin/python3", f"{programs.BUILT}/healthy/{name}", *arguments)


IN_ONE_REQUEST = [
    case("tomcat-logs-through-a-queue", "handing-java", long_request("/reprice")),
    case("celery-uploads-through-a-pool", "handing-celery", script("handing_tasks.py"), **JOB),
    case("puma-sends-through-a-queue", "handing-puma", long_request("/score")),
    case("gunicorn-logs-through-a-queue", "handing-gunicorn", long_request("/import")),
    case("gunicorn-uploads-through-a-pool", "handing-gunicorn", long_request("/upload")),
    case("gunicorn-fills-a-mapped-file", "handing-gunicorn", long_request("/index")),
    case("gunicorn-deep-in-working-in", "handing-gunicorn", long_request("/rebuild"), working_in="rebuild_index"),
    case("go-session", "handing-go", script("session_client.py", "{host}")),
    case("go-publishes-through-a-channel", "handing-go", long_request("/publish")),
]
BUSY_IN_STUCK_IN = [
    case(
        "java-grpc-busy",
        "java-service grpc",
        rpc("slow", 0, 30),
        stuck_in="compute",
        calm=together(USUAL, rpc("ok", 1)),
    ),
    case("uvicorn-pool-busy", "handing-uvicorn", three_clients("/signup"), stuck_in="validate_email"),
    case("node-worker-busy", "any node /zoo/healthy/worker_pool.js", three_clients("/render"), stuck_in="render"),
    case("go-pool-busy", "handing-go", three_clients("/quote"), stuck_in="price"),
    case(
        "sidekiq-busy",
        "handing-sidekiq",
        command("redis-cli", "lpush", "queue:handing", SIDEKIQ_JOB),
        stuck_in="score",
        **JOB,
    ),
]
POLLING = [
    case("python-mailbox", "handing-gunicorn", LEAD),
    case("go-mailbox", "handing-go", LEAD),
    case("c-mailbox", "mailbox", LEAD),
]
BATCHES = [
    case(
        "batch-to-a-unix-socket",
        f"any {WORKER} unix",
        once("/batch"),
        Truth.BUSY,
        sidecar=f"any {WORKER} database",
        calm=USUAL,
    ),
    case("batch-to-a-writer-thread", f"any {WORKER} sqlite", once("/batch"), calm=USUAL),
    case("export-to-a-file-named-log", f"any {WORKER} segment", NOBODY, Truth.BUSY, **EXPORT),
    # This cannot be told from a flood of log lines.
    case("export-to-standard-output", f"any sh -c '{WORKER} pipe | gzip -1 >/tmp/export.gz'", NOBODY, **EXPORT),
]
CASES = IN_ONE_REQUEST + BUSY_IN_STUCK_IN + POLLING + BATCHES
