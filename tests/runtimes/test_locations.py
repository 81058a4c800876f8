"""The location that the real inspector gives for ordinary loops, most of them modelled on profilers' bug reports."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import c_cases
import dotnet_cases
import go_cases
import java_cases
import node_cases
import php_cases
import pytest
import python_cases
import ruby_cases

from testbed import until
from testbed.bare_pod import BarePod, Inspector

LANGUAGES = c_cases, dotnet_cases, go_cases, java_cases, node_cases, php_cases, python_cases, ruby_cases
CASES = {name: case for language in LANGUAGES for name, case in language.CASES.items()}
LOOKS = 2


def hottest(pod):
    def ticks():
        return {ids: int(fields[11]) + int(fields[12]) for ids, fields in pod.threads().items()}

    before = ticks()

    def growth():
        grown = {ids: now - before.get(ids, 0) for ids, now in ticks().items()}
        return sum(grown.values()) >= 10 and grown

    grown = until("it to run", growth)
    process, thread = max(grown, key=grown.get)
    return {"containerId": pod.container_id, "process": process, "thread": thread}


def first_answer(pod, target):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Inspector(Path(folder))) as inspector:
        return until("a stack", lambda: {"stack", "failure"} & (found := inspector.ask(pod, target)).keys() and found)


def check(case, answer):
    stack = answer.get("stack", {})
    if case.cause:
        assert "location" not in stack and re.search(case.cause, stack.get("advice") or answer["failure"]), answer
        return
    path, source = next(it for it in case.files.items() if "HERE" in it[1])
    lines = "|".join(str(number) for number, line in enumerate(source.splitlines(), 1) if "HERE" in line)
    name = re.escape(path if path.endswith("index.js") else Path(path).name)
    place = rf"( \([^:]*(:({lines}))?\))?" if case.may_lack_line else rf" \({name}:({lines})\)"
    # Type parameters or a closure's number may come with the function's name.
    assert re.fullmatch(re.escape(case.function) + r"(\[\.\.\.\]|\.func\d+)?" + place, stack.get("location", "")), (
        answer
    )


@pytest.mark.parametrize("name", CASES)
def test_it_names_the_owners_function_and_line_or_else_the_true_cause(name):
    case = CASES[name]
    assert "R" in os.environ, "run this through tests/runtimes/run"
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary)).chmod(0o755)
        for path, text in case.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        subprocess.run(["sh", "-ec", case.build], cwd=folder, check=True)
        (output := folder / "output").touch()
        with contextlib.closing(BarePod(f"{case.run} >output 2>&1", 500, folder)) as pod:
            until("it to loop", lambda: "looping" in output.read_text() or pod.process.poll() is not None)
            assert pod.process.poll() is None, output.read_text()
            subprocess.run(["sh", "-ec", case.then], cwd=folder, check=True)
            # No event says that a JIT has finished with a loop.
            time.sleep(case.settle)
            pod.limit(100)
            target = hottest(pod)
            for _ in range(LOOKS):
                check(case, first_answer(pod, target))
