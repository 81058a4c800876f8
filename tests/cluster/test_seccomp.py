"""The inspector under the default seccomp profile of CRI-O, and so of OpenShift, which containerd is given here."""

import json
from pathlib import Path

import pytest
import yaml
from installs import HOME, MANIFESTS, Kustomize, scraped
from support import OUR_CRD, cli, install_crd, remove_crd, running

from testbed import api, until
from testbed.objects import controller, pod, policy
from testbed.zoo import programs

pytestmark = pytest.mark.alone

# CRI-O, Podman and Buildah share this file.
PROFILE = Path("/usr/share/containers/seccomp.json")
CAPABILITIES = {"CAP_DAC_READ_SEARCH", "CAP_PERFMON", "CAP_SYS_PTRACE"}


def applies(rule):
    """CRI-O chooses the rules by the container's capabilities and by the architecture."""
    wanted, unwanted = rule["includes"], rule["excludes"]
    has_capabilities = set(wanted.get("caps", [])) <= CAPABILITIES and not set(unwanted.get("caps", [])) & CAPABILITIES
    return has_capabilities and "amd64" in wanted.get("arches", ["amd64"])


def refused():
    return [labels["feature"] for labels, value in scraped("cpu_reaper_inspector_refused") if value]


@pytest.fixture
def install():
    profile = json.loads(PROFILE.read_text())
    (folder := Path("/var/lib/kubelet/seccomp")).mkdir(exist_ok=True)
    (folder / "cri-o.json").write_text(json.dumps(profile | {"syscalls": list(filter(applies, profile["syscalls"]))}))

    def install(values):
        text = api.run("helm", "template", MANIFESTS / "chart", f"--set=inspector.enabled=true,{values}")
        items = [it for it in yaml.safe_load_all(text) if it and it["kind"] != "SecurityContextConstraints"]
        (agents,) = [it for it in items if it["kind"] == "DaemonSet"]
        context = agents["spec"]["template"]["spec"]["securityContext"]
        assert context["seccompProfile"] == {"type": "RuntimeDefault"}
        context["seccompProfile"] = {"type": "Localhost", "localhostProfile": "cri-o.json"}
        (manifest := folder / "agents.yaml").write_text(yaml.safe_dump_all(items))
        api.kubectl("apply", "-f", manifest)
        api.kubectl("-n", HOME, "rollout", "status", "daemonset/cpu-reaper")

    yield install
    Kustomize(None).uninstall()
    remove_crd()
    install_crd(OUR_CRD)


def test_the_refusal_names_the_value_to_set_and_openshift_enabled_gives_stacks(install, namespace):
    programs.build({"hot-go"})
    install("openshift.enabled=false")
    until("the metric", lambda: "sampling" in refused())
    first_line = api.kubectl("logs", "-n", HOME, "daemonset/cpu-reaper", "-c", "inspector").splitlines()[0]
    assert "inspector.seccompProfile.type" in first_line and "Debian" not in first_line

    install("openshift.enabled=true")
    api.create("cpureaperpolicies", namespace, policy("all", dryRun=True, thresholdPercent=70, forSeconds=600))
    template = pod("loop", programs.container("hot-go watch"), volumes=programs.VOLUMES)
    api.create("deployments", namespace, controller(template))
    name = running(namespace, "app=loop", 1)[0]["metadata"]["name"]
    until("its line", lambda: "main.watch (hot.go:23)" in cli("explain", name, "-n", namespace), every=1)
    assert refused() == []
