"""What the inspector finds on an emulated arm64 machine, which `run` has laid out."""

import json
import os
import subprocess

import pytest


@pytest.fixture(scope="module")
def answers():
    assert "ARM64" in os.environ, "run this through tests/arm64/run"
    folder = os.environ["ARM64"]
    machine = ["-machine", "virt", "-cpu", "cortex-a72", "-smp", "2", "-m", "1G", "-nographic", "-nic", "none"]
    boot = ["-kernel", f"{folder}/kernel", "-initrd", f"{folder}/initramfs", "-append", "quiet panic=-1", "-no-reboot"]
    console = subprocess.check_output(["qemu-system-aarch64", *machine, *boot], stdin=subprocess.DEVNULL, timeout=900)
    print(console.decode())
    lines = [line.removeprefix(b"ANSWER") for line in console.splitlines() if line.startswith(b"ANSWER")]
    return {command: answer for line in lines for command, answer in json.loads(line).items()}


def test_it_names_the_looping_line_and_its_callers(answers):
    assert answers["/loops-c"]["stack"]["location"] == "scan (loops.c:10)"
    assert answers["/hot-go follow"]["stack"]["frames"][1] == "main.follow (hot.go:57)"
    assert answers["/usr/bin/python3.11 /hot.py parse"]["stack"]["location"].startswith("parse (hot.py:")


def test_it_tells_silence_from_work_and_from_a_hand_over(answers):
    activities = {command: answer["activity"] for command, answer in answers.items()}
    assert [command for command, it in activities.items() if "workMillisAgo" in it] == ["/loops-c /tmp/rows"]
    isolated = [command for command, it in activities.items() if it["isolatedMillis"] > 6000]
    assert isolated == ["/loops-c", "/hot-go follow", "/usr/bin/python3.11 /hot.py parse"]


def test_it_finds_no_repetition_and_reports_no_failure_for_that(answers):
    assert len(answers) == 5 and not any({"repetition", "failure"} & answer.keys() for answer in answers.values())
