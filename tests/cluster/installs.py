"""The two ways to install, as the manual gives them."""

import json

import yaml
from support import refusal, running

from testbed import ROOT, api, until
from testbed.agent import metrics_of, series
from testbed.daemon_set import HOME, url_of

LABEL = "app.kubernetes.io/name=cpu-reaper"
MANIFESTS = ROOT / "manifests"
KEEP = "reaper.cpu.limit.check/keep"
ADMISSION_KINDS = "validatingadmissionpolicies,validatingadmissionpolicybindings"


class Kustomize:
    def __init__(self, folder):
        self.folder = folder

    def install(self):
        api.kubectl("apply", "-k", MANIFESTS)

    def place(self, **pod_spec):
        patch = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": HOME, "namespace": HOME}}
        patch["spec"] = {"template": {"spec": pod_spec}}
        overlay = {"resources": ["../" * len(self.folder.parents) + str(MANIFESTS)]}
        overlay["patches"] = [{"patch": yaml.safe_dump(patch)}]
        (self.folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
        api.kubectl("apply", "-k", self.folder)

    def remove_agents(self):
        api.kubectl("delete", "--ignore-not-found", "-k", MANIFESTS, "-l", f"!{KEEP}")

    def uninstall(self):
        self.remove_agents()
        remove_all_but_the_crds()


class Helm:
    def __init__(self, folder):
        self.values = folder / "values.yaml"

    def install(self):
        api.run("helm", "install", "cpu-reaper", MANIFESTS / "chart", "--take-ownership", "--force-conflicts")

    def place(self, **pod_spec):
        self.values.write_text(yaml.safe_dump(pod_spec))
        api.run("helm", "upgrade", "cpu-reaper", MANIFESTS / "chart", "--reset-values", "--values", self.values)

    def remove_agents(self):
        api.run("helm", "uninstall", "cpu-reaper", "--ignore-not-found")

    def uninstall(self):
        self.remove_agents()
        remove_all_but_the_crds()


def are_crds_protected():
    target = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/cpureaperreports.reaper.cpu.limit.check"
    return "cpu-reaper-keep" in refusal(lambda: api.call("DELETE", target, {"dryRun": ["All"]}))


def remove_all_but_the_crds():
    """Of what an uninstall keeps."""
    if names := api.kubectl("get", ADMISSION_KINDS, "-l", KEEP, "-o", "name").split():
        api.kubectl("patch", *names, "--type=merge", '--patch={"metadata": {"finalizers": null}}')
        api.kubectl("delete", "--ignore-not-found", *names)
    until("the API server to drop the admission policy", lambda: not are_crds_protected())
    if api.get("namespaces", "", HOME):
        api.patch("namespaces", "", HOME, {"metadata": {"labels": {KEEP: "false"}}})
        api.kubectl("delete", "--ignore-not-found", "namespace", HOME)


def agent_pod():
    return running(HOME, LABEL)[0]


def metrics_page():
    return metrics_of(url_of(agent_pod()))


def scraped(name, **labels):
    return series(metrics_page(), name, **labels)


def held(reason):
    return scraped("cpu_reaper_held", reason=reason)


def reaps(namespace):
    """The log's lines about that namespace, by pod."""
    lines = map(json.loads, api.kubectl("logs", "-n", HOME, "daemonset/cpu-reaper", "-c", "cpu-reaper").splitlines())
    return {line["pod"]: line for line in lines if (line["message"], line.get("namespace")) == ("reaped", namespace)}
