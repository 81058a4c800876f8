"""socketserver's default one-client-at-a-time server, on a unix socket. Clients write records and close. It handles
about one record a second, and stores each in Redis over TCP. After 40 s the clients send 100 records each in place of
one. Usage: batch_server.py pod REDIS_IP; sidecar: batch_server.py drive"""

import socket
import socketserver
import sys
import time


def work(seconds):
    end = time.thread_time() + seconds
    x = 1
    while time.thread_time() < end:
        for i in range(2000):
            x = (x * 31 + i) % 1000003
    return x


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            redis.sendall(b"SET record %d\r\n" % work(0.06))
            redis.recv(100)
            print(time.strftime("%T"), "stored", line, flush=True)


if sys.argv[1] == "pod":
    redis = socket.create_connection((sys.argv[2], 6379))
    socketserver.UnixStreamServer("/tmp/in.sock", Handler).serve_forever()
for n in range(9999):
    time.sleep(4 if n < 12 else 30)
    with socket.socket(socket.AF_UNIX) as s:
        if not s.connect_ex("/tmp/in.sock"):
            s.sendall(b"".join(b"record %d\n" % i for i in range(1 if n < 10 else 100)))
