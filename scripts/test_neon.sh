#!/usr/bin/env bash
# On x86-64, checks that AArch64 computes the same bits: cross-builds the kernels and the decoder,
# runs them under qemu, and compares with build/, which scripts/test.sh makes.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

install_packages g++-aarch64-linux-gnu qemu-user
install_clang_packages

cross=build/aarch64
read -ra flags <<<"${REPROFARM_CMAKE_FLAGS:-}"
cmake -S tests/cross -B "$cross" -G Ninja --toolchain "$PWD/cmake/Aarch64.cmake" \
  --no-warn-unused-cli "${flags[@]}" >&2
cmake --build "$cross" --parallel "$(nproc)" >&2
cmake --build build --parallel "$(nproc)" --target print_results >&2
# No other build has these sources.
run_clang_tidy "$cross" /neon.cc /libraries_absent.cc

emulated() { qemu-aarch64 -L /usr/aarch64-linux-gnu "$cross/print_results" "$@"; }

fail() {
  echo "AArch64: FAILED: $*" >&2
  exit 1
}

build/tests/cross/print_results cpu:scalar >"$cross/native.txt"
[[ -s $cross/native.txt ]] || fail "the native build printed no results"

for device in cpu:neon cpu:scalar; do
  vectors=0
  while read -r expected file; do
    actual=$(emulated "$device" "tests/data/vectors/$file" | sha256sum)
    [[ $actual == "$expected "* ]] || fail "$device gives another digest for tests/data/vectors/$file"
    ((++vectors))
  done < <(grep -v '^#' tests/data/vectors/digests.txt)
  ((vectors > 0)) || fail "tests/data/vectors/digests.txt names no products"
  emulated "$device" | diff "$cross/native.txt" - || fail "$device (>) differs from x86-64 (<)"
  echo "AArch64: under qemu, $device gives the $vectors known digests," \
    "and $(wc -l <"$cross/native.txt") results equal to x86-64's"
done
