"""What it finds out about the requests whose clients have left."""

import contextlib
import socket
import time
from pathlib import Path

import pytest

from testbed import until

OPEN, ABANDONED = "01", "08"


class Server:
    """It has a thread for each connection."""

    def __init__(self, inspector, start):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.inspector, self.pod = inspector, start(f"/usr/bin/python3 jobs.py threads {self.port}")

    def connect(self):
        def attempt():
            with contextlib.suppress(ConnectionError):
                return socket.create_connection(("127.0.0.1", self.port))

        return until("the server", attempt, every=0.1)

    def sockets(self, state):
        rows = (row.split() for row in Path("/proc/net/tcp").read_text().splitlines())
        own = (row for row in rows if row[1].endswith(f":{self.port:04X}") and row[9] != "0")
        return [int(row[9]) for row in own if row[3] == state]

    def converse(self, *paths, patience=0.7):
        """Waits for each answer but that to /forget. Gives the time of the last request."""
        with self.connect() as client, client.makefile("rb") as answers:
            for path in paths:
                # The kernel tells a request from the answer before it only by their times.
                time.sleep(0.05)
                asked = time.monotonic()
                client.sendall(f"GET {path} HTTP/1.1\r\n\r\n".encode())
                assert path == "/forget" or answers.read(2041).endswith(b"x")
            time.sleep(patience)
        return asked

    def arrivals(self):
        sockets = {"abandoned": self.sockets(ABANDONED), "withClient": self.sockets(OPEN)}
        ages = self.inspector.ask(self.pod, sockets=sockets).get("unansweredForMillis", [])
        return sorted(time.monotonic() - age / 1000 for age in ages)


def test_it_tells_how_long_ago_a_request_came_only_if_its_client_waited_in_vain(inspector, start):
    server = Server(inspector, start)
    on_a_new_connection = server.converse("/forget")
    server.converse("/block")
    server.converse("/forget", patience=0)
    on_an_open_connection = server.converse("/heavy", "/forget")
    until("four abandoned sockets", lambda: len(server.sockets(ABANDONED)) == 4)

    found = until("the requests", server.arrivals, every=0.2)
    assert found == pytest.approx([on_a_new_connection, on_an_open_connection], abs=0.5)
    assert "unansweredForMillis" not in inspector.ask(server.pod)
    assert len(server.sockets(ABANDONED)) == 4
    server.converse("/")


def test_it_tells_nothing_while_the_hot_thread_may_be_serving_another_client(inspector, start):
    server = Server(inspector, start)
    server.converse("/forget")
    # Another thread waits on this first connection all along.
    with server.connect():
        with server.connect() as served:
            served.sendall(b"GET /block HTTP/1.1\r\n\r\n")
            served.recv(1)
            # The inspector looks at once, and again within this time.
            end = time.monotonic() + 5
            while time.monotonic() < end:
                assert not server.arrivals()
                time.sleep(0.2)
        assert len(until("the request", server.arrivals, every=0.2)) == 1
        assert len(server.sockets(OPEN)) == 1


def test_the_reply_to_a_keepalive_probe_is_not_taken_for_a_client_that_waited(inspector, start):
    server = Server(inspector, start)
    server.converse("/keep-alive", "/forget", patience=0)
    waited = server.converse("/forget", patience=2.5)
    until("two abandoned sockets", lambda: len(server.sockets(ABANDONED)) == 2)
    assert until("the request", server.arrivals, every=0.2) == pytest.approx([waited], abs=0.5)
