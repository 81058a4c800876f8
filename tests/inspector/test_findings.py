"""What it finds in programs that loop or compute."""

import contextlib
import shutil

from testbed import until
from testbed.bare_pod import Inspector
from testbed.zoo.programs import BUILT

PYTHON = "/usr/bin/python3 hot.py"
LOCATIONS = {
    "./hot-c drain": "drain (hot.c:19)",
    "./hot-cpp read_numbers": "shop::read_numbers (held_out.cpp:17)",
    "./hot-go watch": "main.watch (hot.go:23)",
    "./hot-rust drain": "hot::drain (hot.rs:9)",
    f"{PYTHON} validate_email": "validate_email (hot.py:17)",
    "ruby hot.rb drain": "drain (hot.rb:12)",
    "java -Xmx32m Hot pollQueue": "Hot.pollQueue (Hot.java:22)",
    "java -Xmx32m -Xint Hot validateEmail": "Hot.validateEmail (Hot.java:26)",
    "node hot.js follow": "follow (hot.js:6)",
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
    assert stack["frames"][:2] == ["main.last (hot.go:48)", "main.follow (hot.go:57)"]


def test_with_no_location_it_gives_the_cause_or_the_command_that_gets_the_names(inspector, start):
    for command, advice in ("busybox sh -c 'while :; do :; done'", "gdb -p"), ("perl -e '1 while 1'", "runs in perl"):
        pod = start(command, 300)
        assert "location" not in stack_when(inspector, pod, lambda it, advice=advice: advice in it.get("advice", ""))


def test_an_older_kernel_without_process_vm_readv_gives_the_same_findings(start, tmp_path):
    with contextlib.closing(Inspector(tmp_path, prefix=[str(BUILT / "without_vm_readv")])) as inspector:
        pods = {start(command, 150): location for command, location in LOCATIONS.items()}
        for pod in pods:
            inspector.ask(pod)
        for pod, location in pods.items():
            stack_when(inspector, pod, lambda stack, location=location: stack.get("location") == location)
        until("the loop in C to repeat", lambda: "repetition" in inspector.ask(next(iter(pods))))
        assert inspector.ask(next(iter(pods)))["activity"]["isolatedMillis"] > 0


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
    longest = dict.fromkeys(pods, 0)

    def loops_have_repeated():
        for command, pod in pods.items():
            found = inspector.ask(pod)
            longest[command] = max(longest[command], found.get("repetition", {}).get("millis", 0))
        return all(longest[command] >= 20_000 for command in loops)

    until(f"the loops to repeat: {longest}", loops_have_repeated, 120, 1)
    assert {command: longest[command] for command in others} == dict.fromkeys(others, 0)
    assert "repetition" not in inspector.ask(pods[loops[0]], begins_heat=True)
