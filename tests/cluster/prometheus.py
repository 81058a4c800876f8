"""A real Prometheus."""

import contextlib
import json
import socket
import subprocess
from urllib.parse import urlencode

import yaml

from testbed import ADDRESS, LOGS, until
from testbed.agent import fetch


class Prometheus:
    def __init__(self, folder, config, *flags):
        with socket.create_server((ADDRESS, 0)) as spare:
            self.port = spare.getsockname()[1]
        self.url = f"http://{ADDRESS}:{self.port}"
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        command = ["prometheus", "--config.file=prometheus.yaml", "--storage.tsdb.path=data", *flags]
        with (LOGS / f"prometheus-{self.port}.log").open("w") as log:
            listen = f"--web.listen-address={ADDRESS}:{self.port}"
            self.process = subprocess.Popen([*command, listen], cwd=folder, stderr=log)

    def __enter__(self):
        def is_ready():
            with contextlib.suppress(OSError):
                return fetch(f"{self.url}/-/ready")[0] == 200

        until("Prometheus", is_ready)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def ask(self, route, **parameters):
        code, body = fetch(f"{self.url}/api/v1/{route}?{urlencode(parameters)}")
        assert code == 200, (parameters, body)
        return json.loads(body)["data"]

    def query(self, expression):
        return self.ask("query", query=expression)["result"]
