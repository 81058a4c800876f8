"""A thread that computes beside one that often takes the GIL. With `queue`, it hands its results over."""

import queue
import sys
import threading
import time

results = queue.SimpleQueue()


def tick():
    while True:
        time.sleep(0.02)


def collect():
    while True:
        results.get()


threading.Thread(target=tick).start()
threading.Thread(target=collect).start()
while True:
    total = sum(number * number for number in range(500_000))
    if sys.argv[1] == "queue":
        results.put(total)
