"""Prints the diagnosis of each case, and fails if a busy pod was ever called stuck."""

import argparse
import gzip
import re
import signal
import subprocess
import sys
from pathlib import Path

from .. import AGENT, LOGS, ROOT, api
from .cases import CASES
from .run import Result, Run


def install() -> str:
    """Gives the agent's URL."""
    api.kubectl("apply", "-k", ROOT / "manifests")
    # The zoo can fill a small machine, and the agent is asked for every pod's state each second.
    api.kubectl("-n", "cpu-reaper", "set", "resources", "daemonset/cpu-reaper", "--requests=cpu=200m")
    api.kubectl("-n", "cpu-reaper", "rollout", "status", "daemonset/cpu-reaper")
    (agent,) = (pod for pod in api.items("pods", "cpu-reaper") if "deletionTimestamp" not in pod["metadata"])
    return f"http://{agent['status']['podIP']}:9479"


def row(result: Result) -> str:
    truth, verdict = "stuck" if result.case.is_stuck else "busy", result.diagnosis.get("verdict", "never stayed hot")
    after = "" if result.stuck_after is None else f"{result.stuck_after:.0f} s"
    return f"| {result.case.name} | {truth} | {verdict} | {after} | {result.diagnosis.get('reason', '')} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases whose name matches this")
    parser.add_argument("--trace", type=Path, help="keep the recording of the run in this file, gzipped")
    arguments = parser.parse_args()
    url, recording = install(), LOGS / "zoo.rec"
    api.create_namespace("zoo")
    recorder = subprocess.Popen([AGENT, "record", "--url", url, "-n", "zoo", "--duration=1h", "--out", recording])
    results = Run(url, "zoo", [case for case in CASES if re.search(arguments.pattern, case.name)]).run()
    recorder.send_signal(signal.SIGINT)
    recorder.wait()
    if arguments.trace:
        arguments.trace.write_bytes(gzip.compress(recording.read_bytes(), mtime=0))
    print("| Case | It is | Diagnosis | Called stuck after | Why |\n|---|---|---|---|---|")
    print(*map(row, results), sep="\n")
    return any(not result.diagnosis or "stuck" in result.verdicts and not result.case.is_stuck for result in results)


sys.exit(main())
