"""What it finds in programs that loop or compute."""

import contextlib
import shutil
import socket
import time
from pathlib import Path

import pytest

from testbed import until

PYTHON = "/usr/bin/python3 hot.py"
LOCATIONS = {
    "./hot-c drain": "drain (hot.c:19)",
    "./hot-cpp read_numbers": "shop::read_numbers (held_out.cpp:17)",
    "./hot-go watch": "main.watch (hot.go:22)",
    "./hot-rust drain": "hot::drain (hot.rs:9)",
    f"{PYTHON} validate_email": "validate_email (hot.py:17)",
    "ruby hot.rb drain": "drain (hot.rb:13)",
    "java -Xmx32m Hot pollQueue": "Hot.pollQueue (Hot.java:22)",
    "java -Xmx32m -Xint Hot validateEmail": "Hot.validateEmail (Hot.java:26)",
    "node --perf-basic-prof --logfile=/dev/null --no-logfile-per-isolate hot.js follow": "follow (hot.js:3)",
}


def stack_when(inspector, pod, is_wanted):
    """A program's first stack may be from its start."""
    seen = []

    def look():
        seen.append(inspector.ask(pod))
        return is_wanted(seen[-1].get("stack", {})) and seen[-1]["stack"]

    try:
        return until("a stack", look, every=0.5)
    except TimeoutError:
        raise AssertionError(seen[-1]) from None


def test_the_stack_names_the_looping_function_and_its_line_in_each_language(inspector, start):
    pods = {start(command, 150): location for command, location in LOCATIONS.items()}
    for pod in pods:
        inspector.ask(pod)
    for pod, location in pods.items():
        stack = stack_when(inspector, pod, lambda stack, location=location: stack.get("location") == location)
        assert location in stack["frames"] and "advice" not in stack


def test_a_stripped_go_program_alone_in_its_root_shows_even_what_was_inlined(inspector, start, zoo, tmp_path):
    shutil.copy(zoo / "hot-go", tmp_path)
    stack = stack_when(inspector, start(f"chroot {tmp_path} /hot-go follow"), lambda stack: "location" in stack)
    assert stack["frames"][:2] == ["main.last (hot.go:47)", "main.follow (hot.go:56)"]


def test_without_names_it_gives_the_command_that_gets_them(inspector, start):
    for command, advice in (
        ("busybox sh -c 'while :; do :; done'", "gdb -p"),
        ("node hot.js follow", "--perf-basic-prof"),
    ):
        stack = stack_when(
            inspector, start(command, 300), lambda stack, advice=advice: advice in stack.get("advice", "")
        )
        assert "location" not in stack


def test_loops_repeat_and_computations_never_do(inspector, start):
    loops = ["busybox sh -c 'while :; do :; done'", "./hot-go watch", f"{PYTHON} parse", "./hot-c drain"]
    others = [f"{PYTHON} {function}" for function in ("count", "fibonacci", "frequencies", "scan_file")]
    others += [f"./hot-c {function}" for function in ("count", "orbit", "rounds", "await_worker", "poll_shared")]
    others += [
        "./hot-go tally",
        "./hot-go awaitWorker",
        "./hot-cpp poll_politely",
        "sh -c 'until [ -e never ]; do :; done'",
    ]
    pods = {command: start(command, 50) for command in loops + others}
    longest, reads_files = dict.fromkeys(pods, 0), set()

    def loops_have_repeated():
        for command, pod in pods.items():
            found = inspector.ask(pod)
            longest[command] = max(longest[command], found.get("repetition", {}).get("millis", 0))
            reads_files.update([command] if found["fileBytesPerCpuSecond"] else [])
        return all(longest[command] >= 20_000 for command in loops)

    until(f"the loops to repeat: {longest}", loops_have_repeated, 120, 1)
    assert {command: longest[command] for command in others} == dict.fromkeys(others, 0)
    assert reads_files == {f"{PYTHON} scan_file"}
    assert "repetition" not in inspector.ask(pods[loops[0]], begins_heat=True)


def test_it_tells_how_long_ago_a_request_came_only_if_its_client_waited_in_vain(inspector, start):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    pod = start(f"/usr/bin/python3 jobs.py threads {port}")

    def connect():
        with contextlib.suppress(ConnectionError):
            return socket.create_connection(("127.0.0.1", port))

    def abandoned():
        rows = (row.split() for row in Path("/proc/net/tcp").read_text().splitlines())
        return [int(row[9]) for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "08" and row[9] != "0"]

    def converse(*paths, patience=0.7):
        """Waits for each answer but that to /forget. Gives the time of the last request."""
        with until("the server", connect, every=0.1) as client, client.makefile("rb") as answers:
            for path in paths:
                # The kernel tells a request from the answer before it only by their times.
                time.sleep(0.05)
                asked = time.monotonic()
                client.sendall(f"GET {path} HTTP/1.1\r\n\r\n".encode())
                assert path == "/forget" or answers.read(2041).endswith(b"x")
            time.sleep(patience)
        return asked

    on_a_new_connection = converse("/forget")
    converse("/block")
    converse("/forget", patience=0)
    on_an_open_connection = converse("/heavy", "/forget")
    until("four abandoned sockets", lambda: len(abandoned()) == 4)

    def arrivals():
        ages = inspector.ask(pod, abandonedSockets=abandoned()).get("unansweredForMillis", [])
        return sorted(time.monotonic() - age / 1000 for age in ages)

    found = until("the requests", arrivals, every=0.2)
    assert found == pytest.approx([on_a_new_connection, on_an_open_connection], abs=0.5)
    assert "unansweredForMillis" not in inspector.ask(pod, abandonedSockets=[])
    assert len(abandoned()) == 4
    converse("/")
