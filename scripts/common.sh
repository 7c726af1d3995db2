# shellcheck shell=bash
# Steps that the scripts share. Source it from the root of the checkout.

# Installs those of the named Debian or Ubuntu packages that are missing.
install_packages() {
  local package missing=()
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get; install the equivalents of these yourself: $*" >&2
    return
  fi
  for package in "$@"; do
    dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  echo "Installing ${missing[*]}" >&2
  # A third party's source that is down need not stop the install.
  "${apt[@]}" update >&2 || echo "Some package lists could not be updated" >&2
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
}

is_debian_12() { grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; }

install_build_packages() {
  local boost=libboost-dev
  # Debian 12's default Boost, 1.74, does not compile as C++20.
  if is_debian_12; then boost=libboost1.81-dev; fi
  install_packages g++ cmake make ninja-build pkg-config ccache mold git python3 "$boost" \
    libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc libssl-dev \
    libsqlite3-dev libsqlitecpp-dev libcli11-dev libspdlog-dev libtomlplusplus-dev \
    nlohmann-json3-dev libkainjow-mustache-dev libpcre2-dev libutf8proc-dev
}

# Configures build/ with these flags and those in REPROFARM_CMAKE_FLAGS, and builds it.
build() {
  local flags
  read -ra flags <<<"${REPROFARM_CMAKE_FLAGS:-}"
  CMAKE_GENERATOR=Ninja cmake -S . -B build "$@" "${flags[@]}" >&2
  cmake --build build --parallel "$(nproc)" >&2
}

# Makes .venv with tests/requirements.txt in it.
install_python_packages() {
  install_packages python3-venv ca-certificates
  if ! cmp -s tests/requirements.txt .venv/requirements.txt; then
    python3 -m venv .venv
    .venv/bin/pip install --quiet --requirement tests/requirements.txt
    cp tests/requirements.txt .venv/requirements.txt
  fi
}

install_test_packages() {
  install_build_packages
  install_packages libgtest-dev libgmock-dev libopenblas0 openssl faketime jq prometheus nginx-light
  # Ubuntu has Chromium only as a snap. Without one on the PATH, the browser tests are skipped.
  if is_debian_12; then install_packages chromium; fi
  install_python_packages
}

install_clang_packages() {
  install_packages clang-22 clang-format-22 clang-tidy-22 libclang-rt-22-dev llvm-22
}

# Takes a folder, the sanitizers, and then the targets. Clang instruments this code faster than GCC.
build_sanitized() {
  cmake -S . -B "$1" -G Ninja -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_BUILD_TYPE=Sanitized \
    -DREPROFARM_CUDA=OFF -DREPROFARM_TESTS=ON \
    -DCMAKE_CXX_FLAGS="-g1 -fsanitize=$2 -fno-sanitize-recover=all" >&2
  cmake --build "$1" --parallel "$(nproc)" --target "${@:3}" >&2
}

# Takes a build's folder, and then patterns for the units in it to check.
run_clang_tidy() {
  run-clang-tidy-22 -quiet -hide-progress -j "$(nproc)" -p "$@"
}

# The tests spend much of their time waiting for processes, so there are more workers than cores.
run_pytest() { .venv/bin/python -m pytest -q --numprocesses "$(($(nproc) + 2))" "$@"; }

# Lists the checkout's files that match these patterns, new ones too, each followed by a NUL.
list_files() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" | while IFS= read -rd '' file; do
    if [[ -f $file ]]; then printf '%s\0' "$file"; fi
  done
}
