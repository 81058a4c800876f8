"""A log shipper or indexer: takes files from a local folder, one small job each, and logs each. While it has nothing
to do it asks Redis for commands. A backlog of 500 files arrives after 40 s. Usage: catchup.py REDIS_IP"""

import os
import socket
import sys
import time
from pathlib import Path


def work(seconds):
    end = time.thread_time() + seconds
    x = 1
    while time.thread_time() < end:
        for i in range(2000):
            x = (x * 31 + i) % 1000003
    return x


r = socket.create_connection((sys.argv[1], 6379))
os.makedirs("/tmp/in", exist_ok=True)
arrives = time.time() + 40
while True:
    if arrives and time.time() > arrives:
        arrives = 0
        for n in range(500):
            open(f"/tmp/in/{n}", "w").close()
    names = os.listdir("/tmp/in")
    if names:
        Path("/tmp/checkpoint").write_text(str(work(0.06)))
        os.remove("/tmp/in/" + names[0])
        print(time.strftime("%T"), "done", names[0], flush=True)
    else:
        r.sendall(b"LPOP commands\r\n")
        r.recv(100)
        time.sleep(0.5)
