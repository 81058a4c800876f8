"""What several test files need."""

import json
import os
import re
from datetime import datetime
from pathlib import Path

import yaml

from testbed import AGENT, LOGS, ROOT, api, until
from testbed.objects import policy

OUR_CRD = ROOT / "manifests/base/crd.yaml"
ORIGINAL_CRD = Path(os.environ.get("ORIGINAL_CRD", ROOT / "tests/cluster/original-crd.yaml"))


def report(text):
    """A measured figure, printed at the end of the suite."""
    with (LOGS / "figures.txt").open("a") as figures:
        print(text, file=figures)


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def cli(*words, stdin=None):
    return api.run(AGENT, *words, stdin=stdin)


def cli_json(*words):
    return json.loads(cli(*words, "-o", "json"))


def remove_crd():
    api.kubectl("delete", "--ignore-not-found", "-f-", stdin=field_check())
    api.kubectl("delete", "--ignore-not-found", "-f", OUR_CRD)


def install_crd(file):
    """Ours comes with the admission policy that refuses unknown fields, as in an install."""
    api.kubectl("apply", "-f", file)

    for crd in yaml.safe_load_all(Path(file).read_text()):
        until("the CRD", lambda crd=crd: not refusal(lambda: api.items(crd["spec"]["names"]["plural"])))
    if file == OUR_CRD:
        api.kubectl("apply", "-f-", stdin=field_check())
        until("the check of fields", lambda: "testbed-policy-fields" in misspelling_refusal())


def field_check():
    """The shipped admission policy under another name, so that it is no part of any install."""
    text = (ROOT / "manifests/base/agent.yaml").read_text().replace("cpu-reaper-policy-fields", "testbed-policy-fields")
    items = [item for item in yaml.safe_load_all(text) if item["metadata"]["name"] == "testbed-policy-fields"]
    return yaml.safe_dump_all(item | {"metadata": {"name": "testbed-policy-fields"}} for item in items)


def misspelling_refusal():
    target = api.path("cpureaperpolicies", "default") + "?dryRun=All"
    return refusal(lambda: api.call("POST", target, policy("misspelt", dryrun=True)))


def shell_blocks(page, heading):
    """The commands that a page of the manual gives under a heading, block by block, without their output."""
    section = (ROOT / page).read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    blocks = re.findall(r"```(sh|console)\n(.*?)```", section, re.DOTALL)
    return [text if kind == "sh" else "".join(re.findall(r"^\$ (.*\n)", text, re.MULTILINE)) for kind, text in blocks]


def shell(script, folder=ROOT):
    return api.run("env", f"--chdir={folder}", "bash", "-euo", "pipefail", "-c", script)


def events(namespace, reason):
    return [event for event in api.items("events", namespace) if event["reason"] == reason]


def running(namespace, labels, count=1):
    """Waits until that many pods of the real node are Ready, and gives them."""

    def found():
        pods = [pod for pod in api.items("pods", namespace, labels) if "deletionTimestamp" not in pod["metadata"]]
        conditions = [entry for pod in pods for entry in pod["status"].get("conditions", [])]
        ready = sum((entry["type"], entry["status"]) == ("Ready", "True") for entry in conditions)
        return len(pods) == ready == count and pods

    return until(f"{count} Ready pods with {labels} in {namespace}", found)


def is_alive(pod):
    now = api.get("pods", pod["metadata"]["namespace"], pod["metadata"]["name"])
    return bool(now) and "deletionTimestamp" not in now["metadata"]


def refusal(request):
    """The API server's refusal of this request, as text; empty if there is none."""
    try:
        request()
    except api.Refused as refused:
        return str(refused)
    return ""


def grant(namespace):
    """Gives a service account cpu-reaper in a new namespace the very rights that the manifests give."""
    api.create_namespace(namespace)
    granted = []
    for item in yaml.safe_load_all((ROOT / "manifests/base/agent.yaml").read_text()):
        if item["metadata"]["name"] != "cpu-reaper" or not ("Role" in item["kind"] or "Account" in item["kind"]):
            continue
        del item["metadata"]["labels"]
        for subject in item.get("subjects", []):
            subject["namespace"] = namespace
        if item["kind"].startswith("Cluster"):
            item["metadata"]["name"] = item.get("roleRef", {})["name"] = namespace
        else:
            item["metadata"]["namespace"] = namespace
        granted.append(item)
    api.kubectl("create", "-f-", stdin=yaml.safe_dump_all(granted))


def disruption_budget(namespace, name, app, available):
    spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": available}
    api.create("poddisruptionbudgets", namespace, {"metadata": {"name": name}, "spec": spec})
    until("the budget's status", lambda: api.get("poddisruptionbudgets", namespace, name)["status"]["expectedPods"])


def grant_replace(role):
    """Gives this ClusterRole the rules that the chart has with Replace in rbac.actions."""
    text = api.run(
        "helm", "template", ROOT / "manifests/chart", "--set=rbac.actions={Delete,Replace}", "-s=templates/rbac.yaml"
    )
    (rules,) = (item["rules"] for item in yaml.safe_load_all(text) if item["kind"] == "ClusterRole")
    api.patch("clusterroles", "", role, {"rules": rules})


def kubeconfig(file, token, server=None):
    """The token is in a file beside it, as in a pod."""
    token_file = file.with_suffix(".token")
    token_file.write_text(token)
    cluster = {"server": server or "https://10.89.0.1:6443", "certificate-authority": str(api.PKI / "ca.crt")}
    config = {
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": {"tokenFile": str(token_file)}}],
    }
    file.write_text(json.dumps(config))
    return str(file)
