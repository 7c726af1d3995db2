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
  local boost=(libboost-dev libboost-url-dev)
  # Debian 12's default Boost, 1.74, does not compile as C++20.
  if is_debian_12; then boost=(libboost1.81-dev libboost-url1.81-dev); fi
  install_packages g++ cmake make ninja-build pkg-config ccache mold git python3 "${boost[@]}" \
    libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc libssl-dev \
    libsqlite3-dev libsqlitecpp-dev libcli11-dev libspdlog-dev libtomlplusplus-dev \
    nlohmann-json3-dev libkainjow-mustache-dev libonig-dev libutf8proc-dev zlib1g-dev \
    python3-jinja2
  build_static_oniguruma
}

# Builds build-third-party/libonig.a from the distribution's source package, unless the system has
# a libonig.a. apt gets package lists of its own for this, so the system's settings do not change.
build_static_oniguruma() (
  local archive=$PWD/build-third-party/libonig.a work apt
  [[ -f $archive || $(g++ -print-file-name=libonig.a) == /* ]] && return
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get; build Oniguruma as a static library, and put it at $archive" >&2
    return
  fi
  install_packages dpkg-dev
  echo "Building $archive" >&2
  work=$(mktemp --directory)
  trap 'rm -rf "$work"' EXIT
  cd "$work" || return
  mkdir -p sources lists/partial
  # The system's sources may be in either of apt's two formats.
  cp /etc/apt/sources.list /etc/apt/sources.list.d/* sources 2>/dev/null || true
  sed -i -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' sources/*
  apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$work/sources"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
  # A third party's repository need not offer source packages.
  "${apt[@]}" update >&2 || echo "Some lists of source packages could not be fetched" >&2
  "${apt[@]}" source libonig >&2
  cmake -S libonig-*/ -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON >/dev/null
  cmake --build build >/dev/null
  install -D -m 644 build/libonig.a "$archive"
)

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
    # Compiling all of torch's sources would take longer than compiling those that are imported.
    # /tmp may be in memory, and too small for its downloads.
    TMPDIR=$PWD/.venv .venv/bin/pip install --quiet --no-compile --requirement tests/requirements.txt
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
# Many of those import torch, which is several times as slow if Python may not keep its bytecode.
run_pytest() {
  env -u PYTHONDONTWRITEBYTECODE .venv/bin/python -m pytest -q --numprocesses "$(($(nproc) + 2))" "$@"
}

# Lists the checkout's files that match these patterns, new ones too, each followed by a NUL.
list_files() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" | while IFS= read -rd '' file; do
    if [[ -f $file ]]; then printf '%s\0' "$file"; fi
  done
}
