"""A threaded server. One keep-alive client's requests turn costly (about 1 s each, all answered). At that moment
another client long-polls for an event on a new connection, and gives up after 4 s; its handler sleeps on. Usage:
long_poll.py pod; long_poll.py drive POD_IP"""

import http.client
import http.server
import sys
import threading
import time


def work(seconds):
    end = time.thread_time() + seconds
    x = 1
    while time.thread_time() < end:
        for i in range(2000):
            x = (x * 31 + i) % 1000003
    return x


event = threading.Event()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/wait":
            event.wait(300)
        if self.path == "/costly":
            work(0.06)
            print(time.strftime("%T"), "answered", flush=True)
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


def get(c, path):
    c.request("GET", path)
    c.getresponse().read()


def wait():
    c = http.client.HTTPConnection(sys.argv[2], 8080, timeout=4)
    try:
        get(c, "/wait")
    except OSError:
        c.close()


if sys.argv[1] == "pod":
    http.server.ThreadingHTTPServer(("", 8080), Handler).serve_forever()
c = http.client.HTTPConnection(sys.argv[2], 8080)
for _ in range(40):
    get(c, "/")
    time.sleep(1)
threading.Thread(target=wait).start()
while True:
    get(c, "/costly")
