#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests. Without a GPU, its tests are skipped.
# The arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

install_test_packages

build -DREPROFARM_TESTS=ON -DREPROFARM_KEEP_PTX=ON
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error
run_pytest -rsfE "$@"
