"""What it counts as a hot thread's own input and output."""

import contextlib
import os
from pathlib import Path

from testbed import until
from testbed.bare_pod import Inspector

LONG_ENOUGH = 6000
ISOLATED, SILENT, ONLY_LOGS, WORKS = "isolated", "silent", "only logs", "works"
MODES = {"alone": ISOLATED, "queue": SILENT}


def kind(activity):
    """None until it is clear."""
    longest = {"isolatedMillis": ISOLATED, "silentMillis": SILENT, "withoutWorkMillis": ONLY_LOGS}
    if activity["withoutWorkMillis"] >= LONG_ENOUGH:
        return next(name for field, name in longest.items() if activity[field] >= LONG_ENOUGH - 3000)
    return activity.get("notKnown") or (WORKS if "workMillisAgo" in activity else None)


def activities_once(inspector, pods, expected):
    """Gives them once all are of the expected kinds at the same time."""
    found = {}

    def kinds():
        found.update({name: inspector.ask(pod)["activity"] for name, pod in pods.items()})
        return {name: kind(activity) for name, activity in found.items()}

    try:
        until("the expected kinds", lambda: kinds() == expected, every=0.5)
    except TimeoutError:
        assert kinds() == expected
    return found


def test_each_kind_of_system_call_counts_as_what_it_is(inspector, start):
    expected = dict.fromkeys(["nothing", "closed", "kernel-files", "other-thread-talks"], ISOLATED)
    expected |= dict.fromkeys(["wake-up", "try-again", "sleep", "connect", "hand-over", "signal"], SILENT)
    expected |= dict.fromkeys(["log", "log-file", "log-flood"], ONLY_LOGS)
    expected |= dict.fromkeys(["send", "data-file", "fsync", "fork", "short-threads"], WORKS)
    expected |= {"io-uring": "its hot thread uses io_uring", "mapped-file": "its hot thread works in a mapped file"}
    try:
        found = activities_once(inspector, {name: start(f"./calls {name}", 50) for name in expected}, expected)
    finally:
        for left in Path("/tmp").glob("calls-??????*"):
            left.unlink()
    assert [name for name in found if found[name]["floodsLog"]] == ["log-flood"]
    assert [name for name in found if found[name]["retriesConnecting"]] == ["connect"]


def test_a_goroutine_is_judged_by_itself_on_whichever_thread_it_runs(inspector, start):
    expected = {"count": ISOLATED, "digest": ISOLATED, "allocate": ISOLATED, "delegate": SILENT, "publish": SILENT}
    expected |= {"countAndPublish": SILENT}
    expected |= {"talk": WORKS, "spawn": WORKS}
    found = activities_once(inspector, {name: start(f"./hot-go beside-talk {name}") for name in expected}, expected)
    assert found["talk"]["silentMillis"] < 2000 and found["delegate"]["isolatedMillis"] < 2000
    assert found["publish"]["withoutHandOverMillis"] < 2000


def test_a_runtimes_own_locks_are_no_hand_over_and_a_queue_is(inspector, start):
    commands = ["/usr/bin/python3 threads.py", "java -Xmx32m Threads"]
    expected = {f"{command} {mode}": kind for command in commands for mode, kind in MODES.items()}
    activities_once(inspector, {command: start(command, 200) for command in expected}, expected)


def test_one_process_that_works_counts_for_the_whole_pod(inspector, start):
    pod = start("sh -c './calls send & exec ./calls nothing'")
    silent, working = until("both", lambda: len(pod.processes()) == 2 and sorted(pod.processes()))
    target, other = ({"containerId": pod.container_id, "process": id, "thread": id} for id in (silent, working))
    assert until("the silent one", lambda: kind(inspector.ask(pod, target)["activity"])) == ISOLATED
    until("the other's work", lambda: kind(inspector.ask(pod, target, others=[other])["activity"]) == WORKS)
    assert inspector.ask(pod, target, others=[other])["activity"]["silentMillis"] < 2000


def test_counting_pauses_once_a_thread_has_worked_and_ends_with_the_hot_period(inspector, start):
    def is_counting():
        with contextlib.suppress(OSError):
            links = (os.readlink(fd) for look in inspector.looks() for fd in Path(f"/proc/{look}/fd").iterdir())
            return any("perf_event" in link for link in links)

    pod = start("./calls send")
    until("its work", lambda: "workMillisAgo" in inspector.ask(pod)["activity"])
    until("the pause", lambda: inspector.ask(pod)["activity"]["workMillisAgo"] > 3000 and not is_counting())
    until("the next count", lambda: inspector.ask(pod)["activity"]["workMillisAgo"] < 2000)
    inspector.ask(pod, begins_heat=True)
    until("its children to end", lambda: not inspector.looks(), 20)


def test_without_tracefs_it_starts_takes_stacks_and_says_what_it_cannot_know(start, tmp_path):
    with contextlib.closing(Inspector(tmp_path, has_tracefs=False)) as inspector:
        assert "tracefs" in inspector.first_log_line and "tracefs" in inspector.exchange(None)["tracingRefusal"]
        pod = start("./hot-c drain")
        answer = until("a repetition", lambda: "repetition" in (found := inspector.ask(pod)) and found)
        assert "tracefs" in answer["activity"]["notKnown"] and answer["activity"]["silentMillis"] == 0
        assert "stack" in answer
