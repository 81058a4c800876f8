"""A service whose hot thread leaves its input and output to other threads. gunicorn runs `app`, and Uvicorn `asgi`."""

import asyncio
import collections
import functools
import logging
import logging.handlers
import mmap
import os
import queue
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

ROWS = range(10**5)
records = queue.SimpleQueue()
log = logging.getLogger("rows")
log.setLevel(logging.INFO)
log.addHandler(logging.handlers.QueueHandler(records))
logging.handlers.QueueListener(records, logging.StreamHandler(sys.stdout)).start()
log.propagate = False
pool = ThreadPoolExecutor(1)
inbox = collections.deque()


def validate_email(seconds=0.04):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(5000))


def import_rows():
    for row in ROWS:
        validate_email()
        log.info("imported row %d", row)


def post(body):
    urllib.request.urlopen(f"http://{os.environ['BROKERS']}:4318", body).close()


def upload_rows():
    for row in ROWS:
        validate_email()
        pool.submit(post, b"row %d" % row).result()


def fill_index():
    with open("/tmp/index", "w+b") as file:
        file.truncate(1 << 20)
        index = mmap.mmap(file.fileno(), 0)
        for row in ROWS:
            validate_email()
            index[row * 8 : row * 8 + 8] = row.to_bytes(8)


def dispatch():
    while True:
        if inbox:
            inbox.popleft().set()


def give_job():
    inbox.append(done := threading.Event())
    done.wait()


def rebuild_index():
    """It is more calls away from the hot code than a stack shows."""
    layers = {"step0": functools.partial(validate_email, 1e9)}
    for depth in range(1, 20):
        exec(f"def step{depth}(): step{depth - 1}()", layers)
    layers["step19"]()


PATHS = {"/import": import_rows, "/upload": upload_rows, "/index": fill_index, "/rebuild": rebuild_index}
PATHS |= {"/lead": lambda: threading.Thread(target=dispatch).start(), "/job": give_job}


def app(request, start_response):
    PATHS.get(request["PATH_INFO"], bool)()
    start_response("200 OK", [("Content-Length", "200")])
    return [b"x" * 200]


async def asgi(scope, _, send):
    """Starlette and FastAPI run an endpoint that is not async in this way."""
    if scope["path"] == "/signup":
        await asyncio.get_running_loop().run_in_executor(pool, validate_email)
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2000")]})
    await send({"type": "http.response.body", "body": b"x" * 2000})
