"""The chart's policies and pause, through installs, upgrades and uninstalls. No agent runs."""

import re
import shutil
from itertools import accumulate

import pytest
import yaml
from installs import KEEP, MANIFESTS, remove_all_but_the_crds
from support import refusal

from testbed import ROOT, api, until

pytestmark = pytest.mark.alone

CHART = MANIFESTS / "chart"
CRD = "crd/cpureaperpolicies.reaper.cpu.limit.check"
WEB = {"podSelector": {"matchLabels": {"app": "web"}}, "onlyIfStuck": True}


class Release:
    def __init__(self, namespace, folder):
        self.namespace = namespace
        self.values = folder / "values.yaml"

    def helm(self, verb, *flags, chart=CHART, **values):
        values |= {"namespace": self.namespace, "createNamespace": False, "nodeSelector": {"pool": "none"}}
        self.values.write_text(yaml.safe_dump(values))
        return api.run("helm", verb, "values", chart, "--values", self.values, *flags)

    def uninstall(self):
        api.run("helm", "uninstall", "values", "--ignore-not-found")

    def is_paused(self):
        return bool(api.get("configmaps", self.namespace, "cpu-reaper-pause"))

    def policies(self):
        found = api.items("clustercpureaperpolicies") + api.items("cpureaperpolicies", self.namespace)
        return {policy["metadata"]["name"]: policy for policy in found}


@pytest.fixture
def release(no_crd, namespace, tmp_path):
    release = Release(namespace, tmp_path)
    yield release
    release.uninstall()
    remove_all_but_the_crds()


def rollout():
    """The values of the manual's rollout, step by step. Each block adds to those before it."""
    page = (ROOT / "docs/getting-started.md").read_text()
    texts = accumulate(re.findall(r"```yaml\n(.*?) *```", page, re.DOTALL))
    return [{"clusterPolicies": yaml.safe_load(text)["clusterPolicies"]} for text in texts]


def test_the_first_install_brings_policies_and_a_pause_that_later_upgrades_own(release):
    dry_run, canary = rollout()
    example = yaml.safe_load((MANIFESTS / "examples/cluster.yaml").read_text())
    assert dry_run["clusterPolicies"] == {example["metadata"]["name"]: example["spec"]}
    ours = {release.namespace: {"kept": WEB, "changed": WEB | {"dryRun": True}, "dropped": WEB}}
    notes = release.helm("install", paused=True, policies=ours, **dry_run)
    assert "WARNING: image.repository" in notes and "PAUSED" in notes and release.is_paused()
    first = release.policies()
    assert first.keys() == {"stuck-pods", "kept", "changed", "dropped"} and first["stuck-pods"]["spec"]["dryRun"]
    api.create("cpureaperpolicies", release.namespace, first["kept"] | {"metadata": {"name": "by-hand"}})

    ours = {release.namespace: {"kept": WEB, "changed": WEB}}
    notes = release.helm("upgrade", policies=ours, image={"repository": "example.com/cpu-reaper"}, **canary)
    assert "WARNING" not in notes and not release.is_paused()
    second = release.policies()
    assert second.keys() == {"stuck-pods", "stuck-pods-enforced", "kept", "changed", "by-hand"}
    assert not second["changed"]["spec"]["dryRun"] and not second["changed"]["spec"]["suspend"]
    assert all(second[name]["metadata"]["uid"] == first[name]["metadata"]["uid"] for name in ("kept", "changed"))

    changes = "--set=clusterPolicies.stuck-pods.dryRun=false,clusterPolicies.stuck-pods-enforced=null,paused=true"
    release.helm("upgrade", "--reset-then-reuse-values", changes)
    third = release.policies()
    assert "stuck-pods-enforced" not in third and not third["stuck-pods"]["spec"]["dryRun"]
    assert third["stuck-pods"]["metadata"]["uid"] == second["stuck-pods"]["metadata"]["uid"]

    release.uninstall()
    assert release.policies().keys() == {"by-hand"} and not api.items("cpureaperreports") and release.is_paused()
    assert "PAUSED" in release.helm("install")
    release.helm("upgrade")
    assert release.is_paused()


def test_an_upgrade_brings_the_crds_up_to_date_and_leaves_a_pause_made_by_hand(release):
    def default():
        return api.kubectl("get", CRD, "-o", "jsonpath={..requireLimits.default}")

    older = shutil.copytree(CHART, release.values.with_name("older"))
    crds = older / "charts/crd/crds/crd.yaml"
    crds.write_text(crds.read_text().replace("default: true", "default: false"))
    release.helm("install", chart=older, policies={release.namespace: {"web": WEB}})
    api.kubectl("-n", release.namespace, "create", "configmap", "cpu-reaper-pause")
    assert default() == "false"

    release.helm("upgrade", "--take-ownership", paused=True, policies={release.namespace: {"web": WEB}}, **rollout()[0])
    assert default() == "true" and release.policies().keys() == {"web", "stuck-pods"}
    release.helm("upgrade", paused=False)
    assert release.is_paused()
    release.uninstall()
    assert release.is_paused() and default() == "true" and not release.policies()
    release.helm("install", **rollout()[0])
    assert release.policies().keys() == {"stuck-pods"}


def test_an_uninstall_straight_after_the_first_install_removes_its_policies(release):
    release.helm("install", policies={release.namespace: {"web": WEB}}, **rollout()[0])
    assert release.policies().keys() == {"web", "stuck-pods"} and not api.run("helm", "get", "hooks", "values").strip()
    release.uninstall()
    assert not release.policies() and not release.is_paused()


def test_the_rendered_chart_applies_with_kubectl(release):
    text = release.helm("template", paused=True, policies={release.namespace: {"web": WEB}}, **rollout()[0])
    api.kubectl("apply", "-f-", stdin=api.run("helm", "show", "crds", CHART))
    until("the CRDs", lambda: not refusal(release.policies))
    try:
        api.kubectl("apply", "-f-", stdin=text)
        assert release.policies().keys() == {"web", "stuck-pods"} and release.is_paused()
    finally:
        api.kubectl("delete", "--ignore-not-found", "-f-", "-l", f"!{KEEP}", stdin=text)


@pytest.mark.ci
def test_a_second_install_is_told_that_a_cluster_has_one(release):
    def second_install():
        with pytest.raises(RuntimeError, match="a cluster has one install of cpu-reaper") as failure:
            api.run("helm", "install", "second", CHART, "--set=namespace=elsewhere", "--take-ownership")
        assert not api.get("namespaces", "", "elsewhere")
        return str(failure.value)

    release.helm("install")
    assert "the Helm release values of namespace default" in second_install()
    release.uninstall()

    rendered = release.helm("template")
    api.kubectl("apply", "-f-", stdin=rendered)
    assert "that Helm does not manage" in second_install()
    api.kubectl("delete", "-f-", "-l", f"!{KEEP}", stdin=rendered)

    # What an uninstall keeps does not stop a release of another name.
    api.run("helm", "install", "second", CHART, "--values", release.values)
    api.run("helm", "uninstall", "second")
