#!/usr/bin/env bash
# Checks the format and style of the code, and the kernels' PTX. It needs scripts/test.sh's build.
#
#   scripts/lint.sh [FILE...]    checks these files, or else all
#   scripts/lint.sh --fix        formats all files instead
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

install_clang_packages
install_packages shellcheck
install_python_packages

formatted='\.(h|cc|cu|cuh|proto)$'

if [[ ${1:-} == --fix ]]; then
  list_files | grep -zE "$formatted" | xargs -0 clang-format-22 -i
  .venv/bin/ruff check --quiet --fix-only
  exec .venv/bin/ruff format --quiet
fi

mapfile -td '' files < <(list_files "$@")
matching() { printf '%s\0' "${files[@]}" | grep -zE "$1" || true; }

matching "$formatted" | xargs -0r clang-format-22 --dry-run --Werror
matching '\.sh$|^\.ci/run$' | xargs -0r shellcheck --external-sources
.venv/bin/ruff format --check
.venv/bin/ruff check
.venv/bin/mypy
if [[ -d build/ptx ]]; then .venv/bin/python scripts/check_ptx.py build/ptx; fi

# A folder's sources are checked together, as they are compiled: in one unit, or each by itself.
units=()
while IFS= read -rd '' folder; do
  units+=("UnifiedSource_${folder//\//_}_cxx" "/$folder/[^/]*\.cc$")
done < <(matching '\.(h|cc)$' | xargs -0r dirname -z | sort -zu)
((${#units[@]} > 0)) || exit 0

# clang-tidy reads only Clang's precompiled headers, so it takes its flags from the sanitized build.
# That build has no CUDA, whose host code is checked with the flags of the main build.
build_sanitized build-asan address,undefined precompiled
run_clang_tidy build-asan -source-filter '(?!.*\.pb\.cc$|.*/base/(embedded|version)\.cc$)' "${units[@]}"
if [[ -d build/ptx ]]; then
  run_clang_tidy build -source-filter '.*/(capi|kernels)/cuda/' "${units[@]}"
fi
