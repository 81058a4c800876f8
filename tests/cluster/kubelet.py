"""Plays the scheduler, kubelet and kernel for the pods of one namespace, on nodes that have none."""

import contextlib
import http.client
import json
import os
import threading
import time
from collections import Counter, namedtuple
from datetime import UTC, datetime

from testbed import api

Removal = namedtuple("Removal", "time name uid app")
# Three times the 100m limit, so that no delay in this process can make a hot pod look cool for long.
HOT_MICROS_PER_SECOND = 300_000


class Kubelet:
    def __init__(self, namespace):
        self.namespace = namespace
        self.roots = {}
        self.pods = {}
        self.removals = []
        # UIDs, and apps all of whose pods, present and future, are hot.
        self.hot = set()
        # Apps whose new pods never turn Ready, and apps whose pods never finish terminating.
        self.unready, self.stuck = set(), set()
        # Apps whose new pods stay Pending.
        self.unschedulable = set()
        self.counters = {}
        self.closed = False
        for work in self.follow, self.burn:
            threading.Thread(target=work, daemon=True).start()

    def follow(self):
        while not self.closed:
            with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(api.connect(True)) as link:
                # With no resourceVersion the API server first waits for its cache to be current. With etcd 3.4 that
                # wait times out unless some pod changes.
                link.request("GET", api.path("pods", self.namespace) + "?watch=true&resourceVersion=0")
                answer = link.getresponse()
                while answer.status == 200 and not self.closed and (line := answer.readline()):
                    event = json.loads(line)
                    # The pod has changed again, and the next event says how.
                    with contextlib.suppress(api.Refused):
                        if event["type"] != "ERROR" and not self.closed:
                            self.tend(event["object"], event["type"] == "DELETED")
            time.sleep(0.2)

    def tend(self, pod, gone):
        meta, node = pod["metadata"], pod["spec"].get("nodeName")
        name, uid, app = meta["name"], meta["uid"], meta.get("labels", {}).get("app")
        if gone or "deletionTimestamp" in meta:
            if self.pods.pop(uid, None):
                self.removals.append(Removal(time.time(), name, uid, app))
            if gone:
                self.counters.pop(uid, None)
            elif app not in self.stuck:
                api.delete("pods", self.namespace, name, gracePeriodSeconds=0, preconditions={"uid": uid})
        elif not node and uid not in self.pods and app not in self.unschedulable:
            load = Counter(other["spec"]["nodeName"] for other in self.pods.values())
            node = pod["spec"]["nodeName"] = min(self.roots, key=load.__getitem__)
            self.pods[uid] = pod
            api.call("POST", api.path("pods", self.namespace, f"{name}/binding"),
                     {"metadata": {"name": name}, "target": {"name": node}})  # fmt: skip
        elif node:
            self.pods[uid] = pod
            if uid not in self.counters:
                self.launch(pod, app)

    def launch(self, pod, app):
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        cgroup_uid = pod["metadata"].get("annotations", {}).get("kubernetes.io/config.hash", uid)
        container = uid.replace("-", "") * 2
        folder = self.roots[pod["spec"]["nodeName"]] / f"kubepods/pod{cgroup_uid}/{container}"
        folder.mkdir(parents=True)
        (folder / "cpu.max").write_text("10000 100000\n")
        for cgroup in folder, folder.parent:
            (cgroup / "cpu.stat").write_text("usage_usec 1\n")
        self.counters[uid] = {"folder": folder, "app": app, "micros": 1}
        ready = app not in self.unready
        state = {"running": {"startedAt": datetime.now(UTC).strftime("%FT%TZ")}}
        running = {"name": "app", "containerID": f"containerd://{container}", "state": state, "ready": ready}
        status = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [running],
        }
        api.patch("pods", self.namespace, f"{name}/status", {"status": status})

    def burn(self):
        last = time.monotonic()
        while not self.closed:
            time.sleep(0.06)
            elapsed, last = time.monotonic() - last, time.monotonic()
            for uid, counter in list(self.counters.items()):
                if uid in self.hot or counter["app"] in self.hot:
                    counter["micros"] += int(elapsed * HOT_MICROS_PER_SECOND)
                    draft = counter["folder"] / "draft"
                    draft.write_text(f"usage_usec {counter['micros']}\n")
                    os.replace(draft, counter["folder"] / "cpu.stat")

    def close(self):
        self.closed = True
