"""Prints the diagnosis of each case, and fails if a busy pod was ever called stuck."""

import argparse
import contextlib
import gzip
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .. import AGENT, LOGS, ROOT, api
from ..agent import port_forward
from .cases import CASES
from .run import FOR_SECONDS, Result, Run


def install() -> None:
    api.kubectl("apply", "-k", ROOT / "manifests")
    # The zoo can fill a small machine, and the agent is asked for every pod's state each second.
    api.kubectl("-n", "cpu-reaper", "set", "resources", "daemonset/cpu-reaper", "--requests=cpu=200m")
    api.kubectl("-n", "cpu-reaper", "rollout", "status", "daemonset/cpu-reaper")


@contextlib.contextmanager
def recording(url: str, trace: Path) -> Iterator[None]:
    plain = LOGS / "zoo.rec"
    recorder = subprocess.Popen([AGENT, "record", "--url", url, "-n", "zoo", "--duration=1h", "--out", plain])
    yield
    recorder.send_signal(signal.SIGINT)
    recorder.wait()
    trace.write_bytes(gzip.compress(plain.read_bytes(), mtime=0))


def row(result: Result) -> str:
    truth, verdict = "stuck" if result.case.is_stuck else "busy", result.diagnosis.get("verdict", "never stayed hot")
    after = "" if result.stuck_after is None else f"{result.stuck_after:.0f} s"
    return f"| {result.case.name} | {truth} | {verdict} | {after} | {result.diagnosis.get('reason', '')} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose name matches this")
    parser.add_argument("--trace", type=Path, help="keep the recording of the run in this file, gzipped")
    parser.add_argument("--for-seconds", type=int, default=FOR_SECONDS, help="of the policy [default: %(default)s]")
    arguments = parser.parse_args()
    install()
    cases = [case for case in CASES if re.search(arguments.pattern, case.name)]
    api.create_namespace("zoo")
    with port_forward() as url, recording(url, arguments.trace) if arguments.trace else contextlib.nullcontext():
        results = Run(url, "zoo", cases, arguments.for_seconds).run()
    print("| Case | It is | Diagnosis | Called stuck after | Why |\n|---|---|---|---|---|")
    print(*map(row, results), sep="\n")
    return any(not result.diagnosis or "stuck" in result.verdicts and not result.case.is_stuck for result in results)


sys.exit(main())
