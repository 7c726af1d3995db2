#!/usr/bin/env bash
# Runs every GPU test and benchmark on cuda:0, and fails if there is no GPU.
#
#   scripts/gpu_check.sh [STEP...]     (default: all of them)
#
# kernels, sanitize, jit and sweep build kernels/ here, and need only CMake, nvcc and GoogleTest.
# product, suites, bench and drift run REPROFARM_BINARY (default: build/reprofarm), which may have
# been built elsewhere. product also needs the Python packages in tests/requirements.txt, and
# REPROFARM_LIBRARY (default: build/capi/libreprofarm.so). With no network, name a Llama checkpoint's
# folder in REPROFARM_CHECKPOINT. floor builds kernels/, runs the binary and needs torch; experts
# needs transformers too. Results go to REPROFARM_RESULTS (default: build-results).
set -euo pipefail
cd "$(dirname "$0")/.."

export REPROFARM_REQUIRE_GPU=1
export REPROFARM_BINARY=${REPROFARM_BINARY:-build/reprofarm}
python=python3
if [[ -x .venv/bin/python ]]; then python=.venv/bin/python; fi

results=${REPROFARM_RESULTS:-build-results}
mkdir -p "$results"

# Takes a folder and the architectures.
build_kernels() {
  cmake -S kernels -B "$1" -DCMAKE_CUDA_ARCHITECTURES="$2" >/dev/null
  cmake --build "$1" --parallel "$(nproc)" >/dev/null
}

# Takes a build's folder, a filter, and then the command that wraps the test binary, if any.
run_kernel_tests() {
  local folder=$1 filter=$2
  shift 2
  "$@" "$folder/tests/kernels_test" --gtest_brief=1 --gtest_filter="$filter"
}

# Takes the name of a result, and then the arguments of `reprofarm bench`.
bench() {
  local name=$1
  shift
  "$REPROFARM_BINARY" bench "$@" --device cuda:0 --json >"$results/$name.json"
  echo "wrote $results/$name.json"
}

# One GPU is no second witness for the vendors' arithmetics, so an incomplete run is as good as any.
run_drift() {
  cp deploy/suites/drift.* "$results"
  if [[ -n ${REPROFARM_CHECKPOINT:-} ]]; then
    sed -i "s|^model = .*|model = '$(realpath "$REPROFARM_CHECKPOINT")'|" "$results/drift.toml"
  fi
  "$REPROFARM_BINARY" local "$results/drift.toml" --device cuda:0 --device cpu || (($? == 3))
}

# Runs nightly and five minutes of soak on the lone card, and records its power meanwhile.
run_suites() (
  nvidia-smi --id=0 --query-gpu=timestamp,power.draw,power.limit --format=csv --loop-ms=250 \
    >"$results/power.csv" &
  trap 'kill $!' EXIT
  time "$REPROFARM_BINARY" local nightly --device cuda:0 --json >"$results/nightly.json"
  "$REPROFARM_BINARY" local soak --soak 5m --device cuda:0 --json >"$results/soak.json"
  echo "wrote $results/power.csv, nightly.json and soak.json"
)

all_steps=(kernels sanitize jit product suites bench drift sweep floor experts)
steps=("$@")
((${#steps[@]} > 0)) || steps=("${all_steps[@]}")
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader
# CMake's own "native" would leave out what only sm_90a has.
native=$(nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader | tr -d .)
native=${native/#90/90a}-real
for step in "${steps[@]}"; do
  echo "== $step"
  case $step in
    kernels)
      build_kernels build-kernels "$native"
      run_kernel_tests build-kernels '*cuda*'
      ;;
    sanitize)
      build_kernels build-kernels "$native"
      for tool in memcheck racecheck synccheck; do
        run_kernel_tests build-kernels \
          '*AtItsEdges*:*/AttentionTest*cuda*:*/RowOpsTest*cuda*:*Packed*cuda*:*Conversions*cuda*:*KindOfTile*cuda*:*/RoutingTest*cuda*:*/DeltaTest*cuda*:*BatchMates*cuda*:*/ScreensTest*cuda*' \
          compute-sanitizer --tool "$tool" --error-exitcode 1
      done
      ;;
    jit)
      # With PTX alone, the driver compiles what an Ampere or a Turing card would run.
      for architecture in 80 75; do
        build_kernels "build-kernels-ptx$architecture" "$architecture-virtual"
        run_kernel_tests "build-kernels-ptx$architecture" '*cuda*:-*Sweep*'
      done
      ;;
    product)
      "$python" -m pytest -q -m gpu tests/end_to_end tests/package
      CUDA_FORCE_PTX_JIT=1 "$REPROFARM_BINARY" local --device cuda:0
      ;;
    suites) run_suites ;;
    bench)
      bench gemm gemm --m 1,2,4,8,16,32,64,65,128,512,4096 \
        --arithmetic ordered,integer,block,vendor-bf16,vendor-fp32 --model seeded:llama-3.2-3b \
        --model seeded:qwen3-4b --model seeded:llama-3.1-8b
      bench ragged gemm --m 1,7,100,333,1000 --n 1000,50257 --k 768,1000,1001 \
        --arithmetic ordered,block,vendor-fp32
      bench model model --batch 1,32
      ;;
    drift) run_drift ;;
    sweep)
      build_kernels build-kernels "$native"
      for arithmetic in ordered integer block; do
        build-kernels/bench/gemm_kernels_bench "$arithmetic" 1 2 4 8 16 32 64 128 512 2048 \
          >"$results/sweep-$arithmetic.tsv"
        echo "wrote $results/sweep-$arithmetic.tsv"
      done
      ;;
    floor)
      build_kernels build-kernels "$native"
      "$python" tests/bench/bf16_floor.py --binary "$REPROFARM_BINARY" \
        --attention-bench build-kernels/bench/attention_bench | tee "$results/floor.md"
      ;;
    experts)
      "$python" tests/bench/experts.py --binary "$REPROFARM_BINARY" | tee "$results/experts.md"
      ;;
    *)
      echo "unknown step \"$step\"; the steps are: ${all_steps[*]}" >&2
      exit 2
      ;;
  esac
done
