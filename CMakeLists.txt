cmake_minimum_required(VERSION 3.25)
project(reprofarm VERSION 0.1.0 LANGUAGES CXX)

option(REPROFARM_TESTS "Build the tests and benchmarks" OFF)
option(REPROFARM_UNITS "Compile sources together: faster from cold, slower after an edit" OFF)
option(REPROFARM_FUZZ "Add the fuzzers, for scripts/fuzz.sh" OFF)

include(cmake/Toolchain.cmake)
include(cmake/ThirdParty.cmake)

file(GLOB page_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  dashboard/assets/* dashboard/templates/*)
set(REPROFARM_EMBEDDED_FILES
  agent/model/shapes.json
  coordinator/known_answers.txt
  ${page_files}
  deploy/suites/nightly.toml
  deploy/suites/quick.toml
  deploy/suites/soak.toml)

add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(proto)
add_subdirectory(agent)
add_subdirectory(coordinator)
add_subdirectory(dashboard)
add_subdirectory(cli)
include(cmake/Package.cmake)

if(REPROFARM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(REPROFARM_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(REPROFARM_UNITS)
  include(cmake/Units.cmake)
  compile_in_units(agent base cli coordinator coordinator_core dashboard proto)
  if(REPROFARM_TESTS)
    compile_in_units(farm_test history_test)
  endif()
endif()
