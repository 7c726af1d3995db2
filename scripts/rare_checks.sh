#!/usr/bin/env bash
# Runs the checks that need a build of their own, each only if its sources have changed since it
# last passed. .ci/passed/ has the hashes of the sources that passed: commit it after a run.
# With --all, every check runs. It needs scripts/test.sh's build.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

runs_all=${1:-}

# Takes the name of a function below, and then the sources that it checks.
run_if_changed() {
  local check=$1 hash
  hash=$(list_files "${@:2}" cmake/{Parts,Toolchain}.cmake scripts/rare_checks.sh | LC_ALL=C sort -z |
    xargs -0 sha256sum | sha256sum | cut -d ' ' -f 1)
  if [[ $runs_all != --all ]] && grep -qsx "$hash" ".ci/passed/$check"; then
    echo "$check: not run, as it has passed on these same sources"
    return
  fi
  "$check"
  mkdir -p .ci/passed
  echo "$hash" >".ci/passed/$check"
}

# Builds kernels/ as a project of its own, with its tests, for one GPU architecture of each branch
# that the kernels have besides Hopper's.
gpu_architectures() {
  cmake -S kernels -B build-architectures -G Ninja -DREPROFARM_WERROR=ON -DREPROFARM_KEEP_PTX=ON \
    -DCMAKE_CUDA_ARCHITECTURES='75-virtual;80-real;120-real' >&2
  cmake --build build-architectures --parallel "$(nproc)" >&2
  python3 scripts/check_ptx.py build-architectures/ptx
}

neon() { scripts/test_neon.sh; }

# Runs the coordinator's threads under ThreadSanitizer.
threads() {
  install_clang_packages
  build_sanitized build-tsan thread threads_test
  build-tsan/tests/threads_test --gtest_brief=1 2>build-tsan/log || {
    cat build-tsan/log
    return 1
  }
}

if [[ -d build/ptx ]]; then
  run_if_changed gpu_architectures kernels tests/kernels tests/bench base/{error,text}.h base/format
fi
if [[ $(uname -m) == x86_64 ]]; then
  run_if_changed neon kernels ':!kernels/cuda' base ':!base/net' model/{checkpoint,config,engine} \
    tests/cross tests/data/vectors scripts/test_neon.sh
fi
run_if_changed threads base coordinator tests/coordinator/threads
