"""A process in a cgroup like a container's, with no cluster, and an inspector to ask about it."""

import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import uuid
from collections.abc import Sequence
from pathlib import Path

from . import IMAGES, Json, until
from .sandbox import own_cgroups, remove_cgroup

INSPECTOR = Path(os.environ.get("TESTBED_INSPECTOR", IMAGES / "cpu-reaper-inspector"))


class BarePod:
    def __init__(self, command: str, limit_millis: int, folder: Path) -> None:
        self.uid, self.container_id = str(uuid.uuid4()), secrets.token_hex(32)
        parent = next(cgroup for cgroup in own_cgroups() if (cgroup / "cpu.cfs_quota_us").exists())
        self.cgroup = parent / f"pod{self.uid}" / self.container_id
        self.cgroup.mkdir(parents=True)
        self.limit(limit_millis)
        script = f"echo 0 >{self.cgroup}/cgroup.procs && exec {command}"
        self.process = subprocess.Popen(["sh", "-c", script], cwd=folder, stdout=subprocess.DEVNULL)
        until("the process to join its cgroup", self.processes, every=0.01)

    def limit(self, millis: int) -> None:
        (self.cgroup / "cpu.cfs_quota_us").write_text(str(millis * 100))

    def processes(self) -> list[int]:
        return [int(word) for word in (self.cgroup / "cgroup.procs").read_text().split()]

    def threads(self) -> dict[tuple[int, int], list[str]]:
        """The fields of each thread's `stat` that follow its name, by its process's id and its own."""
        found = {}
        for process in self.processes():
            with contextlib.suppress(OSError):
                for task in Path(f"/proc/{process}/task").iterdir():
                    with contextlib.suppress(OSError):
                        fields = (task / "stat").read_bytes().rpartition(b") ")[2].decode().split()
                        found[process, int(task.name)] = fields
        return found

    def target(self) -> Json:
        threads = self.threads()
        process, thread = max(threads, key=lambda ids: (threads[ids][0] == "R", int(threads[ids][11])))
        return {"containerId": self.container_id, "process": process, "thread": thread}

    def close(self) -> None:
        def kill_all() -> bool:
            for process in (left := self.processes()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            return not left

        # A process needs some CPU time to die.
        self.limit(2000)
        until("the pod's processes to end", kill_all, every=0.02)
        self.process.wait()
        remove_cgroup(self.cgroup.parent)


class Inspector:
    def __init__(
        self, folder: Path, without: str = "", agent_user: int = 0, has_tracefs: bool = True, prefix: Sequence[str] = ()
    ) -> None:
        """It has the chart's capabilities, except the one that `without` names. `prefix` starts it."""
        self.socket = folder / "socket"
        rights = "".join(f",+{it}" for it in ("dac_read_search", "perfmon", "sys_ptrace") if it != without)
        command = ["setpriv", f"--bounding-set=-all{rights}", str(INSPECTOR), "serve"]
        command += [f"--socket={self.socket}", f"--agent-user={agent_user}"]
        (kernel := folder / "kernel").mkdir(exist_ok=True)
        command += [f"--sys-kernel={kernel}"]
        if has_tracefs:
            mount = f'mount --mkdir -t tracefs -o ro none {kernel}/tracing && exec "$@"'
            command = ["unshare", "--mount", "sh", "-c", mount, "sh", *command]
        self.process = subprocess.Popen([*prefix, *command], stderr=subprocess.PIPE)
        self.first_log_line = self.process.stderr.readline().decode() if self.process.stderr else ""
        if not self.first_log_line.startswith("started"):
            raise RuntimeError(f"the inspector did not start: {self.first_log_line}")

    def ask(self, pod: BarePod, target: Json | None = None, begins_heat: bool = False, **more: object) -> Json:
        return self.exchange({"podUid": pod.uid, "target": target or pod.target(), "beginsHeat": begins_heat} | more)

    def exchange(self, question: Json | None) -> Json:
        """With no question, the answer is its status."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(str(self.socket))
            connection.sendall(json.dumps(question).encode() + b"\n")
            return dict(json.loads(connection.makefile().readline()))

    def looks(self) -> list[int]:
        """The ids of its child processes."""
        found = subprocess.run(["pgrep", "--parent", str(self.process.pid)], capture_output=True, text=True)
        return [int(word) for word in found.stdout.split()]

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
