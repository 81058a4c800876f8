"""The cases for frameworks, databases and queue consumers. Each stuck one has a twin that is just as hot."""

import asyncio
import dataclasses
from pathlib import Path
from typing import Any

from .. import BUSYBOX, api
from . import basic
from .brokers import send, stream
from .case import CALM_SECONDS, HEAVY, NOBODY, PER_REQUEST, USUAL, Case, Ready, Truth, probed
from .clients import Client, Target, after, arrivals, command, flood, keep_alive, once, together

BUSY, SILENT, STUCK, LOOPING, SPINNING = Truth
FIVE_A_SECOND = arrivals("/", 5)
RESETTING = arrivals("/", 5, resets=True)
SLOW = keep_alive("/slow", 1, 0, patience=60)
# More work arrives than can be done, and every client has left before its turn.
OVERLOAD = arrivals("/heavy", 6, patience=1)
ON_UNIX_SOCKET = {"sidecar": "nginx", "port": 8081}
BEHIND_NGINX = {"sidecar": "nginx", "port": 8082}
BEHIND_HAPROXY = {"sidecar": "haproxy", "port": 8081}
BEHIND_FASTCGI = {"sidecar": "nginx", "port": 8083}
# These acknowledge nothing, and work on a backlog that has been read already.
FED_FROM_MEMORY = ("pika-no-ack", "go-nats")
SILENT_JOBS = ("reindex", "offline", "long-query", "idle-starved")


def server(name: str, program: str, stuck: dict[str, Client], busy: dict[str, Client], **more: Any) -> list[Case]:
    more = {"calm": FIVE_A_SECOND} | more
    # Only a framework's frames show that a consumer is still in one job.
    trapped = LOOPING if "consumer" in program or program == "bunny" else STUCK
    truths = {how: LOOPING if how in ("log", "redial") else trapped for how in stuck}
    truths |= {how: SILENT if how in SILENT_JOBS or name in FED_FROM_MEMORY else BUSY for how in busy}
    return [Case(f"{name}-{how}", program, truths[how], hot, **more) for how, hot in (stuck | busy).items()]


def traps(*works: str) -> dict[str, Client]:
    return {work: once(f"/{work}", patience=3) for work in works}


def consumer(name: str, program: str, protocol: str, works: str, **more: Any) -> list[Case]:
    """A word of `works` is a twin from below, or else a message that traps the consumer."""
    twins = {
        "backlog": stream(protocol, "light", 30),
        "costly": send(protocol, "heavy", 200),
        "very-costly": send(protocol, "slow", 40),
        **{job: send(protocol, job) for job in ("archive", "offline", "reindex", "verify")},
    }
    stuck = {work: send(protocol, work) for work in works.split() if work not in twins}
    busy = {work: twins[work] for work in works.split() if work in twins}
    return server(name, program, stuck, busy, **{"calm": stream(protocol, "ok", 4), "ready": Ready.LOGS} | more)


def sql(statement: str, every: float | None = None, patience: int = 600) -> Client:
    script = f"{statement} \\watch {every}" if every else f"{statement};"
    return command("timeout", "--signal=KILL", str(patience), "psql", "-h", "{host}", "-U", "postgres", stdin=script)


def redis(*words: str) -> Client:
    return command("redis-cli", "-h", "{host}", *words)


async def debug(target: Target) -> None:
    words = ["debug", target.pod, "-n", target.namespace, "--image", BUSYBOX, "--target=app", "--", "sleep", "999"]
    await asyncio.to_thread(api.kubectl, *words)


async def restart_sidecar(target: Target) -> None:
    uid = api.get("pods", target.namespace, target.pod)["metadata"]["uid"]
    Path(f"/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~empty-dir/tmp/restart").touch()


ONE_WORKER, THREE_WORKERS = "gunicorn web", "gunicorn --workers=3 web"
ENDLESS = "do $$ begin loop end loop; end $$"
QUERIES = together(*[sql("select repeat('x', 500)", every=0.3)] * 2)
POSTGRES = {"calm": QUERIES, "ready": Ready.LOGS}
REDIS: dict[str, Any] = {"calm": redis("-r", "-1", "-i", "0.1", "incr", "visits"), "ready": Ready.LOGS}
ONE_TURNS_HEAVY = together(USUAL, keep_alive("/heavy", 1, 0, patience=30))
LEAKS_LATE = together(USUAL, keep_alive("/", 1, 1), after(CALM_SECONDS - 10, once("/forget")))
LOOP = once("/loop", patience=3)

