"""Polls Redis for jobs. With none it sleeps; a job is a folder of 500 items. Each item is committed to SQLite and
logged. Usage: spool_worker.py REDIS_IP; after 40 s: redis-cli rpush spool 500"""

import socket
import sqlite3
import sys
import time


def work(seconds):
    end = time.thread_time() + seconds
    x = 1
    while time.thread_time() < end:
        for i in range(2000):
            x = (x * 31 + i) % 1000003
    return x


r = socket.create_connection((sys.argv[1], 6379))
f = r.makefile("rb")
db = sqlite3.connect("/tmp/results.db")
db.execute("create table if not exists done(id, value)")
while True:
    r.sendall(b"LPOP spool\r\n")
    if f.readline().startswith(b"$-1"):
        time.sleep(0.5)
        continue
    for item in range(int(f.readline())):
        with db:
            db.execute("insert into done values(?, ?)", (item, work(0.06)))
        print(time.strftime("%T"), "done", item, flush=True)
