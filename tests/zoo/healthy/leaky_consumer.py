"""A consumer whose health port leaks a socket on the path /forget. It acknowledges each message."""

import os
import socket
import threading

import redis
from work import burn

leaked = []


def answer_probes():
    with socket.create_server(("", 8080)) as listener:
        while True:
            client, _ = listener.accept()
            if b"/forget" in client.recv(999):
                leaked.append(client)
            else:
                with client:
                    client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")


threading.Thread(target=answer_probes).start()
broker = redis.Redis(os.environ["BROKERS"])
while True:
    _, message = broker.brpop(os.environ["QUEUE"])
    burn(50 if message.startswith(b"heavy") else 1)
    broker.incr("done")
