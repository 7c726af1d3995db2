add_executable(gemm_kernels_bench gemm_kernels_bench.cc)
target_link_libraries(gemm_kernels_bench kernels)
add_executable(attention_bench attention_bench.cc)
target_link_libraries(attention_bench kernels)

# kernels/ as a project of its own has no gRPC.
if(TARGET agent)
  add_executable(simulated_agents simulated_agents.cc)
  target_link_libraries(simulated_agents agent)
  target_precompile_headers(simulated_agents REUSE_FROM precompiled)
endif()
