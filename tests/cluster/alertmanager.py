"""A real Alertmanager on loopback, configured as the manual says, and the receiver that it notifies."""

import contextlib
import json
import re
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from testbed import LOGS, ROOT, until
from testbed.agent import fetch


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.notifications.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Alertmanager:
    """`notifications` has the path and the body of each."""

    def __init__(self, folder):
        self.receiver = HTTPServer(("127.0.0.1", 0), Receiver)
        self.notifications = self.receiver.notifications = []
        threading.Thread(target=self.receiver.serve_forever, daemon=True).start()
        (config,) = re.findall(r"```yaml\n(route:.*?)```", (ROOT / "docs/reference/metrics.md").read_text(), re.DOTALL)
        config = re.sub(r"https?://[^/]+", f"http://127.0.0.1:{self.receiver.server_port}", config)
        (folder / "alertmanager.yaml").write_text(config)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.address = f"127.0.0.1:{spare.getsockname()[1]}"
        flags = ["--config.file=alertmanager.yaml", "--storage.path=alerts", f"--web.listen-address={self.address}"]
        with (LOGS / "alertmanager.log").open("w") as log:
            command = ["prometheus-alertmanager", "--cluster.listen-address=", *flags]
            self.process = subprocess.Popen(command, cwd=folder, stderr=log)

    def __enter__(self):
        def is_ready():
            assert self.process.poll() is None, "Alertmanager ended"
            with contextlib.suppress(OSError):
                return fetch(f"http://{self.address}/-/ready")[0] == 200

        until("Alertmanager", is_ready)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.receiver.shutdown()
        self.receiver.server_close()
