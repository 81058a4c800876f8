"""No uninstall loses what tenants stored, or ends a pause. Only the purge does."""

import pytest
from installs import ADMISSION_KINDS, HOME, LABEL, MANIFESTS, Helm, Kustomize, are_crds_protected
from support import misspelling_refusal, shell, shell_blocks

from testbed import api, until
from testbed.objects import policy

pytestmark = pytest.mark.alone


@pytest.fixture(params=[Kustomize, Helm])
def tool(request, no_crd, tmp_path):
    tool = request.param(tmp_path)
    yield tool
    tool.uninstall()


@pytest.mark.ci
def test_deleting_the_manifests_again_and_again_keeps_the_data_and_the_purge_does_not(tool, namespace):
    tool.install()
    until(
        "the admission policies", lambda: are_crds_protected() and "cpu-reaper-policy-fields" in misspelling_refusal()
    )
    api.create("cpureaperpolicies", namespace, policy("web"))
    api.create("clustercpureaperpolicies", "", policy("all", dryRun=True) | {"kind": "ClusterCpuReaperPolicy"})
    api.create("cpureaperreports", namespace, policy("deployment-web") | {"kind": "CpuReaperReport", "spec": None})
    api.create("configmaps", HOME, {"metadata": {"name": "cpu-reaper-pause"}})

    def kept():
        found = [api.get("namespaces", "", HOME), api.get("configmaps", HOME, "cpu-reaper-pause")]
        for plural in "cpureaperpolicies", "clustercpureaperpolicies", "cpureaperreports":
            found += api.items(plural)
        return [(item["metadata"]["uid"], item["metadata"].get("deletionTimestamp")) for item in found]

    before = kept()
    assert len(before) == 5

    def delete_the_manifests():
        with pytest.raises(RuntimeError) as failure:
            api.kubectl("delete", "-k", MANIFESTS)
        assert str(failure.value).count("denied request: kept") == 4
        assert kept() == before and not api.get("daemonsets", HOME, "cpu-reaper")

    delete_the_manifests()
    # The API server acts on a change of its admission policies within a second or so, and in order.
    until("the other admission policies to go", lambda: not misspelling_refusal())
    delete_the_manifests()
    tool.remove_agents()
    delete_the_manifests()

    tool.install()
    assert kept() == before and api.get("daemonsets", HOME, "cpu-reaper")
    delete_the_manifests()

    tool.remove_agents()
    shell(*shell_blocks("docs/install.md", "Purge"))
    assert not api.kubectl("get", f"crds,namespaces,clusterroles,{ADMISSION_KINDS}", "-l", LABEL, "-o", "name")


def test_the_purge_follows_the_documented_uninstall(tool):
    tool.install()
    until("the admission policy", are_crds_protected)
    (uninstalls,) = shell_blocks("docs/install.md", "Uninstall")
    shell(uninstalls.splitlines()[isinstance(tool, Kustomize)])
    assert not api.get("daemonsets", HOME, "cpu-reaper") and len(api.kubectl("get", "crds", "-oname").split()) == 3
    shell(*shell_blocks("docs/install.md", "Purge"))
    assert not api.kubectl("get", f"crds,namespaces,clusterroles,{ADMISSION_KINDS}", "-l", LABEL, "-o", "name")
