# The tests in Python are run by scripts/test.sh.
find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(kernels)
add_subdirectory(bench)
add_subdirectory(cross)
if(NOT REPROFARM_FARM)
  return()
endif()

# Makes the program NAME_test of the sources in tests/FOLDER, and labels its tests with NAME.
# Tests are not optimised, as they take longer to compile than to run.
function(add_tests name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "USES;EXCEPT;PROPERTIES")
  add_executable(${name}_test)
  add_sources(${name}_test tests/${folder} EXCEPT ${arg_EXCEPT})
  share_headers(${name}_test tests)
  target_link_libraries(${name}_test ${arg_USES} GTest::gmock_main)
  target_compile_options(${name}_test PRIVATE -O0)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST PROPERTIES LABELS ${name} ${arg_PROPERTIES})
endfunction()

foreach(part IN ITEMS base model proto agent cli fuzz)
  add_tests(${part} ${part} USES cli)
endforeach()
add_tests(coordinator coordinator USES cli EXCEPT many_nights/.* threads/.*)
# Its databases are in memory, since it would otherwise spend its time on syncing the disk.
add_tests(history coordinator/many_nights USES cli PROPERTIES ENVIRONMENT TMPDIR=/dev/shm)
# It is apart so that ThreadSanitizer needs no more built than the coordinator.
add_tests(threads coordinator/threads USES coordinator)
add_library(stand_in_nvml SHARED harness/stand_in_nvml.cc)
set_target_properties(stand_in_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1)
# Like the real library it is not instrumented, since its handles' types are its own.
target_compile_options(stand_in_nvml PRIVATE -fno-sanitize=all)
add_dependencies(agent_test stand_in_nvml)
target_compile_definitions(agent_test PRIVATE REPROFARM_STAND_IN_NVML="$<TARGET_FILE:stand_in_nvml>")
target_compile_definitions(fuzz_test PRIVATE REPROFARM_ROOT="${PROJECT_SOURCE_DIR}")

add_test(NAME KernelsAreAProjectOfTheirOwn
  COMMAND "${CMAKE_COMMAND}" -S "${PROJECT_SOURCE_DIR}/kernels" -B kernels_alone
    -G "${CMAKE_GENERATOR}" -DREPROFARM_CUDA=OFF)
add_test(NAME ModelIsConfiguredWithoutTheFarm
  COMMAND "${CMAKE_COMMAND}" -S "${PROJECT_SOURCE_DIR}" -B model_alone -G "${CMAKE_GENERATOR}"
    -DREPROFARM_CUDA=OFF -DREPROFARM_FARM=OFF -DCMAKE_DISABLE_FIND_PACKAGE_Protobuf=ON)
