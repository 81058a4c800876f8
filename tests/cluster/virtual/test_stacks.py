"""The inspector, on Debian's kernel and under AppArmor."""

import pytest
from installs import MANIFESTS, Helm, agent_pod, held, reaps, scraped
from support import OUR_CRD, cli, install_crd, is_alive, remove_crd, running

from testbed import api, until
from testbed.objects import BUSY, container, pod, policy
from testbed.virtual_node import shell
from testbed.zoo import programs


@pytest.fixture
def install(tmp_path):
    def install(*values):
        words = ["--take-ownership", "--force-conflicts", "--set=inspector.enabled=true", *values]
        api.run("helm", "install", "cpu-reaper", MANIFESTS / "chart", *words)
        agent_pod()

    yield install
    Helm(tmp_path).uninstall()
    remove_crd()
    install_crd(OUR_CRD)


def start(namespace, name, program):
    app = programs.container(program) | {"resources": {"limits": {"cpu": "200m"}}}
    # A program with several threads that spins from its very start may do so by design.
    app["command"][-1] = "sleep 30; " + app["command"][-1]
    api.create("pods", namespace, pod(name, app, volumes=programs.VOLUMES, securityContext={"runAsUser": 1000}))
    return running(namespace, f"app={name}")[0]


def explains(namespace, name, words):
    return until(f"{words} for {name}", lambda: words in cli("explain", name, "-n", namespace), every=5)


def test_as_shipped_python_has_a_stack_and_the_others_say_what_is_missing(install, namespace):
    install()
    start(namespace, "python", "hot-python parse")
    start(namespace, "go", "hot-go watch")
    api.create("cpureaperpolicies", namespace, policy("stuck", onlyIfStuck=True, thresholdPercent=80, forSeconds=30))
    explains(namespace, "python", "parse (hot.py:")
    explains(namespace, "go", "SYS_ADMIN")
    until("both holds", lambda: len(held("undiagnosed")) == 2, every=3)
    assert not reaps(namespace)


def test_with_sys_admin_loops_are_reaped_with_their_line_and_a_computation_is_not(install, namespace):
    install("--set=inspector.extraCapabilities={SYS_ADMIN}")
    start(namespace, "go", "hot-go watch")
    counting = start(namespace, "counting", "hot-c count")
    api.create("pods", namespace, pod("shell", container(BUSY)))
    api.create("cpureaperpolicies", namespace, policy("stuck", onlyIfStuck=True, thresholdPercent=80, forSeconds=30))
    until("two reaps", lambda: len(reaps(namespace)) >= 2, every=5)
    assert {name: line["sign"] for name, line in reaps(namespace).items()} == {"go": "repeats", "shell": "repeats"}
    assert reaps(namespace)["go"]["location"] == "main.watch (hot.go:23)"
    explains(namespace, "counting", "count (hot.c:")
    until("twice its forSeconds", lambda: scraped("cpu_reaper_pod_over_threshold_seconds", pod="counting")[0][1] > 60)
    assert is_alive(counting)
    inspector = "$(dirname $(grep -l ^/cpu-reaper-inspector /proc/[0-9]*/cmdline | head -1))"
    assert b"(enforce)" in shell(f"cat {inspector}/attr/current")
