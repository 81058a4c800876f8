"""The ways in which a program is asked. Each runs until it is cancelled, unless it says otherwise."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Coroutine

from .. import Json

Address = tuple[str, int]
Client = Callable[[Address], Coroutine[None, None, None]]
FAILURES = (OSError, EOFError, TimeoutError)


async def converse(address: Address, path: str, patience: float, pause: float | None) -> None:
    """Asks on one connection: once if there is no `pause`, and else until the server closes it."""
    async with asyncio.timeout(patience):
        reader, writer = await asyncio.open_connection(*address)
    try:
        while True:
            closing = "Connection: close\r\n" if pause is None else ""
            writer.write(f"GET {path} HTTP/1.1\r\nHost: zoo\r\n{closing}\r\n".encode())
            async with asyncio.timeout(patience):
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                length = re.search(rb"content-length: (\d+)", head)
                await (reader.readexactly(int(length[1])) if length else reader.read())
            if pause is None or b"connection: close" in head:
                return
            await asyncio.sleep(pause)
    finally:
        writer.close()


async def is_answering(address: Address) -> bool:
    with contextlib.suppress(*FAILURES):
        await converse(address, "/", 5, None)
        return True
    return False


def once(path: str, patience: float = 1) -> Client:
    async def ask(address: Address) -> None:
        with contextlib.suppress(*FAILURES):
            await converse(address, path, patience, None)

    return ask


def keep_alive(path: str, count: int, pause: float, patience: float = 2) -> Client:
    """Each of `count` clients waits for its answer, pauses, and asks again. It reconnects after giving up."""

    async def one(address: Address) -> None:
        while True:
            with contextlib.suppress(*FAILURES):
                await converse(address, path, patience, pause)
            await asyncio.sleep(pause)

    return together(*[one] * count)


def arrivals(path: str, rate: float, patience: float = 2) -> Client:
    """So many new connections a second, however slow the answers are."""

    async def ask(address: Address) -> None:
        async with asyncio.TaskGroup() as requests:
            while True:
                requests.create_task(once(path, patience)(address))
                await asyncio.sleep(1 / rate)

    return ask


async def flood(address: Address) -> None:
    url = f"http://{address[0]}:{address[1]}/"
    wrk = await asyncio.create_subprocess_exec("wrk", "-t1", "-c8", "-d600", url, stdout=asyncio.subprocess.DEVNULL)
    try:
        await wrk.wait()
    finally:
        wrk.kill()
        await wrk.wait()


def messages(calm_seconds: float, rate: float, cost: int) -> Client:
    """Feeds a queue consumer 20 cheap messages a second, and after `calm_seconds` these."""

    async def feed(address: Address) -> None:
        while True:
            with contextlib.suppress(OSError):
                _, writer = await asyncio.open_connection(*address)
                break
            await asyncio.sleep(1)
        with contextlib.closing(writer):
            for _ in range(int(calm_seconds * 20)):
                writer.write(b"2000 " + b"x" * 500 + b"\n")
                await asyncio.sleep(0.05)
            while True:
                writer.write((b"%d " % cost + b"x" * 500 + b"\n") * round(rate / 20))
                await writer.drain()
                await asyncio.sleep(0.05)

    return feed


def together(*clients: Client) -> Client:
    async def ask(address: Address) -> None:
        await asyncio.gather(*(client(address) for client in clients))

    return ask


def after(seconds: float, client: Client) -> Client:
    async def ask(address: Address) -> None:
        await asyncio.sleep(seconds)
        await client(address)

    return ask


def while_asked(servers: list[Json], clients: dict[int, Client], work: Callable[[], object]) -> None:
    """Runs `work` while each of the pods `servers` is asked by `clients`, which are keyed by port."""

    async def ask() -> None:
        addresses = [(server["status"]["podIP"], port) for server in servers for port in clients]
        asking = asyncio.gather(*(clients[port]((host, port)) for host, port in addresses))
        await asyncio.to_thread(work)
        asking.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await asking

    asyncio.run(ask())
