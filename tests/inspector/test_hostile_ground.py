"""Processes and files that are not what they should be. The fixtures check that the inspector lives on, and that no
process is left stopped."""

import contextlib
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from testbed import until
from testbed.bare_pod import Inspector

PYTHON = "/usr/bin/python3"
SECTION_HEADERS_AT, SECTION_COUNT_AT, SECTION_HEADER_BYTES, SECTION_SIZE_AT = 0x28, 0x3C, 64, 32


def outcome(inspector, pod, target=None):
    """The first answer that has a stack or a failure."""

    def ask():
        answer = inspector.ask(pod, target)
        return answer if {"stack", "failure"} & answer.keys() else None

    return until("the first look", ask)


def started(pod, program):
    until(f"{program} to start", lambda: program in os.readlink(f"/proc/{pod.process.pid}/exe"))
    return pod


def test_a_truncated_binary_gives_no_location_and_says_why(inspector, start, zoo, tmp_path):
    whole = (zoo / "hot-c").read_bytes()
    (cut := tmp_path / "cut").write_bytes(whole[: struct.unpack_from("Q", whole, SECTION_HEADERS_AT)[0] - 100])
    cut.chmod(0o755)
    stack = outcome(inspector, started(start(f"{cut} count"), "cut"))["stack"]
    assert "location" not in stack and "is no 64-bit ELF file" in stack["advice"]


def test_enormous_binaries_hold_up_no_other_pod(inspector, start, zoo, tmp_path):
    data = bytearray((zoo / "hot-c").read_bytes())
    (headers,), (count,) = (
        struct.unpack_from("Q", data, SECTION_HEADERS_AT),
        struct.unpack_from("H", data, SECTION_COUNT_AT),
    )
    # The last three sections are the symbols, their names and the sections' names.
    struct.pack_into("Q", data, headers + (count - 3) * SECTION_HEADER_BYTES + SECTION_SIZE_AT, 24 << 30)
    (huge := tmp_path / "huge").write_bytes(data)
    os.truncate(huge, 30 << 30)
    huge.chmod(0o755)
    pods = [started(start(f"{huge} count", 50), "huge") for _ in range(2)]
    for pod in pods:
        inspector.ask(pod)
    assert outcome(inspector, started(start("./hot-c drain"), "hot-c"))["stack"]["location"] == "drain (hot.c:19)"
    for pod in pods:
        assert outcome(inspector, pod)["failure"].startswith("the inspection ")


def test_a_process_that_ends_during_a_look_gives_no_stack(inspector, start):
    # It gets so little CPU time that the look is long.
    pod = started(start("./hot-c count", 10), "hot-c")
    target = pod.target()
    inspector.ask(pod, target)

    def is_sampling(child):
        return "perf_event" in Path(f"/proc/{child}/maps").read_text()

    until("the count and a look", lambda: sum(map(is_sampling, inspector.looks())) == 2, every=0.01)
    pod.process.kill()
    pod.limit(1000)
    pod.process.wait()
    answer = outcome(inspector, pod, target)
    assert "stack" not in answer and "ended" in answer["failure"]


def test_a_process_that_is_replaced_during_a_look_gives_no_stack(inspector, start):
    answer = outcome(inspector, start("""sh -c 'exec sh -c "$0" "$0"' 'exec sh -c "$0" "$0"'"""))
    assert "stack" not in answer and answer["failure"]


def test_an_id_that_another_pod_or_the_node_now_has_gives_no_stack(inspector, start):
    for other in started(start("./hot-c drain"), "hot-c").process.pid, os.getpid():
        pod = start("sleep 600")
        answer = outcome(inspector, pod, pod.target() | {"process": other, "thread": other})
        assert "stack" not in answer and "not in that container" in answer["failure"]


