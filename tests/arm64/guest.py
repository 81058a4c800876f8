"""Runs in the virtual machine. For each program it prints the inspector's answer, once that has a stack and a count."""

import json
import os
import socket
import subprocess
import time

COMMANDS = ["/loops-c", "/loops-c /tmp/rows", "/hot-go follow", "/hot-go publish", "/usr/bin/python3.11 /hot.py parse"]
SOCKET = "/tmp/inspector"


def ask(question):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(SOCKET)
        connection.sendall(json.dumps(question).encode() + b"\n")
        return json.loads(connection.makefile().readline())


def is_whole(answer):
    activity = answer["activity"]
    if "notKnown" in activity:
        return True
    return "location" in answer.get("stack", {}) and ("workMillisAgo" in activity or activity["silentMillis"] > 12_000)


def inspect(number, command):
    container = f"{number:064x}"
    os.makedirs(cgroup := f"/sys/fs/cgroup/pod{number}/{container}")
    process = subprocess.Popen(["/bin/sh", "-c", f"echo 0 >{cgroup}/cgroup.procs && exec {command}"])
    target = {"containerId": container, "process": process.pid, "thread": process.pid}
    for _ in range(30):
        time.sleep(3)
        if is_whole(answer := ask({"podUid": str(number), "target": target, "beginsHeat": False})):
            break
    process.kill()
    return answer


inspector = ["/cpu-reaper-inspector", "serve", f"--socket={SOCKET}", "--agent-user=0"]
started = subprocess.Popen(inspector, stderr=subprocess.PIPE, text=True)
print(started.stderr.readline())
for number, command in enumerate(COMMANDS):
    print("ANSWER", json.dumps({command: inspect(number, command)}), flush=True)
