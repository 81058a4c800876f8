"""The commands that people run, with the kubeconfigs that they have."""

import base64
import json
import socket
import subprocess
from pathlib import Path

import pytest
import yaml
from support import cli_json, kubeconfig

from testbed import ADDRESS, AGENT, KUBECONFIG, api
from testbed.objects import container, pod


@pytest.mark.parametrize("kind", ["token", "certificate"])
def test_the_credential_plugin_runs_once_however_many_agents_are_silent(fleet, tmp_path, kind):
    port = int(fleet.node().agent.url.rsplit(":", 1)[1])
    api.kubectl(
        "create",
        "clusterrolebinding",
        fleet.name,
        "--clusterrole=cluster-admin",
        f"--serviceaccount={fleet.name}:default",
    )
    with socket.create_server((ADDRESS, 0)) as silent:
        for number, listening in enumerate([port, *[silent.getsockname()[1]] * 3]):
            agent = pod(
                f"agent{number}",
                container() | {"ports": [{"name": "http", "containerPort": listening}]},
                nodeName=f"n{number}",
            )
            agent["metadata"]["labels"] = {"app.kubernetes.io/name": "cpu-reaper"}
            api.create("pods", fleet.home, agent)
            api.patch("pods", fleet.home, f"agent{number}/status", {"status": {"podIP": ADDRESS}})
        admin = yaml.safe_load(KUBECONFIG.read_text())["users"][0]["user"]
        pem = {"clientCertificateData": admin["client-certificate-data"], "clientKeyData": admin["client-key-data"]}
        status = {
            "token": {"token": api.token(fleet.name, "default")},
            "certificate": {field: base64.b64decode(text).decode() for field, text in pem.items()},
        }[kind]
        version = "client.authentication.k8s.io/v1"
        (tmp_path / "answer").write_text(
            json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
        )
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
    api.delete("pods", fleet.home, gracePeriodSeconds=0)
    assert len(top["silentAgents"]) == 3 and (tmp_path / "runs").read_text() == "run\n"


def test_a_refusal_names_the_role_to_ask_for(namespace, tmp_path):
    config = kubeconfig(tmp_path / "kube.conf", api.token(namespace, "default"))
    top = subprocess.run([AGENT, "top", "--kubeconfig", config], capture_output=True, text=True)
    assert top.returncode == 1 and "Role cpu-reaper-inspect" in top.stderr
