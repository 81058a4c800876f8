"""Servers on loopback that stand before a real Prometheus, for what it cannot do itself."""

import contextlib
import json
import select
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from server import HTTP


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve(handler, tls=None):
    """Gives the server's port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextlib.contextmanager
def gateway(upstream, refuse=lambda _: None, add=None, tls=None):
    """`refuse` sees each request, and may give a status and headers to answer with. The status 0 hangs up. `add` goes
    into each answer."""

    class Handler(Quiet):
        def do_GET(self):
            status, headers = refuse(self) or (200, {})
            body = b""
            if not status:
                return
            if status == 200:
                with HTTP.open(upstream + self.path, timeout=30) as answer:
                    body = json.dumps(json.load(answer) | (add or {})).encode()
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with serve(Handler, tls) as port:
        yield f"https://localhost:{port}" if tls else f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def tunnel(logins):
    """An HTTP proxy to other ports of loopback. Each request's Proxy-Authorization is added to `logins`."""

    class Handler(Quiet):
        def do_CONNECT(self):
            logins.append(self.headers["Proxy-Authorization"])
            with socket.create_connection(("127.0.0.1", int(self.path.rsplit(":", 1)[1]))) as far:
                self.send_response(200)
                self.end_headers()
                other = {far: self.connection, self.connection: far}
                with contextlib.suppress(OSError):
                    while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                        other[ready].sendall(data)

    with serve(Handler) as port:
        yield f"127.0.0.1:{port}"


def self_signed(folder):
    """Gives a server's TLS settings for localhost, and its certificate."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    extensions = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        [*request.split(), *extensions, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate
