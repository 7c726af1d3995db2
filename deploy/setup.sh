#!/usr/bin/env bash
# On Debian 12 or Ubuntu 24.04: installs what is missing, builds build/reprofarm, and runs
# `reprofarm local` with this script's arguments. It builds for GPUs if nvcc is installed.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
(
  cd "$root"
  source scripts/common.sh
  install_build_packages
  build -DREPROFARM_TESTS=OFF
)
exec "$root/build/reprofarm" local "$@"
