"""Real cgroups, below the testbed's own, for pods that no kubelet runs."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from testbed import Json
from testbed.objects import container, pod

ROOT = Path("/sys/fs/cgroup")
V2 = (ROOT / "cgroup.controllers").exists()
CPU, USAGE = (ROOT, ROOT) if V2 else ((ROOT / "cpu").resolve(), (ROOT / "cpuacct").resolve())
# Wakes twice a second. Its input must be open and silent.
LITTLE_WORK = "while :; do read -t 0.5 _; done"


def folders(uid: str) -> list[Path]:
    """Of the pod's one container, in each hierarchy."""
    return [mount / f"bench-kubepods/pod{uid}/c{uid}" for mount in {CPU, USAGE}]


def make(uid: str, limited: bool = True) -> None:
    for folder in folders(uid):
        folder.mkdir(parents=True)
        if V2:
            for parent in reversed(folder.parents[:3]):
                (parent / "cgroup.subtree_control").write_text("+cpu")
        if limited and folder.is_relative_to(CPU):
            (folder / ("cpu.max" if V2 else "cpu.cfs_quota_us")).write_text("10000")


def remove(uid: str) -> None:
    for folder in folders(uid):
        folder.rmdir()
        folder.parent.rmdir()


@contextlib.contextmanager
def made(uids: list[str], limited: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for uid in uids:
            make(uid, limited)
            stack.callback(remove, uid)
        yield


@contextlib.contextmanager
def working(uids: list[str]) -> Iterator[list[subprocess.Popen[bytes]]]:
    """A process in each of these pods does a little work."""
    silent, held_open = os.pipe()
    children = []
    try:
        for uid in uids:
            join = "".join(f"echo 0 >{folder}/cgroup.procs; " for folder in folders(uid))
            children.append(subprocess.Popen(["busybox", "sh", "-c", join + LITTLE_WORK], stdin=silent))
        yield children
    finally:
        for child in children:
            child.kill()
            child.wait()
        os.close(silent)
        os.close(held_open)


def status(uid: str) -> Json:
    running = {"name": "app", "containerID": f"containerd://c{uid}", "state": {"running": {}}}
    return {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [running]}


def running_pod(uid: str, app: str, resources: Json) -> Json:
    item = pod(app, container() | {"resources": resources}) | {"status": status(uid)}
    item["metadata"] |= {"name": f"{app}-{uid}", "uid": uid}
    return item