SERVERS = [
    *server("gunicorn", ONE_WORKER, traps("regex", "closed", "redial", "log"), {"heavy": HEAVY, "slow": SLOW}),
    *server("gunicorn", ONE_WORKER, {}, {"overload": OVERLOAD, "gzip": once("/gzip"), "reindex": once("/reindex")}),
    *server("gunicorn-pool", THREE_WORKERS, traps("regex", "lock"), {"slow": SLOW, "overload": OVERLOAD}),
    *server("gunicorn-pool", THREE_WORKERS, {}, {"verify": once("/verify"), "archive": once("/archive")}),
    *server("gunicorn-threads", "gunicorn --threads=4 web", traps("loop", "lock"), {"heavy": HEAVY}, calm=USUAL),
    *server("gunicorn-unix", ONE_WORKER, traps("regex"), {"overload": OVERLOAD, "slow": SLOW}, **ON_UNIX_SOCKET),
    *server("gunicorn-haproxy", ONE_WORKER, traps("loop"), {"overload": OVERLOAD}, **BEHIND_HAPROXY),
    *server(
        "gunicorn-resets",
        ONE_WORKER,
        {"loop": once("/loop", 3, resets=True)},
        {"overload": arrivals("/heavy", 6, 1, resets=True)},
        calm=RESETTING,
    ),
    *server("gunicorn-debugged", ONE_WORKER, {"loop": together(LOOP, after(8, debug))}, {}),
    *server(
        "gunicorn-sidecar-restarts",
        ONE_WORKER,
        {"loop": together(LOOP, after(8, restart_sidecar))},
        {},
        sidecar="restarting",
    ),
    *server("fpm", "fpm", traps("loop"), {"heavy": HEAVY, "slow": SLOW}, **BEHIND_FASTCGI),
    *server("uvicorn", "uvicorn", traps("regex"), {"heavy": HEAVY, "flood": flood}, calm=USUAL),
    *server(
        "uvicorn-probed",
        "uvicorn",
        traps("loop"),
        {},
        calm=after(CALM_SECONDS + 30, keep_alive("/", 1, 0.2)),
        container=probed(2),
        calm_seconds=CALM_SECONDS + 120,
    ),
    *server("puma", "puma --threads=4:4", traps("loop"), {"heavy": HEAVY, "overload": OVERLOAD}),
    *server("node-haproxy", "node", {"stick": once("/stick", 3)}, {"heavy": HEAVY}, **BEHIND_HAPROXY),
    *server(
        "python-resets",
        "python",
        {"stick": once("/stick", 3, resets=True)},
        {"overload": arrivals("/heavy", 8, 1, resets=True)},
        calm=RESETTING,
    ),
    *server("postgres", "postgres", {"abandoned": sql(ENDLESS, patience=3)}, {"long-query": sql(ENDLESS)}, **POSTGRES),
    *server("redis", "redis", {}, {"flood": command("redis-benchmark", "-h", "{host}", "-l", "-t", "incr")}, **REDIS),
    Case("redis-lua", "redis", SPINNING, redis("eval", "while true do end", "0"), **REDIS),
    Case("shell-while-true", "shell", STUCK, NOBODY, calm=NOBODY, ready=Ready.RUNS, calm_seconds=0),
    Case(
        "gunicorn-loading",
        "gunicorn 'web:loading()'",
        SILENT,
        FIVE_A_SECOND,
        calm=NOBODY,
        ready=Ready.RUNS,
        calm_seconds=0,
    ),
    Case("jobs-load-model", "jobs load-model", SILENT, NOBODY, calm=FIVE_A_SECOND, ready=Ready.RUNS, calm_seconds=42),
    Case("jobs-connection-limit", "jobs limited", BUSY, together(HEAVY, FIVE_A_SECOND), calm_goes_on=False),
    Case("jobs-polls-and-traffic-stops", "jobs poll", SILENT, NOBODY, calm_goes_on=False, calm_seconds=25),
    Case("jobs-leak-then-one-turns-heavy", "jobs threads", BUSY, ONE_TURNS_HEAVY, calm=LEAKS_LATE, calm_goes_on=False),
    Case("jobs-leak-then-background-job", "jobs threads", SILENT, once("/batch"), calm=LEAKS_LATE),
    Case("jobs-heavy-then-leak", "jobs threads", BUSY, together(keep_alive("/heavy", 1, 0), after(6, once("/forget")))),
]
CONSUMERS = [
    *consumer("redis-py", "python-consumer redis", "redis", "regex redial backlog very-costly archive"),
    *consumer("redis-py-batch", "python-consumer redis-batch", "redis", "costly"),
    *consumer("redis-py-one-worker", "python-consumer redis-one-worker", "redis", "costly very-costly"),
    *consumer("redis-py-processes", "python-consumer redis-processes", "redis", "loop very-costly"),
    *consumer("redis-py-probed", "python-consumer redis-health", "redis", "loop very-costly", container=probed(5)),
    *consumer("pika", "python-consumer amqp", "amqp", "closed log backlog very-costly"),
    *consumer("pika-no-ack", "python-consumer amqp-no-ack", "amqp", "very-costly"),
    *consumer(
        "pika-shards",
        "python-consumer amqp-shards",
        "amqp",
        "very-costly",
        calm=together(stream("amqp", "ok", 3), stream("amqp", "ok", 3, queue_suffix="b")),
    ),
    *consumer("paho", "python-consumer mqtt", "mqtt", "loop costly"),
    *consumer("paho-no-ack", "python-consumer mqtt-no-ack", "mqtt", "very-costly"),
    *consumer("celery-redis", "celery-redis --concurrency=2", "celery-redis", "regex backlog very-costly"),
    *consumer("celery-solo", "celery-redis --pool=solo", "celery-redis", "loop costly"),
    *consumer("celery-one-child", "celery-redis --concurrency=1", "celery-redis", "regex very-costly"),
    *consumer("go-amqp", "go-consumer amqp", "amqp", "closed very-costly"),
    *consumer("go-amqp-unlimited", "go-consumer amqp-unlimited", "amqp", "very-costly"),
    *consumer("go-nats", "go-consumer nats", "nats", "loop costly"),
    *consumer("node-redis", "node-consumer redis", "redis", "regex promises costly"),
    *consumer("sidekiq", "sidekiq --concurrency=1", "sidekiq", "loop very-costly"),
    *consumer("redis-py-queue-ends", "python-consumer redis", "redis", "verify offline reindex", calm_goes_on=False),
]

