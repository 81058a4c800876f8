"""Prints the diagnosis of each case, and fails if a healthy pod was ever called stuck, or no stuck one was found.

One healthy case may be called stuck without the inspector, as the manual says."""

import argparse
import contextlib
import gzip
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .. import AGENT, LOGS, ROOT, api
from ..agent import port_forward
from ..objects import BUSY, container, pod, policy
from . import basic, brokers, deployed, frameworks, handing_over, loops, open_connections
from .run import FOR_SECONDS, GRAVITY, RULES, Result, Run

GROUPS = {
    "deployed": deployed.CASES,
    "healthy": deployed.HEALTHY,
    "handing-over": handing_over.CASES,
    "basic": basic.CASES,
    "servers": frameworks.SERVERS,
    "consumers": frameworks.CONSUMERS,
    "held-out": frameworks.HELD_OUT,
    "starved": frameworks.STARVED,
    "before-the-agent": frameworks.BEFORE_THE_AGENT,
    "open-connections": open_connections.CASES,
    "loops": loops.CASES,
    "loops-held-out": loops.HELD_OUT,
}
# Without the inspector, its small writes go unseen, so it looks like a hung server.
NEEDS_THE_INSPECTOR = "batch-to-a-writer-thread"
COUNTED_SIGNS = ("reads_or_writes", "no_input_or_output")


def install(with_inspector: bool) -> None:
    api.run("helm", "install", "zoo", ROOT / "manifests/chart", f"--set=inspector.enabled={with_inspector}".lower())
    # The zoo can fill a small machine, and the agent is asked for every pod's state each second.
    api.kubectl("-n", "cpu-reaper", "set", "resources", "daemonset/cpu-reaper", "--requests=cpu=200m")
    api.kubectl("-n", "cpu-reaper", "rollout", "status", "daemonset/cpu-reaper")


def fill_the_node() -> None:
    neighbour = container(f"({BUSY}) & " * 2 * len(os.sched_getaffinity(0)) + "wait")
    api.create("pods", "default", pod("neighbour", neighbour | {"resources": {"requests": {"cpu": "1200m"}}}))


@contextlib.contextmanager
def recording(url: str, trace: Path) -> Iterator[None]:
    plain = LOGS / "zoo.rec"
    recorder = subprocess.Popen([AGENT, "record", "--url", url, "-n", "zoo", "--duration=1h", "--out", plain])
    yield
    recorder.send_signal(signal.SIGINT)
    recorder.wait()
    trace.write_bytes(gzip.compress(plain.read_bytes(), mtime=0))


def replayed(for_seconds: int) -> dict[str, str]:
    """Each pod's gravest verdict in a replay. That lists only reaps and holds, so it can lack a brief live verdict."""
    rules = policy("stuck", **RULES | {"dryRun": False}, forSeconds=for_seconds, spare=[], budget={"maxPerHour": 1000})
    (file := LOGS / "policy.json").write_text(json.dumps(rules))
    found = json.loads(api.run(AGENT, "replay", file, "-n", "zoo", "--recording", LOGS / "zoo.rec", "-o", "json"))
    verdicts = [(it["pod"], it["evidence"]["diagnosis"]["verdict"]) for it in found["holds"] + found["reaps"]]
    return dict(sorted(verdicts, key=lambda it: GRAVITY.get(it[1], 0)))


def table(results: list[Result], in_replay: dict[str, str]) -> str:
    lines = [f"{'case':<42}{'truth':<10}{'verdict':<9}{'replayed':<10}{'sign':<23}{'after':<7}location"]
    for result in results:
        name, sign = result.case.name, result.diagnosis.get("sign", "-")
        after = "-" if result.found_after is None else f"{result.found_after:.0f}"
        verdicts = f"{result.verdict:<9}{in_replay.get(name, '-'):<10}"
        location = result.diagnosis.get("stack", {}).get("location", "-")
        lines.append(f"{name:<42}{result.case.truth:<10}{verdicts}{sign:<23}{after:<7}{location}")
    return "\n".join(lines) + "\n"


def faults_of(results: list[Result], group: str, with_inspector: bool) -> Iterator[str]:
    for result in results:
        is_healthy = result.case.truth.is_healthy()
        if is_healthy and result.verdict == "stuck" and (with_inspector or result.case.name != NEEDS_THE_INSPECTOR):
            yield f"{result.case.name} is healthy, and was called stuck, as {result.diagnosis['reason']}"
        # On a full node, a healthy pod is hot only while one of its threads wants a whole core.
        elif not result.diagnosis and not (is_healthy and group == "starved"):
            yield f"{result.case.name} never stayed hot"
    runaways = [result for result in results if not result.case.truth.is_healthy()]
    if runaways and not any(result.verdict in GRAVITY for result in runaways):
        yield "no stuck pod was found"
    if with_inspector and not any(result.diagnosis.get("sign") in COUNTED_SIGNS for result in results):
        yield "no verdict rests on the inspector's count"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=GROUPS)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose name matches this")
    parser.add_argument("--inspector", action="store_true", help="turn it on, and add -inspected to the files' names")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write GROUP.rec.gz and GROUP.txt there")
    parser.add_argument("--for-seconds", type=int, default=FOR_SECONDS, help="of the policy [default: %(default)s]")
    arguments = parser.parse_args()
    cases = [case for case in GROUPS[arguments.group] if re.search(arguments.pattern, case.name)]
    name = arguments.group + "-inspected" * arguments.inspector
    api.create_namespace("zoo")
    if arguments.group not in ("deployed", "basic", "open-connections", "loops", "loops-held-out"):
        brokers.start()
    if arguments.group in ("deployed", "handing-over"):
        deployed.start_collector()
    if arguments.group == "deployed":
        deployed.let_controllers_in()
    if arguments.group == "starved":
        fill_the_node()
    with contextlib.ExitStack() as stack:

        def connect() -> str:
            install(arguments.inspector)
            url = stack.enter_context(port_forward())
            if arguments.keep:
                stack.enter_context(recording(url, arguments.keep / f"{name}.rec.gz"))
            return url

        results = Run("zoo", cases, arguments.for_seconds).run(connect, arguments.group == "before-the-agent")
    text = table(results, replayed(arguments.for_seconds) if arguments.keep else {})
    print(text)
    if arguments.keep:
        (arguments.keep / f"{name}.txt").write_text(text)
    faults = list(faults_of(results, arguments.group, arguments.inspector))
    print(*faults, sep="\n", file=sys.stderr)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
