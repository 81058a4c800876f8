"""The agent on a real cgroup v2 kernel, with real quotas, under QEMU."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from testbed import IMAGES, api
from testbed.agent import series
from testbed.objects import pod, policy


def running_pod(name, **options):
    item = pod(name, **options)
    item["metadata"]["uid"] = f"uid-{name}"
    status = {"name": "app", "containerID": f"containerd://id-{name}", "state": {"running": {}}}
    return item | {"status": {"containerStatuses": [status]}}


@pytest.mark.alone
def test_pinned_cgroups_are_reaped_and_others_are_not(tmp_path):
    (root := tmp_path / "root").joinpath("bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    shutil.copy(IMAGES / "cpu-reaper", root)
    shutil.copy(Path(__file__).with_name("guest-init"), root / "init")
    items = [running_pod(name) for name in ("runaway", "calm", "spike", "recreated")]
    items.append(running_pod("ignored", annotations={"reaper.cpu.limit.check/ignore": "true"}))
    # The guest has no zone files.
    always = [{"name": "always", "timeZone": "America/Sao_Paulo"}]
    items.append(policy("hot", forSeconds=10, checkIntervalSeconds=5, activeWindows=always))
    (root / "pods.json").write_text(json.dumps({"kind": "List", "items": items}))
    subprocess.run("find . | cpio --quiet -o -H newc >../initrd", shell=True, cwd=root, check=True)

    machine = "qemu-system-x86_64 -accel tcg -smp 2 -m 256 -nographic -nic none -no-reboot"
    kernel = Path(os.environ["CPU_REAPER_TOOLS"], "vmlinuz")
    boot = ["-kernel", kernel, "-initrd", tmp_path / "initrd", "-append", "console=ttyS0 quiet panic=-1"]
    console = api.run(*machine.split(), *boot, stdin="")

    logs = [json.loads(line) for line in console.splitlines() if line.startswith("{")]
    reaps = {line["pod"]: line for line in logs if line["message"] == "reaped"}
    assert reaps.keys() == {"runaway", "recreated"}, console
    for line in reaps.values():
        assert (line["basis_source"], line["basis_millicores"]) == ("quota", 100)
        assert 95 <= line["usage_percent"] <= 110 and line["throttled_percent"] > 50
    assert series(console, "cpu_reaper_build_info", cgroup="v2")
    assert series(console, "cpu_reaper_container_cpu_throttled_seconds_total", pod="spike")[0][1] > 1
    assert series(console, "cpu_reaper_pod_cpu_pressure_seconds_total", pod="ignored")[0][1] > 1
    assert not series(console, "cpu_reaper_pod_unmeasured")
