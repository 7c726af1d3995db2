#!/usr/bin/env bash
# Fuzzes the readers of users' files under AddressSanitizer and UndefinedBehaviorSanitizer.
#
#   scripts/fuzz.sh [SECONDS [TARGET...]]
#
# Each target runs for SECONDS (default 120), and goes on from its corpus in build-fuzz/corpus/. An
# input that fails is left in build-fuzz/failures/. Once the reader is fixed, move that input to
# tests/fuzz/inputs/TARGET/, where fuzz_test replays it.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

seconds=${1:-120}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(safetensors npy config tokenizer suite prompts)
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "Usage: scripts/fuzz.sh [SECONDS [TARGET...]]" >&2
  exit 2
fi

install_build_packages
install_clang_packages

sanitized="-O1 -gline-tables-only -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS"
sanitized+=" -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
cmake -S . -B build-fuzz -G Ninja -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_BUILD_TYPE=Fuzz \
  -DCMAKE_CXX_FLAGS="$sanitized" -DREPROFARM_CUDA=OFF -DREPROFARM_FUZZ=ON >&2
cmake --build build-fuzz --target fuzz_readers --parallel "$(nproc)" >&2

export UBSAN_OPTIONS=print_stacktrace=1
mkdir -p build-fuzz/failures
for target in "${targets[@]}"; do
  # shellcheck disable=SC2046 # The lines of the seed list are patterns.
  seeds=$(printf '%s,' $(sed -n "s/^$target //p" tests/fuzz/seeds.txt))
  log=build-fuzz/$target.log
  mkdir -p "build-fuzz/corpus/$target"
  if ! REPROFARM_FUZZ_TARGET=$target build-fuzz/fuzz_readers \
    "build-fuzz/corpus/$target" -seed_inputs="${seeds%,}" -dict="tests/fuzz/dictionaries/$target.txt" \
    -max_total_time="$seconds" -max_len=16384 -timeout=10 -rss_limit_mb=2048 \
    -artifact_prefix="build-fuzz/failures/$target-" >"$log" 2>&1; then
    tail -n 60 "$log" >&2
    exit 1
  fi
  echo "$target: $(grep DONE "$log")"
done