def test_ten_thousand_threads_are_refused(inspector, start, tmp_path):
    (source := tmp_path / "crowd.c").write_text("""
        #include <pthread.h>
        #include <unistd.h>
        int main(void) {
          pthread_t id;
          pthread_attr_t small;
          pthread_attr_init(&small), pthread_attr_setstacksize(&small, 1 << 15);
          for (int i = 0; i < 10000; i++) pthread_create(&id, &small, (void *(*)(void *))pause, 0);
          for (;;) {}
        }""")
    subprocess.run(["cc", "-o", tmp_path / "crowd", source], check=True)
    pod = start(tmp_path / "crowd", 500)
    until("the threads", lambda: len(os.listdir(f"/proc/{pod.process.pid}/task")) > 10_000)
    target = {"containerId": pod.container_id, "process": pod.process.pid, "thread": pod.process.pid}
    assert "more than 2000 threads" in outcome(inspector, pod, target)["failure"]


def test_a_pod_that_forks_without_end_has_one_look_at_a_time_and_does_not_repeat(inspector, start):
    pod, other = start("sh -c 'while :; do (:); done'"), start("./hot-c drain")

    def other_repeats():
        # Each pod has one look and one count.
        assert "repetition" not in inspector.ask(pod) and len(inspector.looks()) <= 4
        return inspector.ask(other).get("repetition", {}).get("millis", 0) > 8000

    until("the other pod to repeat", other_repeats, every=0.05)


def test_a_source_map_cannot_lead_to_another_processs_files(inspector, start, tmp_path):
    (secret := tmp_path / "secret").write_text(
        '{"version": 3, "sources": ["secret.ts"], "names": [], "mappings": "AAAA"}'
    )
    (script := tmp_path / "shop.js").write_text("function spin(it) { for (;;) it.n++ }; spin({ n: 1 })")
    (link := tmp_path / "shop.js.map").symlink_to(f"/proc/{os.getpid()}/root{secret}")
    pod = started(start(f"node {script}", 500), "node")

    def location():
        return (found := inspector.ask(pod).get("stack", {}).get("location", "")).startswith("spin ") and found

    assert until("its stack", location) == "spin (shop.js:1)"
    link.unlink()
    shutil.copy(secret, link)
    inspector.ask(pod, begins_heat=True)
    assert until("its stack", location) == "spin (secret.ts:1)"


def test_a_kernel_that_refuses_sampling_is_named_and_python_still_has_a_stack(start, tmp_path):
    assert int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) >= 2, "this kernel lets everyone sample"
    with contextlib.closing(Inspector(tmp_path, without="perfmon")) as inspector:
        assert "extraCapabilities" in (refusal := inspector.exchange(None)["samplingRefusal"])
        assert refusal in inspector.first_log_line
        answer = outcome(inspector, started(start("./hot-c drain"), "hot-c"))
        assert "stack" not in answer and "refuses perf_event_open" in answer["failure"]
        pod = start(f"{PYTHON} hot.py parse", 500)
        until("its stack", lambda: "parse" in inspector.ask(pod).get("stack", {}).get("location", ""))


@pytest.mark.parametrize("command", [f"{PYTHON} hot.py parse", "ruby hot.rb follow", "./hot-go watch"])
def test_killing_the_inspector_in_mid_look_ends_the_look_and_stops_nothing(start, tmp_path, command):
    pod = start(command, 300)

    def ticks():
        return sum(int(fields[11]) for fields in pod.threads().values())

    until("the loop to begin", lambda: ticks() > 40)
    with contextlib.closing(Inspector(tmp_path)) as inspector:
        inspector.ask(pod)
        children = until("the count and a look", lambda: len(found := inspector.looks()) == 2 and found, every=0.01)
    until("both to end", lambda: not any(Path(f"/proc/{child}/exe").exists() for child in children), 3)
    before = ticks()
    until("the pod to run on", lambda: ticks() > before + 5)
    with contextlib.closing(Inspector(tmp_path)) as again:
        assert "stack" in outcome(again, pod)


def test_only_the_agents_user_is_answered(start, tmp_path):
    with contextlib.closing(Inspector(tmp_path, agent_user=60917)) as inspector:
        with pytest.raises((ValueError, ConnectionError)):
            inspector.ask(start("./hot-c drain"))
        assert b"who is not the agent" in inspector.process.stderr.readline() and not inspector.looks()
