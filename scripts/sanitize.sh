#!/usr/bin/env bash
# Runs the C++ tests, and some of the farm's, under AddressSanitizer and UndefinedBehaviorSanitizer.
# With --build, it only builds them. It needs what scripts/test.sh installs.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

install_clang_packages
build_sanitized build-asan address,undefined all
[[ ${1:-} != --build ]] || exit 0

# A report from any process, a worker too, lands in this folder and fails the check.
reports=$PWD/build-asan/reports
rm -rf "$reports"
mkdir "$reports"
trap 'find "$reports" -type f -size +0 -exec cat {} + | (! grep ^) || exit 1' EXIT
# The system's protobuf has no annotations for its containers.
export ASAN_OPTIONS=log_path=$reports/asan:detect_container_overflow=0:allocator_may_return_null=1
export UBSAN_OPTIONS=log_path=$reports/ubsan:print_stacktrace=1

# These take minutes without optimisation.
slow='Simulation|History|AreWhatTheCpuComputes|InALongCase|ReadsEverySixteenBitFloat'
ctest --test-dir build-asan --parallel "$(nproc)" --output-on-failure --no-tests=error \
  --exclude-regex "$slow" | grep -v -e Start -e Passed -e Skipped
REPROFARM_BINARY=build-asan/reprofarm run_pytest \
  tests/end_to_end/*/test_{backups,delivery,diagnosis,formats,http,monitoring,tokens}.py \
  -k 'not (scalar or avx512 or gpu or cuda or prometheus or idle)'
