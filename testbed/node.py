"""The programs that make up the cluster, and their settings."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from . import ADDRESS, IMAGES, KUBECONFIG, LOGS, NODE, ROOT, STATE, Json, until

PKI = STATE / "pki"
# The only place where the kubelet's cAdvisor looks.
SOCKET = Path("/run/containerd/containerd.sock")
STATIC_PODS = STATE / "static-pods"
AUDIT_LOG = LOGS / "audit.log"
RUNTIMES: dict[str, str | Path] = {"runc": "runc", "crun": "crun", "runsc": ROOT / "testbed/runsc-for-containerd"}


def written(name: str, *documents: Json) -> Path:
    path = STATE / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n---\n".join(map(json.dumps, documents)))
    return path


def start(program: str, **flags: object) -> None:
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    with (LOGS / f"{program}.log").open("a") as log:
        child = subprocess.Popen([program, *words], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    (STATE / f"{program}.pid").write_text(str(child.pid))


def pid_of(program: str) -> int:
    return int((STATE / f"{program}.pid").read_text())


def succeeds(*command: object) -> bool:
    with (LOGS / "boot.log").open("a") as log:
        return subprocess.run([str(word) for word in command], stdout=log, stderr=log).returncode == 0


def eventually(*command: object) -> None:
    until(f"`{' '.join(map(str, command))}` to succeed; see {LOGS}", lambda: succeeds(*command), 90, 0.5)


def make_credentials() -> None:
    kubeadm = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    init = {
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": ADDRESS},
        "nodeRegistration": {"name": NODE, "criSocket": f"unix://{SOCKET}"},
    }
    cluster = {
        "kind": "ClusterConfiguration",
        "kubernetesVersion": "v1.34.0",
        "certificatesDir": str(PKI),
        "encryptionAlgorithm": "ECDSA-P256",
    }
    config = written("kubeadm.yaml", kubeadm | init, kubeadm | cluster)
    eventually("kubeadm", "init", "phase", "certs", "all", "--config", config)
    eventually("kubeadm", "init", "phase", "kubeconfig", "all", "--config", config, "--kubeconfig-dir", STATE)
    os.environ["KUBECONFIG"] = str(KUBECONFIG)


def start_api_server() -> None:
    """Returns once it is ready. It audits what service accounts do, and nothing else."""
    rule = {"level": "Metadata", "userGroups": ["system:serviceaccounts"]}
    start(
        "kube-apiserver",
        advertise_address=ADDRESS,
        audit_log_path=AUDIT_LOG,
        audit_policy_file=written("audit.yaml", {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}),
        authorization_mode="Node,RBAC",
        client_ca_file=PKI / "ca.crt",
        # Nothing would lift the taint that this puts on a new node.
        disable_admission_plugins="TaintNodesByCondition",
        etcd_servers="http://127.0.0.1:2379",
        kubelet_client_certificate=PKI / "apiserver-kubelet-client.crt",
        kubelet_client_key=PKI / "apiserver-kubelet-client.key",
        kubelet_preferred_address_types="InternalIP",
        service_account_issuer="https://kubernetes.default.svc",
        service_account_key_file=PKI / "sa.pub",
        service_account_signing_key_file=PKI / "sa.key",
        service_cluster_ip_range="10.96.0.0/12",
        tls_cert_file=PKI / "apiserver.crt",
        tls_private_key_file=PKI / "apiserver.key",
    )
    eventually("kubectl", "get", "--raw", "/readyz")


def start_controllers() -> None:
    common = {"kubeconfig": KUBECONFIG, "leader_elect": False, "secure_port": 0, "kube_api_qps": 200}
    start("kube-scheduler", **common)
    start(
        "kube-controller-manager",
        # That one would mark the pods of nodes without a kubelet as not Ready.
        controllers="*,-node-lifecycle-controller",
        flex_volume_plugin_dir=STATE / "volume-plugins",
        root_ca_file=PKI / "ca.crt",
        service_account_private_key_file=PKI / "sa.key",
        **common,
    )


def runtime_settings(systemd: bool) -> Path:
    """Each of `RUNTIMES` is a handler for a RuntimeClass."""
    addresses = {"type": "host-local", "subnet": "10.89.0.0/22", "gateway": ADDRESS, "rangeStart": "10.89.0.3"}
    bridge = {"type": "bridge", "bridge": "pods", "ipam": addresses | {"routes": [{"dst": "10.96.0.0/12"}]}}
    network = written("cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]})
    handlers = (
        f"""[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{name}]
        runtime_type = "io.containerd.runc.v2"
        options = {{ BinaryName = "{program}", SystemdCgroup = {json.dumps(systemd)} }}
        """
        for name, program in RUNTIMES.items()
    )
    config = STATE / "containerd.toml"
    config.write_text(f"""version = 2
        [plugins."io.containerd.internal.v1.opt"]
        path = "{STATE}/opt"
        [plugins."io.containerd.grpc.v1.cri"]
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{network.parent}" }}
        disable_apparmor = {json.dumps(not systemd)}
        disable_hugetlb_controller = true
        restrict_oom_score_adj = true
        sandbox_image = "testbed.invalid/pause:1"
        {"".join(handlers)}
    """)
    return config


def kubelet_settings(**more: object) -> Path:
    STATIC_PODS.mkdir()
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": str(PKI / "ca.crt")}},
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "evictionHard": {"memory.available": "100Mi"},
        "failSwapOn": False,
        "imageGCHighThresholdPercent": 100,
        "makeIPTablesUtilChains": False,
        "maxPods": 250,
        "resolvConf": "",
        "staticPodPath": str(STATIC_PODS),
        "volumePluginDir": str(STATE / "volume-plugins"),
    }
    return written("kubelet.yaml", settings | more)


def start_node() -> None:
    start("containerd", config=runtime_settings(systemd=False), root=STATE / "containerd")
    for archive in IMAGES.glob("*.tar"):
        eventually("ctr", "--address", SOCKET, "--namespace", "k8s.io", "images", "import", archive)
    # The gate lets it run where it may not change OOM scores and limits.
    settings = kubelet_settings(featureGates={"KubeletInUserNamespace": True})
    start("kubelet", config=settings, kubeconfig=STATE / "kubelet.conf", node_ip=ADDRESS)


def boot(start_node: Callable[[], None]) -> None:
    if not shutil.which("kubelet") or not (IMAGES / "cpu-reaper.tar").exists():
        raise SystemExit("error: the tools or the images are missing; start the testbed with scripts/testbed")
    start("etcd", data_dir=STATE / "etcd")
    make_credentials()
    start_api_server()
    start_controllers()
    start_node()
    binding = "create clusterrolebinding kubelet --clusterrole system:kubelet-api-admin"
    eventually("kubectl", *binding.split(), "--user", "kube-apiserver-kubelet-client")
    eventually("kubectl", "wait", "--for=condition=Ready", f"node/{NODE}")
    eventually("kubectl", "get", "serviceaccount", "default")
