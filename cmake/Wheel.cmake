# What `pip install` puts into the Python package beside its sources.

target_sources(capi PRIVATE "${REPROFARM_ROOT}/cmake/old_glibc.cc")
install(TARGETS capi LIBRARY DESTINATION reprofarm)
install(FILES "${REPROFARM_ROOT}/capi/reprofarm.h" DESTINATION reprofarm/include)

# The notices of the libraries that are built in. Only dpkg can tell them, so a wheel that is meant
# for other people should be built on Debian or Ubuntu.
find_program(DPKG_QUERY dpkg-query)
if(DPKG_QUERY)
  set(notices "${PROJECT_BINARY_DIR}/copyright")
  set(arguments "${notices}" --compiler "${CMAKE_CXX_COMPILER}")
  if(REPROFARM_HAS_CUDA)
    list(APPEND arguments --nvcc "${CMAKE_CUDA_COMPILER}")
  endif()
  execute_process(COMMAND python3 -B "${REPROFARM_ROOT}/deploy/packaging/notices.py" ${arguments}
    --files ${REPROFARM_THIRD_PARTY_FILES})
  install(FILES "${notices}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses" OPTIONAL)
endif()
