# Cross-compiles for AArch64 with Debian's or Ubuntu's g++-aarch64-linux-gnu:
#   cmake --toolchain cmake/Aarch64.cmake
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
