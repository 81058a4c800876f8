"""The real inspector on real programs, with no cluster. It has only the capabilities that the chart gives it."""

import contextlib

import pytest

from testbed.bare_pod import BarePod, Inspector
from testbed.zoo import programs


@pytest.fixture(scope="session")
def zoo():
    programs.build(
        {"calls", "without-vm-readv", *(f"hot-{language}" for language in ("c", "cpp", "go", "java", "rust"))}
    )
    return programs.BUILT


@pytest.fixture
def inspector(tmp_path):
    with contextlib.closing(Inspector(tmp_path)) as inspector:
        yield inspector
        assert inspector.process.poll() is None


@pytest.fixture
def start(zoo):
    """Starts a command as a pod. None may be left stopped."""
    pods = []

    def start(command, limit_millis=100):
        pods.append(BarePod(command, limit_millis, zoo))
        return pods[-1]

    yield start
    states = {fields[0] for pod in pods for fields in pod.threads().values()}
    for pod in pods:
        pod.close()
    assert not states & {"T", "t"}
