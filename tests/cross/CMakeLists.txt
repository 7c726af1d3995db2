# print_results, which scripts/test_neon.sh compares across processors. In the main build it links
# the product's libraries. As a project of its own it builds only the kernels and the decoder, for a
# cross compiler that has no library but the standard one.
cmake_minimum_required(VERSION 3.25)
set(sources operations.cc print_results.cc)

if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  add_executable(print_results ${sources})
  share_headers(print_results tests)
  target_link_libraries(print_results model)
  target_compile_options(print_results PRIVATE -O0)
  return()
endif()

project(reprofarm_cross CXX)
set(REPROFARM_CUDA OFF CACHE BOOL "" FORCE)
include(../../cmake/Toolchain.cmake)
include(../../cmake/Parts.cmake)
add_subdirectory(../../kernels kernels)

set(shapes model/config/shapes.json)
add_custom_command(
  OUTPUT embedded.cc
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${REPROFARM_ROOT}" "-DFILES=${shapes}" -DOUTPUT=embedded.cc
          -P "${REPROFARM_ROOT}/cmake/WriteEmbedded.cmake"
  DEPENDS "${REPROFARM_ROOT}/${shapes}" "${REPROFARM_ROOT}/cmake/WriteEmbedded.cmake"
  VERBATIM)

set(others base/format/hex.cc base/format/printable.cc base/format/quantities.cc base/json_reader.cc
  base/system/files.cc model/checkpoint/row_reader.cc model/checkpoint/safetensors.cc
  model/checkpoint/seeded.cc model/checkpoint/tensor_index.cc)
list(TRANSFORM others PREPEND "${REPROFARM_ROOT}/")

add_executable(print_results ${sources} ${others} libraries_absent.cc
  "${CMAKE_CURRENT_BINARY_DIR}/embedded.cc")
add_sources(print_results model/config)
add_sources(print_results model/engine EXCEPT model_bench.cc)
share_headers(print_results model)
share_headers(print_results tests)
target_link_libraries(print_results kernels)
# The kernels are optimised as in the product. The rest is quicker to build than to optimise.
target_compile_options(print_results PRIVATE -O0)