# These were written before the rule, and not run until it was settled.
HELD_OUT = [
    *server("uwsgi", "uwsgi", traps("loop", "closed"), {"heavy": HEAVY, "gzip": once("/gzip")}),
    *server("uwsgi-pool", "uwsgi --processes=3", traps("regex"), {"slow": SLOW, "overload": OVERLOAD}),
    *server("uwsgi-nginx", "uwsgi", traps("lock"), {"overload": OVERLOAD}, **BEHIND_NGINX),
    *server("uwsgi-pool-haproxy", "uwsgi --processes=3", traps("loop"), {"slow": SLOW}, **BEHIND_HAPROXY),
    *server("gunicorn-pool-unix", THREE_WORKERS, traps("closed"), {"heavy": HEAVY}, **ON_UNIX_SOCKET),
    *server("tornado", "tornado", traps("regex", "redial"), {"slow": SLOW, "reindex": once("/reindex")}, calm=USUAL),
    *server("tornado-haproxy", "tornado", traps("log"), {"overload": OVERLOAD}, **BEHIND_HAPROXY),
    *server("tornado-probed", "tornado", traps("loop"), {"verify": once("/verify")}, container=probed(2)),
    *server("puma-cluster", "puma --workers=2 --threads=1:1", traps("regex"), {"slow": SLOW, "flood": flood}),
    *server("node-cluster", "cluster", traps("loop"), {"heavy": HEAVY, "slow": SLOW}, calm=PER_REQUEST),
    *server("kestrel", "kestrel", traps("loop", "lock"), {"heavy": HEAVY, "flood": flood}, calm=USUAL),
    *server(
        "postgres", "postgres", {}, {"heavy": sql("select count(*) from generate_series(1, 200000)", 0.001)}, **POSTGRES
    ),
    *consumer("psycopg", "python-consumer postgres", "postgres", "regex lock backlog very-costly"),
    *consumer("pika-unlimited", "python-consumer amqp-unlimited", "amqp", "loop redial very-costly archive"),
    *consumer("celery-amqp", "celery-amqp --concurrency=3", "celery-amqp", "loop closed costly very-costly"),
    *consumer("node-mqtt", "node-consumer mqtt", "mqtt", "loop backlog costly"),
    *consumer("php-redis", "php-consumer", "redis", "loop backlog very-costly"),
    *consumer("java-amqp", "java-consumer", "amqp", "loop backlog very-costly"),
    *consumer("bunny", "bunny", "amqp", "lock costly"),
    *consumer("go-nats", "go-consumer nats", "nats", "closed very-costly"),
]


