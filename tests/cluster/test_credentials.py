"""The commands that people run, with the kubeconfigs that they have."""

import base64
import json
import subprocess
from pathlib import Path

import pytest
import yaml
from support import cli_json, kubeconfig, running

from testbed import AGENT, KUBECONFIG, NODE, api, until
from testbed.objects import container, pod

# It answers as an agent with no pods, and logs each request.
STAND_IN = r"""echo 'while read -r line && [ ${#line} -gt 1 ]; do echo "$line" >/proc/1/fd/1; done
printf "HTTP/1.1 200 OK\r\nContent-Length: 22\r\n\r\n"; echo -n {\"node\":\"n\",\"pods\":[]}' >/serve
busybox nc -ll -p 9479 -e sh /serve"""


@pytest.mark.parametrize("kind", ["token", "certificate"])
def test_the_credential_plugin_runs_once_and_no_agent_sees_the_credentials(fleet, tmp_path, kind):
    api.kubectl(
        "create",
        "clusterrolebinding",
        fleet.name,
        "--clusterrole=cluster-admin",
        f"--serviceaccount={fleet.name}:default",
    )
    for number, node in enumerate([NODE, "n1", "n2", "n3"]):
        agent = pod(f"agent{number}", container(STAND_IN) | {"ports": [{"name": "http", "containerPort": 9479}]})
        agent["metadata"]["labels"]["app.kubernetes.io/name"], agent["spec"]["nodeName"] = "cpu-reaper", node
        api.create("pods", fleet.home, agent)
    running(fleet.home, "app=agent0")
    admin = yaml.safe_load(KUBECONFIG.read_text())["users"][0]["user"]
    pem = {"clientCertificateData": admin["client-certificate-data"], "clientKeyData": admin["client-key-data"]}
    status = {
        "token": {"token": api.token(fleet.name, "default")},
        "certificate": {field: base64.b64decode(text).decode() for field, text in pem.items()},
    }[kind]
    version = "client.authentication.k8s.io/v1"
    (tmp_path / "answer").write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
    file = Path(kubeconfig(tmp_path / "kube.conf", ""))
    config = json.loads(file.read_text())
    script = ["-c", 'echo run >> "$FOLDER/runs"; cat "$FOLDER/answer"']
    plugin = {
        "apiVersion": version,
        "command": "sh",
        "args": script,
        "env": [{"name": "FOLDER", "value": str(tmp_path)}],
    }
    config["users"][0]["user"] = {"exec": plugin}
    file.write_text(json.dumps(config))
    top = cli_json("top", "--kubeconfig", file, "--agent-namespace", fleet.home, "--request-timeout=3s")
    request = until("the request", lambda: api.kubectl("-n", fleet.home, "logs", "agent0").splitlines())
    assert [line.split()[0].lower() for line in request] == ["get", "host:"]
    api.delete("pods", fleet.home, gracePeriodSeconds=0)
    assert len(top["silentAgents"]) == 3 and (tmp_path / "runs").read_text() == "run\n"


def test_a_refusal_names_the_role_to_ask_for(namespace, tmp_path):
    config = kubeconfig(tmp_path / "kube.conf", api.token(namespace, "default"))
    top = subprocess.run([AGENT, "top", "--kubeconfig", config], capture_output=True, text=True)
    assert top.returncode == 1 and "Role cpu-reaper-inspect" in top.stderr
