"""The node as most users have it: cgroup v2, the systemd driver and Debian's kernel. QEMU emulates it, with no KVM."""

import socket
import subprocess
import tarfile

from . import ADDRESS, IMAGES, LOGS, NODE, STATE, TOOLS, node
from .sandbox import sh
from .zoo import programs

GUEST = TOOLS / "guest"
GUEST_ADDRESS = "10.89.0.2"
SHELL_PORT = 2323
# Those of tests/zoo that have to be compiled, and that the guest can run.
COMPILED = {"hot-c", "hot-go"}


def start_script() -> str:
    """systemd runs it in the guest, before containerd. The guest has each file at the path that it has here."""
    images = "; ".join(f"ctr --namespace k8s.io images import {archive}" for archive in IMAGES.glob("*.tar"))
    kubelet = f"--config={node.kubelet_settings(cgroupDriver='systemd')} --kubeconfig={STATE}/kubelet.conf"
    later = "systemd-run --no-block --property=After=containerd.service --property=StandardOutput=journal+console"
    return f"""set -e
        hostname {NODE}
        ip link add pods address 02:00:00:00:00:02 up type bridge
        ip link set eth0 up master pods
        ip address add {GUEST_ADDRESS}/22 dev pods
        ip route add default via {ADDRESS}
        cp {node.runtime_settings(systemd=True)} /etc/containerd/config.toml
        mkdir -p {programs.DOTNET} {" ".join(path for path in programs.SYSTEM if "java" in path)}
        systemd-run --no-block --unit=shell systemd-socket-activate --listen={SHELL_PORT} --accept --inetd sh
        {later} --unit=kubelet sh -c '{images}; exec {TOOLS}/bin/kubelet {kubelet} --node-ip={GUEST_ADDRESS}'
    """


def start() -> None:
    programs.build(COMPILED)
    (script := STATE / "start").write_text(start_script())
    with tarfile.open(files := STATE / "guest.tar", "w") as archive:
        archive.add(script, "testbed/start")
        settings = ["cni", "containerd.toml", "kubelet.conf", "kubelet.yaml", "pki/ca.crt", "static-pods"]
        others = [*IMAGES.glob("*.tar"), TOOLS / "bin/kubelet", node.RUNTIMES["runsc"], programs.BUILT]
        for path in *(STATE / name for name in settings), *others:
            archive.add(path)
    sh(*["ip", "tuntap", "add", "guest", "mode", "tap"])
    sh(*["ip", "link", "set", "guest", "up", "master", "pods"])
    machine = f"""qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 3G -display none -no-reboot
        -serial file:{LOGS}/guest.log -kernel {GUEST}/vmlinuz -initrd {GUEST}/initrd
        -drive file={GUEST}/disk,format=raw,if=virtio,snapshot=on -drive file={files},format=raw,if=virtio,readonly=on
        -nic tap,ifname=guest,script=no,model=virtio-net-pci"""
    # Protection against the CPU's faults only slows an emulated one down.
    boot = "root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0 mitigations=off"
    subprocess.Popen([*machine.split(), "-append", boot], stdin=subprocess.DEVNULL)


def shell(script: str) -> bytes:
    """Runs it in the guest, as root, and gives its output."""
    with socket.create_connection((GUEST_ADDRESS, SHELL_PORT), 120) as connection, connection.makefile("rb") as output:
        connection.sendall(f"{script}\nexit\n".encode())
        return output.read()
