"""Stands between an agent and the real API server, to stop the agent at a chosen request."""

import contextlib
import http.client
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from testbed import api


@dataclass
class Request:
    method: str
    path: str
    body: bytes

    @property
    def is_watch(self):
        return "watch=true" in self.path

    @property
    def is_removal(self):
        return "/eviction" in self.path or (self.method == "DELETE" and "/pods/" in self.path)


class Proxy:
    """`before` may change a request, or give (code, headers, body) in the server's place.
    `after` is called between the server's answer and the agent's hearing it; True drops the answer."""

    def __init__(self):
        self.before = self.after = lambda request: None
        self.requests, self.watches = [], []
        # Watches that stay open, but pass nothing on.
        self.muted = []
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def relay(self):
                with contextlib.suppress(OSError, http.client.HTTPException):
                    proxy.relay(self)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def relay(self, client):
        request = Request(client.command, client.path, client.rfile.read(int(client.headers["Content-Length"] or 0)))
        self.requests.append(request)
        if made_up := self.before(request):
            code, headers, body = made_up
            return self.answer(client, code, headers.items(), [body])
        with contextlib.closing(api.connect(admin=False)) as upstream:
            upstream.request(request.method, request.path, request.body, dict(client.headers))
            answer = upstream.getresponse()
            if request.is_watch:
                self.watches.append(upstream.sock)
            if not self.after(request):
                headers = [(name, value) for name, value in answer.getheaders() if name != "Transfer-Encoding"]
                chunks = (chunk for chunk in iter(answer.read1, b"") if upstream.sock not in self.muted)
                self.answer(client, answer.status, headers, chunks)

    def answer(self, client, code, headers, chunks):
        client.send_response_only(code)
        for header in headers:
            client.send_header(*header)
        client.end_headers()
        for chunk in chunks:
            client.wfile.write(chunk)

    def cut_watches(self):
        for watch in self.watches:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(watch, socket.SHUT_RDWR)

    def removals(self):
        return [request for request in self.requests if request.is_removal]

    def close(self):
        self.server.shutdown()
        self.cut_watches()
