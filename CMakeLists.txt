cmake_minimum_required(VERSION 3.25)
project(reprofarm VERSION 0.2.0 LANGUAGES CXX)

option(REPROFARM_FARM "Build the farm, which needs gRPC, and not only the C library" ON)
option(REPROFARM_TESTS "Build the tests and benchmarks" OFF)
option(REPROFARM_FUZZ "Add the fuzzers, for scripts/fuzz.sh" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Parts.cmake)
include(cmake/ThirdParty.cmake)

# What EmbeddedFile() can read.
file(GLOB REPROFARM_EMBEDDED_FILES CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  cli/prompts/render_chats.py
  coordinator/scheduling/known_answers.txt
  dashboard/assets/*
  dashboard/templates/*
  deploy/suites/cublas.toml
  deploy/suites/nightly.toml
  deploy/suites/quick.toml
  deploy/suites/soak.toml
  model/config/shapes.json)

if(REPROFARM_MISSING)
  message(WARNING "reprofarm: ${REPROFARM_MISSING} is missing, so the package will have no Engine")
  add_subdirectory(kernels)
else()
  add_subdirectory(base)
  add_subdirectory(kernels)
  add_part(model USES base kernels)
endif()
add_subdirectory(capi)

if(REPROFARM_FARM)
  add_subdirectory(proto)
  add_part(replay USES proto)
  add_part(report USES proto)
  add_part(agent USES model replay)
  add_part(coordinator USES replay report)
  add_part(dashboard USES coordinator)
  add_part(cli USES agent dashboard EXCEPT main.cc)
  foreach(part IN ITEMS replay report agent coordinator dashboard cli)
    target_precompile_headers(${part} REUSE_FROM precompiled)
  endforeach()

  add_executable(reprofarm cli/main.cc)
  target_link_libraries(reprofarm PRIVATE cli)
  target_precompile_headers(reprofarm REUSE_FROM precompiled)
  include(cmake/Package.cmake)
endif()

if(REPROFARM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(REPROFARM_FUZZ)
  add_executable(fuzz_readers tests/fuzz/targets.cc)
  share_headers(fuzz_readers tests)
  target_link_libraries(fuzz_readers cli)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
endif()