def again(suffix: str, *names: str, **changes: Any) -> list[Case]:
    known = {case.name: case for case in basic.CASES + SERVERS + CONSUMERS}
    return [dataclasses.replace(known[name], name=f"{name}-{suffix}", **changes) for name in names]


SAMPLE = (
    *("gunicorn-regex", "gunicorn-heavy", "gunicorn-pool-regex", "gunicorn-pool-slow"),
    *("redis-py-regex", "redis-py-very-costly", "paho-loop", "paho-costly"),
)
# Each gets a small part of its limit, as a pod with no limit fills the node.
# A sign must hold for longer there.
GETS_A_FIFTH_OF_ITS_LIMIT = {"resources": {"limits": {"cpu": "200m"}, "requests": {"cpu": "35m"}}}
STARVED = again("starved", *SAMPLE, container=GETS_A_FIFTH_OF_ITS_LIMIT, watched_longer=25)
# The same under a limit that the kernel's figure for the wait does not reach.
ONE_CORE = {"resources": {"limits": {"cpu": "1"}, "requests": {"cpu": "20m"}}}
STARVED += again(
    "starved-one-core", "paho-loop", "paho-costly", "redis-py-very-costly", container=ONE_CORE, watched_longer=260
)
# Its queue runs dry. It goes on waking for a timer, and each time waits for a CPU.
STARVED += server(
    "paho-timer",
    "python-consumer mqtt-timer",
    {},
    {"idle-starved": NOBODY},
    calm=stream("mqtt", "ok", 4),
    calm_goes_on=False,
    ready=Ready.LOGS,
    container=ONE_CORE,
)
# The agent is installed once these are hot.
BEFORE_THE_AGENT = again(
    "early",
    *SAMPLE,
    *("gunicorn-unix-regex", "gunicorn-haproxy-loop", "gunicorn-resets-loop", "uvicorn-regex", "puma-loop"),
    *("celery-redis-regex", "postgres-long-query", "gunicorn-gzip", "gunicorn-loading", "jobs-load-model"),
    *("jobs-polls-and-traffic-stops", "jobs-leak-then-background-job", "paho-no-ack-very-costly"),
    *("python-stick", "jobs-leak-then-one-turns-heavy", "jobs-heavy-then-leak"),
)
# Two connections open together, so the busy one's thread is as old as the other's unanswered request.
LEAK_AND_HEAVY = together(once("/forget"), keep_alive("/heavy", 1, 0, patience=30))
BEFORE_THE_AGENT += [Case("jobs-leak-and-heavy-together-early", "jobs threads", BUSY, LEAK_AND_HEAVY)]
BACKLOG_AND_LEAK = together(send("redis", "heavy", 2000), once("/forget"))
BEFORE_THE_AGENT += [
    Case("consumer-backlog-and-leak-early", "leaky-consumer", BUSY, BACKLOG_AND_LEAK, calm=stream("redis", "ok", 4))
]
