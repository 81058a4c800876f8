"""Programs that are hot for good reasons which look bad. The first argument chooses one."""

import _thread
import contextlib
import os
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer


def compute(seconds: float = 1e9) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(100_000))


class Handler(BaseHTTPRequestHandler):
    """/batch starts a long job in a thread, /block and /stall do it in the handler, and /forget leaks the socket."""

    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        if self.path == "/forget":
            threading.Event().wait()
        if self.path == "/keep-alive":
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1)
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if self.path == "/stall":
            compute(18)
        if self.path == "/batch":
            threading.Thread(target=compute).start()
        sum(range({"/heavy": 1_500_000, "/slow": 25_000_000}.get(self.path, 2_000)))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2000\r\n\r\n" + b"x" * 2000)
        if self.path == "/block":
            compute()


def serve_in_threads(port: int = 8080) -> None:
    ThreadingHTTPServer(("", port), Handler).serve_forever()


def consume() -> None:
    """Takes lines from one connection, works on each for as long as it says, and answers every thousandth."""
    connection, _ = socket.create_server(("", 8080)).accept()
    for count, line in enumerate(connection.makefile("rb")):
        sum(range(int(line.split()[0])))
        if count % 1000 == 0:
            connection.sendall(b"ok\n")


def warm_up() -> None:
    """Listens at once, so that requests pile up, and answers only after a minute of work."""
    server = ThreadingHTTPServer(("", 8080), Handler)
    compute(60)
    server.serve_forever()


def crowd(threads: int, sockets: int) -> None:
    """Computes beside so many idle threads and sockets. Children hold the sockets, as one process has too few."""
    listener = socket.create_server(("::", 8080), family=socket.AF_INET6, dualstack_ipv6=True)
    for first in range(0, sockets, 800):
        ready, done = os.pipe()
        if os.fork() == 0:
            # One pair of addresses has too few ports for all.
            address = (f"127.0.0.{first // 800 + 1}", 8080)
            pairs = range(min(800, sockets - first) // 2)
            held = [(socket.create_connection(address), listener.accept()) for _ in pairs]
            os.write(done, b"%d" % len(held))
            threading.Event().wait()
        os.read(ready, 8)
    threading.stack_size(65536)
    for _ in range(threads):
        _thread.start_new_thread(time.sleep, (1e6,))
    compute()


def at_connection_limit() -> None:
    """Serves two clients, and leaves the others in the queue of its listening socket."""
    server = HTTPServer(("", 8080), Handler)
    for _ in range(2):
        threading.Thread(target=server.serve_forever).start()


def poll() -> None:
    """Never sleeps, as servers do that want the least delay. It reports each request to a Redis, and leaks a socket."""
    listener, clients = socket.create_server(("", 8080)), []
    listener.setblocking(False)
    reports = socket.create_connection((os.environ["BROKERS"], 6379))
    reports.sendall(b"CLIENT REPLY OFF\r\n")
    while True:
        with contextlib.suppress(BlockingIOError):
            clients.append(listener.accept()[0])
        for client in list(clients):
            with contextlib.suppress(BlockingIOError), contextlib.suppress(ConnectionError):
                if client.recv(4096, socket.MSG_DONTWAIT):
                    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
                    reports.sendall(b"INCR requests\r\n")
                else:
                    clients.remove(client)


def load_model() -> None:
    """Listens, downloads for a while over a connection that it keeps, and then computes."""
    with socket.create_server(("", 8080)), socket.create_connection((os.environ["BROKERS"], 6379)) as store:
        for _ in range(400):
            store.sendall(b"INFO\r\n")
            store.recv(65536)
            time.sleep(0.1)
        compute()


PROGRAMS = {
    "limited": at_connection_limit,
    "poll": poll,
    "load-model": load_model,
    "crowd": lambda: crowd(*map(int, sys.argv[2:])),
    "compute": compute,
    "consume": consume,
    "warm-up": warm_up,
    "threads": lambda: serve_in_threads(*map(int, sys.argv[2:])),
    "one-thread": lambda: HTTPServer(("", 8080), Handler).serve_forever(),
}
PROGRAMS[sys.argv[1]]()
