find_package(GTest REQUIRED)
include(GoogleTest)

add_executable(kernels_test
  attention_test.cc
  elementary_test.cc
  gemm_test.cc
  integer_test.cc
  multiplier_test.cc
  products.cc
  row_ops_test.cc
  simd_backend_test.cc
  support.cc
  thread_pool_test.cc)
if(REPROFARM_HAS_CUDA)
  target_sources(kernels_test PRIVATE confined_test.cu elementary_sweep_test.cu)
endif()
target_link_libraries(kernels_test kernels GTest::gtest_main)
target_compile_options(kernels_test PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
gtest_discover_tests(kernels_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
