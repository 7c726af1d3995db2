# Part of the main build, and a project of its own that needs only CMake, nvcc and GoogleTest:
#   cmake -S kernels -B build-kernels
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(reprofarm_kernels CXX)
  include(../cmake/Toolchain.cmake)
  include(../cmake/Parts.cmake)
  enable_testing()
  add_subdirectory(../tests/kernels tests)
  add_subdirectory(../tests/bench bench)
endif()

if(NOT TARGET base)
  # The kernels use no more of base/ than this source and some headers.
  add_library(base STATIC ../base/format/suggest.cc)
  share_headers(base base)
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(unused cpu/neon.cc)
else()
  set(unused cpu/avx.*)
endif()

add_part(kernels USES base Threads::Threads -ldl EXCEPT ${unused} cuda/.* ALONE cpu/avx.* cpu/neon.cc)
target_compile_options(kernels PRIVATE -O3)

if(REPROFARM_HAS_CUDA)
  file(GLOB_RECURSE host_sources CONFIGURE_DEPENDS cuda/*.cc)
  list(FILTER host_sources EXCLUDE REGEX "/absent.cc$")
  file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS cuda/*.cu)
  target_sources(kernels PRIVATE ${host_sources} ${device_sources})
  target_include_directories(kernels SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  set_source_files_properties(cuda/runtime/discovery.cc PROPERTIES COMPILE_DEFINITIONS
    "REPROFARM_NVCC_VERSION=\"${CMAKE_CUDA_COMPILER_VERSION}\";REPROFARM_CUDA_TARGETS=\"${REPROFARM_CUDA_TARGETS}\"")

  keep_ptx(kernels ptx ${device_sources})
else()
  target_sources(kernels PRIVATE cuda/runtime/absent.cc)
endif()
