"""Keeps the cluster away from the machine: its own cgroups, mounts, processes and network."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

from . import ADDRESS, LOGS, NODE, STATE, until

# What a kubelet sets for the whole machine. It is given private copies to write to.
SYSCTLS = "vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max*"
MOST_CPU_SHARES = 262_144


def sh(*words: object) -> None:
    subprocess.run([str(word) for word in words], check=True)


def hierarchies() -> Iterator[tuple[Path, str, str]]:
    """Each cgroup mount's place, type and options."""
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        if fields[-3] in ("cgroup", "cgroup2"):
            yield Path(fields[4]), fields[-3], fields[-1]


def own_cgroups() -> Iterator[Path]:
    memberships = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for place, kind, options in hierarchies():
        for _, controllers, path in memberships:
            if controllers.split(",")[0] in ([""] if kind == "cgroup2" else options.split(",")):
                yield place / path.lstrip("/")


def remove_cgroup(cgroup: Path) -> None:
    def gone() -> bool:
        for folder, _, _ in os.walk(cgroup, topdown=False):
            # It is busy until its last process has died.
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        return not cgroup.exists()

    until(f"{cgroup} to empty", gone)


@contextlib.contextmanager
def highest_cpu_weight() -> Iterator[None]:
    """Raises cpu.shares of the cluster and its kubepods, so that pods reach their limits on a loaded machine."""
    files = [file for cgroup in ("*", "*/kubepods") for file in Path("/sys/fs/cgroup").glob(f"{cgroup}/cpu.shares")]
    weights = {file: file.read_text() for file in files}
    for file in files:
        file.write_text(str(MOST_CPU_SHARES))
    try:
        yield
    finally:
        for file, weight in weights.items():
            file.write_text(weight)


def run(command: list[str]) -> int:
    """Runs `command` as init of new namespaces, in cgroups below the caller's."""
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir(parents=True)
    cgroups = [parent / f"cpu-reaper-testbed-{os.getpid()}" for parent in own_cgroups()]

    def enter() -> None:
        for cgroup in cgroups:
            (cgroup / "cgroup.procs").write_text("0")

    with contextlib.ExitStack() as cleanup:
        for cgroup in cgroups:
            cgroup.mkdir()
            cleanup.callback(remove_cgroup, cgroup)
            for setting in "cpuset.cpus", "cpuset.mems":
                if (cgroup / setting).exists():
                    (cgroup / setting).write_text((cgroup.parent / setting).read_text())
        flags = ["--cgroup", "--mount", "--net", "--pid", "--uts", "--mount-proc", "--kill-child"]
        child = subprocess.Popen(["unshare", *flags, *command], preexec_fn=enter)
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, lambda *_: child.kill())
        return child.wait()


def furnish() -> None:
    """Run once, by init, inside the namespaces."""
    mounts = list(hierarchies())
    # Mounted anew, each hierarchy has the cluster's cgroup as its root.
    sh("umount", "--recursive", "/sys")
    sh("mount", "-t", "sysfs", "none", "/sys")
    sh("mount", "-t", "tracefs", "none", "/sys/kernel/tracing")
    sh("mount", "-t", "tmpfs", "none", "/sys/fs/cgroup")
    for place, kind, options in mounts:
        sh("mount", "--mkdir", "-t", kind, "-o", options, "none", place)
    for folder in "/run", "/var/log", "/var/lib/cni", "/var/lib/kubelet":
        sh("mount", "--mkdir", "-t", "tmpfs", "none", folder)
    STATE.mkdir()
    for setting in (path for pattern in SYSCTLS.split() for path in Path("/proc/sys").glob(pattern)):
        sh("mount", "--bind", shutil.copyfile(setting, STATE / setting.name), setting)
    sh("mount", "--make-rshared", "/")
    sh("hostname", NODE)
    for change in [
        "link set lo up",
        "link add pods address 02:00:00:00:00:01 up type bridge",
        f"address add {ADDRESS}/22 dev pods",
        "route add default dev pods",
    ]:
        sh("ip", *change.split())
    # With no kube-proxy, the `kubernetes` Service is this one rule.
    sh(*f"iptables -t nat -A PREROUTING -p tcp -d 10.96.0.1 --dport 443 -j DNAT --to {ADDRESS}:6443".split())
