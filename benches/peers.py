"""netdata's cgroup collector, and the floor."""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from testbed import LOGS, ROOT, STATE, api, until
from testbed.agent import fetch

from . import cgroups
from .cgroups import CPU, USAGE, V2

OTHER_PLUGINS = ["proc", "diskspace", "tc", "idlejitter", "timex", "statsd", "netdata monitoring"]


@contextlib.contextmanager
def process(*command: object, **environment: str) -> Iterator[int]:
    with (LOGS / "peers.log").open("a") as log:
        child = subprocess.Popen(list(map(str, command)), env=os.environ | environment, stdout=log, stderr=log)
    try:
        yield child.pid
    finally:
        child.terminate()
        child.wait()


@contextlib.contextmanager
def netdata(containers: int, v2_root: Path | None = None) -> Iterator[int]:
    """Cut down to reading the CPU of cgroups once a second, and keeping a minute of it in memory."""
    folders = {name: STATE / "netdata" / name for name in ("cache", "lib", "log", "nothing")}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    nothing = folders.pop("nothing")
    settings: dict[str, dict[str, object]] = {
        "global": {"run as user": "root"},
        "directories": dict(folders),
        "db": {"mode": "ram", "retention": 60},
        "web": {"bind to": "127.0.0.1:19999"},
        **{feature: {"enabled": "no"} for feature in ("ml", "health", "statsd")},
        "plugins": dict.fromkeys(["enable running new plugins", *OTHER_PLUGINS], "no"),
        "plugin:cgroups": {
            "use unified cgroups": "yes" if V2 or v2_root else "no",
            "path to unified cgroups": v2_root or cgroups.ROOT,
            "enable by default cgroups matching": "*",
            "enable cpuacct stat (total CPU)": "yes",
            "enable cpuacct usage (per core CPU)": "no",
            "enable systemd services": "no",
            "run script to rename cgroups matching": "!*",
            "script to get cgroup network interfaces": "/bin/true",
            **{f"path to /sys/fs/cgroup/{controller}": nothing for controller in ("memory", "blkio")},
        },
    }
    config = STATE / "netdata.conf"
    with config.open("w") as file:
        for section, entries in settings.items():
            file.writelines([f"[{section}]\n", *(f"{key} = {value}\n" for key, value in entries.items())])

    def is_collecting() -> bool:
        try:
            charts = json.loads(fetch("http://127.0.0.1:19999/api/v1/charts")[1])["charts"]
        except (OSError, ValueError):
            return False
        return sum(name.endswith(".cpu") for name in charts) >= containers

    with process("netdata", "-D", "-c", config, DO_NOT_TRACK="1") as pid:
        until("netdata to find the containers", is_collecting, 120, every=5)
        yield pid


def floor(containers: list[Path], v2_root: Path | None = None) -> contextlib.AbstractContextManager[int]:
    """Reads each container's use and throttling. The folders are below the hierarchy's root."""
    api.run("rustc", "-O", "--edition=2024", ROOT / "benches/floor.rs", "-o", STATE / "floor")
    cpu, usage = v2_root or CPU, v2_root or USAGE
    files = {file for folder in containers for file in [cpu / folder / "cpu.stat", usage / folder / "cpuacct.usage"]}
    return process(STATE / "floor", *sorted(file for file in files if file.exists()))
