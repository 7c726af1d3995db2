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
