"""The brokers that consumers take their work from, as processes on the node, and the clients that feed them."""

import asyncio
import contextlib
import functools
import socket
import subprocess
from typing import IO

from .. import LOGS, STATE, until
from . import programs
from .clients import Client, Target

FOLDER = STATE / "brokers"
FILES = {
    "rabbitmq.conf": "loopback_users = none\n",
    "mosquitto.conf": "listener 1883\nallow_anonymous true\nuser root\n",
    "nats.conf": 'ping_interval: "1h"\n',
}
RABBITMQ = (
    f"env HOME={FOLDER} RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_CONFIG_FILE={FOLDER}/rabbitmq.conf"
    f" RABBITMQ_MNESIA_BASE={FOLDER} RABBITMQ_LOG_BASE={FOLDER} RABBITMQ_ENABLED_PLUGINS_FILE={FOLDER}/plugins"
    " /usr/lib/rabbitmq/bin/rabbitmq-server"
)
BY_PORT = {
    1883: "/usr/sbin/mosquitto -c mosquitto.conf",
    4222: "/usr/sbin/nats-server -c nats.conf",
    5432: programs.postgres(FOLDER / "postgres", programs.BUILT / "pgdata"),
    5672: RABBITMQ,
    6379: "redis-server --protected-mode no --save ''",
}
PADDING = "x" * 200


def is_listening(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


@functools.cache
def start() -> IO[str]:
    """Gives the producer's input. The processes end with the cluster."""
    programs.build({"postgres"})
    FOLDER.mkdir()
    for name, text in FILES.items():
        (FOLDER / name).write_text(text)
    with (LOGS / "brokers.log").open("a") as log:
        for command in BY_PORT.values():
            subprocess.Popen(command, shell=True, cwd=FOLDER, stdout=log, stderr=log)
        until(f"the brokers to listen; see {log.name}", lambda: all(map(is_listening, BY_PORT)), 180, 1)
        script = ["/usr/bin/python3", f"{programs.BUILT}/producer.py"]
        producer = subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True)
    if not (producer.stdin and producer.stdout and producer.stdout.readline()):
        raise RuntimeError(f"the producer did not start; see {log.name}")
    return producer.stdin


def send(protocol: str, work: str, count: int = 1, queue_suffix: str = "") -> Client:
    """Puts so many messages in the pod's queue at once."""

    async def put(target: Target) -> None:
        print(*[f"{protocol} {target.pod}{queue_suffix} {work} {PADDING}"] * count, sep="\n", file=start(), flush=True)

    return put


def stream(protocol: str, work: str, rate: float, queue_suffix: str = "") -> Client:
    async def put(target: Target) -> None:
        while True:
            await send(protocol, work, 1, queue_suffix)(target)
            await asyncio.sleep(1 / rate)

    return put
