# print_results, which scripts/test_neon.sh compares across processors. In the main build it links
# the product's libraries. As a project of its own it builds only the kernels and the decoder, for a
# cross compiler that has no library but the standard one.
cmake_minimum_required(VERSION 3.25)
set(sources operations.cc print_results.cc)

if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  add_executable(print_results ${sources})
  target_link_libraries(print_results agent)
  target_compile_options(print_results PRIVATE -O0)
  return()
endif()

project(reprofarm_cross CXX)
set(REPROFARM_CUDA OFF CACHE BOOL "" FORCE)
include(../../cmake/Toolchain.cmake)
add_subdirectory(../../kernels kernels)

set(shapes agent/model/shapes.json)
add_custom_command(
  OUTPUT embedded.cc
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${REPROFARM_ROOT}" "-DFILES=${shapes}" -DOUTPUT=embedded.cc
          -P "${REPROFARM_ROOT}/cmake/WriteEmbedded.cmake"
  DEPENDS "${REPROFARM_ROOT}/${shapes}" "${REPROFARM_ROOT}/cmake/WriteEmbedded.cmake"
  VERBATIM)

set(decoder
  agent/model/batch_plan.cc
  agent/model/config.cc
  agent/model/decoder.cc
  agent/model/device_model.cc
  agent/model/family.cc
  agent/model/generation.cc
  agent/model/rope_config.cc
  agent/model/safetensors.cc
  agent/model/seeded.cc
  agent/model/tensors.cc
  agent/model/weights.cc
  agent/model/workspace.cc
  base/files.cc
  base/format.cc
  base/json_reader.cc)
list(TRANSFORM decoder PREPEND "${REPROFARM_ROOT}/")

add_executable(print_results ${sources} ${decoder} libraries_absent.cc
  "${CMAKE_CURRENT_BINARY_DIR}/embedded.cc")
target_link_libraries(print_results kernels)
# The kernels are optimised as in the product. The rest is quicker to build than to optimise.
target_compile_options(print_results PRIVATE -O0)
