# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root, installs whatever the cluster suite,
# the benchmark and the linters lack, and puts it on PATH. Needs Debian, root and micromamba.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export CPU_REAPER_TOOLS=${CPU_REAPER_TOOLS:-/opt/cpu-reaper-tools}
export PATH=$CPU_REAPER_TOOLS/venv/bin:$CPU_REAPER_TOOLS/bin:$PATH

require() {
  "${@:2}" >/dev/null || { echo "error: this needs $1" >&2; exit 1; }
}

install_conda_packages() {
  # Debian's Prometheus has no Kubernetes discovery; it is installed only for promtool.
  local packages=(
    actionlint "cargo-deny=0.19" etcd kubernetes-{server,node,client}"=1.34" "kubernetes-helm=4" "prometheus=2.34"
  )
  local installed=$CPU_REAPER_TOOLS/conda-packages.txt verb=create
  [ "$(cat "$installed" 2>/dev/null)" != "${packages[*]}" ] || return 0
  require "micromamba, to install Kubernetes and Prometheus from conda-forge" command -v micromamba
  [ ! -d "$CPU_REAPER_TOOLS/conda-meta" ] || verb=install
  micromamba "$verb" --quiet --yes --prefix "$CPU_REAPER_TOOLS" --channel conda-forge "${packages[@]}"
  echo "${packages[*]}" >"$installed"
}

install_debian_packages() {
  local packages=(
    buildah busybox-static chromium containerd containernetworking-plugins cpio crun iproute2 iptables libfaketime
    netdata-core procps prometheus prometheus-alertmanager python3-venv qemu-system-x86 runc runsc shellcheck time
    # For the programs in tests/zoo.
    default-jdk-headless g++ gcc golang-go golang-google-grpc-dev nodejs php-cli ruby wrk
  )
  if dpkg --status "${packages[@]}" >/dev/null 2>&1 && [ -e "$CPU_REAPER_TOOLS/vmlinuz" ]; then return; fi
  require "Debian's apt-get" command -v apt-get
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${packages[@]}" >/dev/null

  [ ! -e "$CPU_REAPER_TOOLS/vmlinuz" ] || return 0
  # A kernel for QEMU. It is unpacked, not installed, so that the machine's own is left alone.
  local kernel
  kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" { print $2; exit }')
  unpack "$kernel" 'boot/vmlinuz-*' "$CPU_REAPER_TOOLS/vmlinuz"
}

# unpack PACKAGE PATTERN DESTINATION: takes one file out of a Debian package.
unpack() {
  local scratch
  scratch=$(mktemp -d)
  chmod a+rwx "$scratch"
  (cd "$scratch" && apt-get download -qq "$1" && dpkg --extract ./*.deb . && mv "$(compgen -G "$2")" "$3")
  rm -rf "$scratch"
}

install_victoria_metrics() {
  local program=$CPU_REAPER_TOOLS/bin/victoria-metrics
  [ ! -e "$program" ] || return 0
  apt-get update -qq
  # Installing the package would start a service.
  unpack victoria-metrics usr/bin/victoria-metrics "$program"
}

install_python() {
  local venv=$CPU_REAPER_TOOLS/venv
  ! cmp -s scripts/requirements.txt "$venv/requirements.txt" || return 0
  [ -d "$venv" ] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --requirement scripts/requirements.txt
  cp scripts/requirements.txt "$venv"
}

require root test "$(id -u)" = 0
install_conda_packages
install_debian_packages
install_victoria_metrics
install_python
# The shell remembers the python3 that made the virtual environment.
hash -r
