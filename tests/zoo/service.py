"""A service as people deploy one, for gunicorn: with a telemetry exporter and, under GRPC=1, gRPC on 9090."""

import itertools
import logging
import os
import queue
import threading
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import work
from web import application

__all__ = ["application"]


def post(body: bytes) -> None:
    urllib.request.urlopen(f"http://{os.environ['BROKERS']}:4318", body).close()


def repeat(*steps: Callable[[], object]) -> None:
    for step in itertools.cycle(steps):
        step()


def in_background(*steps: Callable[[], object]) -> None:
    threading.Thread(target=repeat, args=steps).start()


def paginate() -> None:
    page = 1
    while page != 0:
        page += 2


def follow() -> None:
    parents, name = {"a": "b", "b": "c", "c": "a"}, "a"
    while name in parents:
        name = parents[name]


def work_on_backlog() -> None:
    """Other threads read its input and send its results."""
    jobs, results = queue.Queue(64), queue.Queue(64)
    in_background(lambda: jobs.put(250))
    in_background(lambda: results.put(work.burn(jobs.get())))
    in_background(results.get, lambda: post(b"done"))


def serve_rpc() -> object:
    import grpc

    def handler(name: str) -> object:
        return grpc.unary_unary_rpc_method_handler(lambda *_: work.do(name) or b"")

    server = grpc.server(ThreadPoolExecutor(4))
    methods = {name: handler(name) for name in [*work.WORK, "ok"]}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("zoo.Work", methods)])
    server.add_insecure_port("0.0.0.0:9090")
    server.start()
    return server


work.WORK |= {
    "loop": paginate,
    "log": lambda: repeat(lambda: logging.error("try again")),
    "batch": lambda: repeat(work.WORK["slow"], lambda: post(b"one more")),
    "cycle": lambda: in_background(follow),
    "solve": lambda: in_background(paginate),
    "backlog": work_on_backlog,
    "export": lambda: in_background(work.WORK["slow"], lambda: print("exported", flush=True)),
    "poll": lambda: in_background(lambda: time.sleep(1e-6)),
}
in_background(lambda: time.sleep(5), lambda: post(b"span " * 400))
RPC = os.environ.get("GRPC") and serve_rpc()
