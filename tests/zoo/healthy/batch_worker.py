"""A worker with one thread, which answers its health port only between batches. The argument says where records go."""

import queue
import socket
import sqlite3
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

SOCKET = "/tmp/database.sock"


def compute():
    end = time.thread_time() + 0.04
    while time.thread_time() < end:
        sum(range(5000))


class Health(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.is_due = self.path == "/batch"
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok")


def wait_for_a_batch():
    server = HTTPServer(("", 8080), Health)
    server.is_due = False
    while not server.is_due:
        server.handle_request()
    return server


def database():
    listener = socket.create_server(SOCKET, family=socket.AF_UNIX)
    connection, _ = listener.accept()
    while connection.recv(9999):
        connection.sendall(b"ok")


def unix():
    with wait_for_a_batch(), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(SOCKET)
        while True:
            compute()
            connection.sendall(b"insert " * 100)
            connection.recv(9)


def sqlite():
    def write():
        file = sqlite3.connect("/tmp/rows.db")
        file.execute("create table rows(number)")
        while True:
            file.execute("insert into rows values(?)", [rows.get()])
            file.commit()

    rows = queue.Queue()
    with wait_for_a_batch():
        threading.Thread(target=write).start()
        while True:
            compute()
            rows.put(1)


def export(file):
    time.sleep(25)
    while True:
        file.write(b"%d\n" % sum(range(20000)) * 20)
        file.flush()


def segment():
    with open("/tmp/00000000000000000000.log", "wb") as file:
        export(file)


def pipe():
    export(sys.stdout.buffer)


globals()[sys.argv[1]]()
