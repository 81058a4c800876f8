"""Keeps eight messages under way on one connection that has left HTTP, as a WebSocket's client does."""

import socket
import sys
import time

connection = socket.create_connection((sys.argv[1], 8080))
connection.sendall(b"GET /session HTTP/1.1\r\nHost: shop\r\n\r\n")
time.sleep(0.5)
connection.sendall(b"quote\n" * 8)
for _ in connection.makefile():
    connection.sendall(b"quote\n")
