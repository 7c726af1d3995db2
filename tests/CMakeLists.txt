# The tests in Python (end_to_end/ and browser/) are run by scripts/test.sh.
add_subdirectory(kernels)
add_subdirectory(bench)
add_subdirectory(cross)

find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(farm_test
  agent/card_monitor_test.cc
  agent/decoder_test.cc
  agent/file_hash_test.cc
  agent/host_memory_test.cc
  agent/hub_test.cc
  agent/locate_test.cc
  agent/process_tree_test.cc
  agent/spool_test.cc
  agent/weight_files_test.cc
  agent/tokenizer_test.cc
  base/files_test.cc
  base/format_test.cc
  base/mounts_test.cc
  base/url_test.cc
  cli/gpu_census_test.cc
  cli/suite_file_test.cc
  coordinator/accounting_test.cc
  coordinator/blame_test.cc
  coordinator/diagnosis_test.cc
  coordinator/drift_test.cc
  coordinator/farm_test.cc
  coordinator/findings_test.cc
  coordinator/groups_test.cc
  coordinator/judge_test.cc
  coordinator/known_answers_test.cc
  coordinator/nights_test.cc
  coordinator/open_faults_test.cc
  coordinator/output_explanation_test.cc
  coordinator/schema_test.cc
  coordinator/simulated_fleet.cc
  coordinator/simulation_test.cc
  fuzz/replay_test.cc
  fuzz/targets.cc
  proto/case_test.cc)
target_link_libraries(farm_test cli GTest::gmock_main)
target_compile_options(farm_test PRIVATE -O0)
set_property(SOURCE fuzz/replay_test.cc PROPERTY COMPILE_DEFINITIONS REPROFARM_ROOT="${PROJECT_SOURCE_DIR}")
gtest_discover_tests(farm_test DISCOVERY_MODE PRE_TEST)

# Its databases are in memory, since it would otherwise spend its time on syncing the disk.
add_executable(history_test
  coordinator/history/auditor.cc
  coordinator/history/history_test.cc
  coordinator/history/world.cc)
target_link_libraries(history_test agent coordinator_core GTest::gmock_main)
target_compile_options(history_test PRIVATE -O0)
gtest_discover_tests(history_test DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT TMPDIR=/dev/shm)

# Apart, so that ThreadSanitizer needs no more built than the coordinator's core.
add_executable(threads_test coordinator/threads_test.cc)
target_link_libraries(threads_test coordinator_core GTest::gmock_main)
target_compile_options(threads_test PRIVATE -O0)
gtest_discover_tests(threads_test DISCOVERY_MODE PRE_TEST)

add_test(NAME KernelsAreAProjectOfTheirOwn
  COMMAND "${CMAKE_COMMAND}" -S "${PROJECT_SOURCE_DIR}/kernels" -B kernels_alone
    -G "${CMAKE_GENERATOR}" -DREPROFARM_CUDA=OFF)
