#!/usr/bin/env bash
# Builds, and then lints and tests what has changed since a commit (default: HEAD). It runs the tests
# that are closest to each changed file; .ci/run runs all. It needs what scripts/test.sh installs.
#
#   scripts/quick.sh [COMMIT]
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

mapfile -td '' changed < <(
  git diff -z --name-only --diff-filter=d "${1:-HEAD}" --
  git ls-files -z --others --exclude-standard
)
wait $!
if ((${#changed[@]} == 0)); then
  echo "Nothing has changed since ${1:-HEAD}."
  exit 0
fi

labels=() # Of the C++ tests, as in tests/CMakeLists.txt.
paths=()  # Of the Python tests.
e2e=tests/end_to_end
for file in "${changed[@]}"; do
  case $file in
    tests/*/test_*.py) paths+=("$file") ;;
    tests/coordinator/*) labels+=(coordinator history threads) ;;
    tests/*/*.cc | tests/*/*.cu | tests/*/*.h) labels+=("$(cut -d / -f 2 <<<"$file")") ;;
    base/net/* | model/hub/*) labels+=(base model) paths+=("$e2e/downloads") ;;
    base/*) labels+=(base model cli) paths+=("$e2e/verdicts/test_local.py") ;;
    kernels/*) labels+=(kernels model) paths+=("$e2e"/compute/test_{block,gemm,integer}.py) ;;
    model/tokenizer/* | model/checkpoint/*) labels+=(model fuzz) paths+=("$e2e/inputs") ;;
    model/*) labels+=(model) paths+=("$e2e"/compute/test_{families,generate}.py) ;;
    proto/*) labels+=(proto cli coordinator) paths+=("$e2e/operations/test_formats.py") ;;
    replay/* | agent/probes/*) labels+=(coordinator) paths+=("$e2e/verdicts/test_diagnosis.py") ;;
    agent/programs/*) labels+=(agent) paths+=("$e2e/programs") ;;
    agent/*) labels+=(agent) paths+=("$e2e/failures") ;;
    coordinator/auth/* | coordinator/notify/* | coordinator/server/* | coordinator/store/*)
      labels+=(coordinator threads) paths+=("$e2e/operations")
      ;;
    coordinator/* | report/*)
      labels+=(coordinator history) paths+=("$e2e"/verdicts/test_{baselines,nights}.py)
      ;;
    dashboard/*) paths+=(tests/browser/test_pages.py "$e2e/operations/test_http.py") ;;
    cli/*) labels+=(cli fuzz) paths+=("$e2e/verdicts/test_local.py" tests/project/test_manual.py) ;;
    capi/* | python/*) paths+=(tests/package) ;;
    deploy/*) paths+=(tests/deploy) ;;
    *.md | scripts/*) paths+=(tests/project) ;;
  esac
done

build -DREPROFARM_TESTS=ON -DREPROFARM_KEEP_PTX=ON
scripts/lint.sh "${changed[@]}"
if ((${#labels[@]} > 0)); then
  ctest --test-dir build --parallel "$(nproc)" --output-on-failure --progress \
    --label-regex "^($(IFS='|' && echo "${labels[*]}"))$"
fi
if ((${#paths[@]} > 0)); then run_pytest "${paths[@]}"; fi
