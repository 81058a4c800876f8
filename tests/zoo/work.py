"""What a request's path, or a message's first word, makes a Python program do."""

import contextlib
import os
import re
import socket
import subprocess
import threading
import time

LOCK = threading.Lock()


def burn(millis: float) -> None:
    end = time.thread_time() + millis / 1000
    while time.thread_time() < end:
        sum(range(5000))


def loop() -> None:
    while True:
        pass


def read_closed_socket() -> None:
    ours, theirs = socket.socketpair()
    theirs.close()
    while not ours.recv(1):
        pass


def spin_on_lock() -> None:
    """It forgets that it holds the lock already, so every later request waits too."""
    LOCK.acquire()
    while not LOCK.acquire(blocking=False):
        os.sched_yield()


def redial(pause: float = 0) -> None:
    while True:
        with contextlib.suppress(OSError), socket.socket() as connection:
            return connection.connect(("127.0.0.1", 9))
        if pause:
            time.sleep(pause)


def flood_log() -> None:
    while True:
        burn(1)
        print("error: try again", flush=True)


def archive() -> None:
    with open("/tmp/archive", "wb") as file:
        while True:
            burn(5)
            file.write(os.urandom(20_000))


def compute_while_redialling() -> None:
    threading.Thread(target=redial, args=[0.02]).start()
    threading.Thread(target=burn, args=[1e9]).start()


def gzip(output: str) -> None:
    with open("/dev/urandom", "rb") as backup, open(output, "wb") as file:
        subprocess.Popen(["gzip", "-9"], stdin=backup, stdout=file)


WORK = {
    "light": lambda: burn(4),
    "heavy": lambda: burn(40),
    "slow": lambda: burn(250),
    "loop": loop,
    "regex": lambda: re.match(r"(a+)+$", "a" * 64 + "!"),
    "closed": read_closed_socket,
    "lock": spin_on_lock,
    "redial": redial,
    "log": flood_log,
    "archive": archive,
    "offline": compute_while_redialling,
    "gzip": lambda: gzip("/tmp/backup.gz"),
    "verify": lambda: gzip("/dev/null"),
    "reindex": lambda: threading.Thread(target=burn, args=[1e9]).start(),
}


def do(request: str) -> None:
    with LOCK:
        pass
    WORK.get(request.strip("/").split(" ")[0], lambda: burn(0.2))()
