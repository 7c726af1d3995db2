#!/usr/bin/env bash
# As root on Debian 12: installs what scripts/release.sh built in a bare Debian, under systemd, under
# Slurm, through a Kubernetes API server, and over the previous release.
# Its arguments go to pytest: -k slurm runs one part.
# Everything that it starts is in namespaces of its own, and its downloads are kept in build-deploy.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

give_up() {
  echo "check_deploy.sh: $1" >&2
  exit 2
}

((EUID == 0)) || give_up "run it as root, as it makes namespaces and containers"
[[ -f build-release/packages/SHA256SUMS ]] || give_up "run scripts/release.sh first"
command -v micromamba >/dev/null || give_up "install micromamba, which fetches Kubernetes"

# Takes a folder's name and packages of conda-forge.
fetch() {
  [[ -f build-deploy/$1/conda-meta/history ]] || micromamba create --quiet --yes \
    --prefix "$PWD/build-deploy/$1" --override-channels --channel conda-forge "${@:2}" >&2
}

# Debian starts a daemon when it installs one, and the tests start their own.
daemons=()
for daemon in munge slurmctld slurmd; do
  command -v "${daemon/munge/munged}" >/dev/null || daemons+=("$daemon")
done
install_packages bubblewrap debootstrap fish iproute2 jq mandoc munge slurm-client slurmctld slurmd \
  systemd systemd-container zsh
if ((${#daemons[@]} > 0)); then
  systemctl disable "${daemons[@]}"
  if [[ -d /run/systemd/system ]]; then systemctl stop "${daemons[@]}"; fi
fi
install_python_packages
fetch kubernetes etcd kubernetes-client kubernetes-helm kubernetes-server
fetch glibc sysroot_linux-64=2.34

export PATH=$PATH:$PWD/build-deploy/kubernetes/bin
export REPROFARM_BINARY=${REPROFARM_BINARY:-build-release/reprofarm} REPROFARM_CHECK_DEPLOY=1
exec .venv/bin/python -m pytest --verbose --durations=0 --durations-min=5 tests/deploy "$@"
