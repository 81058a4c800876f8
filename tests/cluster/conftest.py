import itertools
import os

import pytest
import yaml
from fleet import Fleet
from installs import MANIFESTS, Kustomize, agent_pod
from support import OUR_CRD, grant, install_crd, kubeconfig, remove_crd

from testbed import IS_VIRTUAL, NODE, STATE, api, until
from testbed.agent import Agent

NUMBERS = itertools.count()
# tests/cluster/run-virtual runs these.
collect_ignore = [] if IS_VIRTUAL else ["virtual"]


def pytest_configure(config):
    if not STATE.exists():
        pytest.exit("these tests need the cluster: start them with tests/cluster/run", 1)
    if not hasattr(config, "workerinput"):
        install_crd(OUR_CRD)


@pytest.fixture
def name():
    """Of a namespace that no other test has."""
    return f"t{os.getpid()}-{next(NUMBERS)}"


@pytest.fixture
def namespace(name):
    api.create_namespace(name)
    yield name
    api.delete("deployments", name)
    api.delete("pods", name, gracePeriodSeconds=1)
    until("the test's pods to end", lambda: not api.items("pods", name))


@pytest.fixture
def fleet(name):
    fleet = Fleet(name)
    yield fleet
    fleet.close()


@pytest.fixture
def agent(name, tmp_path):
    """On the real node."""
    grant(home := f"{name}-agents")
    config = kubeconfig(tmp_path / "kube.conf", api.token(home, "cpu-reaper"))
    agent = Agent(name, f"--namespace={home}", NODE_NAME=NODE, KUBECONFIG=config)
    yield agent
    agent.process.terminate()
    assert agent.process.wait(15) == 0


@pytest.fixture
def no_crd():
    remove_crd()
    yield
    remove_crd()
    install_crd(OUR_CRD)


@pytest.fixture(scope="module")
def daemon_set():
    tool = Kustomize(None)
    tool.install()
    agent_pod()
    yield
    tool.uninstall()
    remove_crd()
    install_crd(OUR_CRD)


@pytest.fixture
def inspected(tmp_path):
    """The agents with the inspector, as the Kustomize component installs it."""
    manifests = "../" * len(tmp_path.parents) + str(MANIFESTS)
    overlay = {"resources": [manifests], "components": [f"{manifests}/components/inspector"]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    api.kubectl("apply", "-k", tmp_path)
    yield
    Kustomize(None).uninstall()
    remove_crd()
    install_crd(OUR_CRD)
