#!/usr/bin/env bash
# Runs every GPU test and benchmark on cuda:0, and fails if there is no GPU.
#
#   scripts/gpu_check.sh [kernels] [sanitize] [product] [bench] [sweep]     (default: all of them)
#
# kernels, sanitize and sweep build kernels/ here, and need only CMake, nvcc and GoogleTest. product
# and bench run REPROFARM_BINARY (default: build/reprofarm), which may have been built elsewhere;
# product needs the Python packages in tests/requirements.txt. With no network, name a Llama
# checkpoint's folder in REPROFARM_CHECKPOINT.
set -euo pipefail
cd "$(dirname "$0")/.."

export REPROFARM_REQUIRE_GPU=1
export REPROFARM_BINARY=${REPROFARM_BINARY:-build/reprofarm}
python=python3
if [[ -x .venv/bin/python ]]; then python=.venv/bin/python; fi

build_kernels() {
  cmake -S kernels -B build-kernels -DCMAKE_CUDA_ARCHITECTURES=native >/dev/null
  cmake --build build-kernels --parallel "$(nproc)" >/dev/null
}

# Takes a filter, and then the command that wraps the test binary, if any.
run_kernel_tests() {
  local filter=$1
  shift
  "$@" build-kernels/tests/kernels_test --gtest_brief=1 --gtest_filter="$filter"
}

steps=("$@")
((${#steps[@]} > 0)) || steps=(kernels sanitize product bench sweep)
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
for step in "${steps[@]}"; do
  echo "== $step"
  case $step in
    kernels)
      build_kernels
      run_kernel_tests '*cuda*'
      ;;
    sanitize)
      build_kernels
      for tool in memcheck racecheck; do
        run_kernel_tests '*AtItsEdges*:*/AttentionTest*cuda*:*/RowOpsTest*cuda*:*Packed*cuda*' \
          compute-sanitizer --tool "$tool" --error-exitcode 1
      done
      ;;
    product) "$python" -m pytest -q -m gpu tests/end_to_end ;;
    bench) "$REPROFARM_BINARY" bench gemm --device cuda:0 --m 1,8,32,128,512,4096 --llama ;;
    sweep)
      build_kernels
      build-kernels/bench/gemm_kernels_bench 1 2 4 8 16 32 64 128 512 4096 >build-kernels/sweep.tsv
      echo "wrote build-kernels/sweep.tsv"
      ;;
    *)
      echo "unknown step \"$step\"; the steps are kernels, sanitize, product, bench and sweep" >&2
      exit 2
      ;;
  esac
done
