#!/usr/bin/env bash
# On Debian 12: builds the tarball, the .deb and the wheel into build-release/packages, with CUDA 12.8
# and for every GPU architecture. It takes that toolkit from CUDA_HOME, or installs it with micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/common.sh

cuda_release=12.8
folder=$PWD/build-release

give_up() {
  echo "release.sh: $1" >&2
  exit 1
}

is_toolkit() { "$1/bin/nvcc" --version 2>/dev/null | grep -q "release $cuda_release,"; }

toolkit=${CUDA_HOME:-/usr/local/cuda-$cuda_release}
is_toolkit "$toolkit" || toolkit=$folder/cuda
if ! is_toolkit "$toolkit"; then
  command -v micromamba >/dev/null ||
    give_up "set CUDA_HOME to a CUDA $cuda_release toolkit, or install micromamba to fetch one"
  # Unlike cuda-nvcc, cuda-nvcc-impl brings no C++ compiler of its own.
  micromamba create --quiet --yes --prefix "$toolkit" --override-channels --channel conda-forge \
    {cuda-nvcc-impl,cuda-cudart-static,cuda-cuobjdump}=$cuda_release >&2
fi
install_build_packages
install_packages dpkg-dev file python3-pip

# Another toolkit's libraries must not be found first.
unset LIBRARY_PATH
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export SOURCE_DATE_EPOCH
flags=(-DREPROFARM_WERROR=ON -DCMAKE_CXX_COMPILER=c++ "-DCMAKE_CUDA_COMPILER=$toolkit/bin/nvcc")
rm -rf "$folder/packages" "$folder/wheel" "$folder/CMakeCache.txt"

# The two builds share a folder, so that the kernels are compiled once.
CMAKE_ARGS=${flags[*]@Q} python3 -m pip wheel --verbose --no-deps --wheel-dir "$folder/packages" \
  --config-settings "build-dir=$folder" . >&2
python3 -m zipfile --extract "$folder"/packages/*.whl "$folder/wheel"
cmake --fresh -S . -B "$folder" -G Ninja "${flags[@]}" >&2
cmake --build "$folder" --parallel "$(nproc)" >&2

binary=$folder/reprofarm
"$binary" --version
claimed=$("$binary" --version | sed -n "s/^CUDA $cuda_release\..* for //p")
[[ -n $claimed ]] || give_up "the binary was not built with CUDA $cuda_release"
for file in "$binary" "$folder/wheel/reprofarm/libreprofarm.so"; do
  scripts/check_binary.sh "$file"
  code=$("$toolkit/bin/cuobjdump" --list-elf "$file")
  ptx=$("$toolkit/bin/cuobjdump" --list-ptx "$file")
  for target in $claimed; do
    [[ $code == *".$target.cubin"* || ($target == compute_* && $ptx == *".sm_${target#*_}.ptx"*) ]] ||
      give_up "$file has no code for $target"
  done
done

cpack --config "$folder/CPackConfig.cmake" >&2
grep -q 'NVIDIA Software License Agreement' "$folder/packaging/copyright" ||
  give_up "$toolkit has no EULA.txt, which must go into the packages"
cd "$folder/packages"
rm -r _CPack_Packages
sha256sum reprofarm* | tee SHA256SUMS
