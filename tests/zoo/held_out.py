"""Endless loops and long computations that the sign `repeats` was not tuned on. A thread ticks beside each."""

import collections
import decimal
import heapq
import os
import select
import sys
import threading
import time
import zlib


def paginate() -> None:
    pages, token = {"": "a", "a": "b", "b": "a"}, ""
    while token is not None:
        token = pages.get(token)


def requeue() -> None:
    jobs = collections.deque(["broken"])
    while jobs:
        try:
            int(job := jobs.popleft())
        except ValueError:
            jobs.append(job)


def strip_tags() -> None:
    text = "a <b c"
    while "<" in text:
        text = text.replace("<b>", "")


def hung_up() -> None:
    reader, writer = os.pipe()
    os.close(writer)
    while select.select([reader], [], [], None):
        pass


def hanoi(disks: int = 60, start: str = "a", spare: str = "b", goal: str = "c") -> None:
    if disks:
        hanoi(disks - 1, start, goal, spare)
        hanoi(disks - 1, spare, start, goal)


def integrate() -> None:
    area = at = 0.0
    while at < 1e9:
        area, at = area + at * at * 1e-3, at + 1e-3


def life() -> None:
    cells = {(1, 0), (2, 1), (0, 2), (1, 2), (2, 2)}
    while cells:
        near = collections.Counter((x + a, y + b) for x, y in cells for a in (-1, 0, 1) for b in (-1, 0, 1))
        cells = {cell for cell, count in near.items() if count == 3 or count == 4 and cell in cells}


def schedule() -> None:
    events = [(number, number) for number in range(1, 50)]
    while True:
        heapq.heapreplace(events, (events[0][0] + events[0][1], events[0][1]))


def digits() -> None:
    decimal.getcontext().prec = 2000
    for number in range(2, 10**12):
        decimal.Decimal(number).sqrt()


def compress() -> None:
    stream, block = zlib.compressobj(9), bytes(1 << 16)
    while True:
        stream.compress(block)


def matrices() -> None:
    import numpy

    matrix = numpy.eye(120)
    for _ in range(10**12):
        matrix = matrix @ matrix


def tick() -> None:
    while True:
        time.sleep(0.5)


threading.Thread(target=tick, daemon=True).start()
globals()[sys.argv[1]]()
