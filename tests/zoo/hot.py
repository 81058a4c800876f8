"""Endless loops and long computations. With a second argument it serves, and /start runs the first in a thread."""

import hashlib
import itertools
import json
import os
import queue
import random
import re
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def validate_email() -> None:
    re.match(r"^(\w+\.?)+@", "a" * 64)


def parse() -> None:
    text, at = "key=value;;next", 0
    while at < len(text):
        if text[at] != ";":
            at += 1


def follow() -> None:
    parents, name = {"a": "b", "b": "c", "c": "a"}, "a"
    while name in parents:
        name = parents[name]


def drain() -> None:
    ours, theirs = socket.socketpair()
    theirs.close()
    while not ours.recv(4096).endswith(b"\n"):
        pass


def poll_queue() -> None:
    jobs: queue.Queue[int] = queue.Queue()
    while jobs.empty():
        pass


def count() -> None:
    number = 0
    while number != -1:
        number += 1


def primes() -> None:
    for number in itertools.count(10**9):
        all(number % divisor for divisor in range(2, int(number**0.5)))


def fibonacci(number: int = 70) -> int:
    return number if number < 2 else fibonacci(number - 1) + fibonacci(number - 2)


def queens(placed: tuple[int, ...] = ()) -> int:
    free = (at for at in range(24) if all(abs(at - it) not in (0, len(placed) - row) for row, it in enumerate(placed)))
    return len(placed) == 24 or sum(queens((*placed, at)) for at in free)


def permutations() -> None:
    for order in itertools.permutations(range(20)):
        if order[0] > 20:
            return


def same_sum() -> None:
    for _ in range(10**12):
        sum(range(200))


def stretch_key() -> None:
    hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 2**31 - 1)


def simulate() -> None:
    while random.random() < 2:
        pass


def encode() -> None:
    for _ in range(10**12):
        json.loads(json.dumps({"items": list(range(100))}))


def scan_file() -> None:
    with open(f"/tmp/scanned-{os.getpid()}", "w+b", buffering=0) as file:
        os.unlink(file.name)
        file.truncate(1 << 40)
        while file.read(16):
            pass


def frequencies() -> None:
    methods = random.choices(["GET", "PUT", "POST", "HEAD"], k=200_000)
    print(max(methods.count(method) for method in methods))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/start":
            threading.Thread(target=globals()[sys.argv[1]]).start()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok")


if sys.argv[2:]:
    ThreadingHTTPServer(("", int(sys.argv[2])), Handler).serve_forever()
globals()[sys.argv[1]]()
