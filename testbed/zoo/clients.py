"""The ways in which a program is asked. Each runs until it is cancelled, unless it says otherwise."""

import asyncio
import contextlib
import itertools
import re
import socket
import struct
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import NamedTuple

from .. import Json


class Target(NamedTuple):
    host: str
    port: int
    namespace: str
    pod: str

    @classmethod
    def of(cls, pod: Json, port: int) -> "Target":
        return cls(pod["status"]["podIP"], port, pod["metadata"]["namespace"], pod["metadata"]["name"])


Client = Callable[[Target], Coroutine[None, None, None]]
FAILURES = (OSError, EOFError, TimeoutError)


async def converse(
    target: Target, paths: Iterable[str], patience: float, pause: float | None, resets: bool = False, delay: float = 0
) -> None:
    """Asks on one connection: once if there is no `pause`, and else until the paths end or the server closes it.
    The first request comes `delay` seconds after it has connected."""
    async with asyncio.timeout(patience):
        reader, writer = await asyncio.open_connection(target.host, target.port)
    if resets:
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    try:
        await asyncio.sleep(delay)
        for path in paths:
            closing = "Connection: close\r\n" if pause is None else ""
            writer.write(f"GET {path} HTTP/1.1\r\nHost: zoo\r\n{closing}\r\n".encode())
            async with asyncio.timeout(patience):
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                if not head.startswith((b"http/1.1 200", b"http/1.0 200")):
                    raise ConnectionError(head)
                length = re.search(rb"content-length: (\d+)", head)
                await (reader.readexactly(int(length[1])) if length else reader.read())
            if pause is None or b"connection: close" in head:
                return
            await asyncio.sleep(pause)
    finally:
        writer.close()


async def is_answering(target: Target) -> bool:
    with contextlib.suppress(*FAILURES):
        await converse(target, ["/"], 5, None)
        return True
    return False


def once(path: str, patience: float = 1, resets: bool = False) -> Client:
    async def ask(target: Target) -> None:
        with contextlib.suppress(*FAILURES):
            await converse(target, [path], patience, None, resets)

    return ask


async def keep_conversing(target: Target, paths: Iterable[str], patience: float, pause: float) -> None:
    """Reconnects after each failure, and goes on with the next of `paths`."""
    while True:
        with contextlib.suppress(*FAILURES):
            await converse(target, paths, patience, pause)
        await asyncio.sleep(pause)


def keep_alive(path: str, count: int, pause: float, patience: float = 2) -> Client:
    """Each of `count` clients waits for its answer, pauses, and asks again. It reconnects after giving up."""

    async def one(target: Target) -> None:
        await keep_conversing(target, itertools.repeat(path), patience, pause)

    return together(*[one] * count)


def crowd(count: int) -> Client:
    """Keep-alive clients that connect one by one, and ask only once all have. An overloaded server hardly accepts."""

    async def one(target: Target, number: int) -> None:
        await asyncio.sleep(number / 20)
        with contextlib.suppress(*FAILURES):
            await converse(target, itertools.repeat("/"), 600, 0.1, delay=(count - number) / 20 + 5)
        await keep_conversing(target, itertools.repeat("/"), 600, 0.1)

    async def ask(target: Target) -> None:
        while not await is_answering(target):
            await asyncio.sleep(0.5)
        await asyncio.gather(*(one(target, number) for number in range(count)))

    return ask


def on_open_connection(seconds: float, path: str) -> Client:
    """A keep-alive client whose first request after `seconds` is for `path`. It then goes on over a new connection."""

    async def ask(target: Target) -> None:
        due = time.monotonic() + seconds
        while time.monotonic() < due:
            usual = itertools.takewhile(lambda _: time.monotonic() < due, itertools.repeat("/"))
            with contextlib.suppress(*FAILURES):
                await converse(target, itertools.chain(usual, [path]), 3, 0.1)
            await asyncio.sleep(0.1)
        await keep_alive("/", 1, 0.1)(target)

    return ask


def turns_to(seconds: float, path: str) -> Client:
    """A keep-alive client that after `seconds` asks only for `path`, on the same connection."""

    async def ask(target: Target) -> None:
        due = time.monotonic() + seconds
        paths = ("/" if time.monotonic() < due else path for _ in itertools.count())
        await keep_conversing(target, paths, 30, 0.1)

    return ask


def arrivals(path: str, rate: float, patience: float = 2, resets: bool = False) -> Client:
    """So many new connections a second, however slow the answers are."""

    async def ask(target: Target) -> None:
        async with asyncio.TaskGroup() as requests:
            while True:
                requests.create_task(once(path, patience, resets)(target))
                await asyncio.sleep(1 / rate)

    return ask


def command(*words: str, stdin: str = "") -> Client:
    """Runs a program until it ends. Its arguments can name the target's fields, as in `{host}`."""

    async def ask(target: Target) -> None:
        arguments = [word.format(**target._asdict()) for word in words]
        quiet = asyncio.subprocess.DEVNULL
        child = await asyncio.create_subprocess_exec(
            *arguments, stdin=asyncio.subprocess.PIPE, stdout=quiet, stderr=quiet
        )
        try:
            await child.communicate(stdin.encode())
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()

    return ask


flood = command("wrk", "-t1", "-c8", "-d600", "http://{host}:{port}/")


def messages(calm_seconds: float, rate: float, cost: int) -> Client:
    """Feeds a queue consumer 20 cheap messages a second, and after `calm_seconds` these."""

    async def feed(target: Target) -> None:
        while True:
            with contextlib.suppress(OSError):
                _, writer = await asyncio.open_connection(target.host, target.port)
                break
            await asyncio.sleep(1)
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            for _ in range(int(calm_seconds * 20)):
                writer.write(b"2000 " + b"x" * 500 + b"\n")
                await asyncio.sleep(0.05)
            while True:
                writer.write((b"%d " % cost + b"x" * 500 + b"\n") * round(rate / 20))
                await writer.drain()
                await asyncio.sleep(0.05)

    return feed


def together(*clients: Client) -> Client:
    async def ask(target: Target) -> None:
        await asyncio.gather(*(client(target) for client in clients))

    return ask


def after(seconds: float, client: Client) -> Client:
    async def ask(target: Target) -> None:
        await asyncio.sleep(seconds)
        await client(target)

    return ask


def while_asked(servers: list[Json], clients: dict[int, Client], work: Callable[[], object]) -> None:
    """Runs `work` while each of the pods `servers` is asked by `clients`, which are keyed by port."""

    async def ask() -> None:
        asking = asyncio.gather(*(clients[port](Target.of(server, port)) for server in servers for port in clients))
        await asyncio.to_thread(work)
        asking.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await asking

    asyncio.run(ask())
