# libreprofarm.so, the C library of the Python package.
set(unused cuda/.*)
if(TARGET model)
  set(parts model kernels base)
  list(APPEND unused engine/absent.cc)
else()
  set(parts kernels base)
  list(APPEND unused engine/engine.cc)
  add_compile_definitions("REPROFARM_MISSING=\"${REPROFARM_MISSING}\"")
endif()
# The binary links the same parts. The second flag keeps their calls as direct as they are in it.
set_target_properties(${parts} PROPERTIES POSITION_INDEPENDENT_CODE ON)
foreach(part IN LISTS parts)
  target_compile_options(${part} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
endforeach()

add_library(capi SHARED)
add_sources(capi capi EXCEPT ${unused})
share_headers(capi capi)
target_link_libraries(capi PRIVATE ${parts})
target_compile_options(capi PRIVATE -O3)
target_link_options(capi PRIVATE -static-libstdc++ -static-libgcc
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(capi PROPERTIES OUTPUT_NAME reprofarm
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")

if(REPROFARM_HAS_CUDA)
  file(GLOB device_sources CONFIGURE_DEPENDS cuda/*.cu)
  target_sources(capi PRIVATE cuda/cuda_device.cc ${device_sources})
  target_include_directories(capi SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  keep_ptx(capi ptx/capi ${device_sources})
else()
  target_sources(capi PRIVATE cuda/absent.cc)
endif()

# Only Python loads the library, and that does not run under the sanitizers.
if(CMAKE_BUILD_TYPE STREQUAL Sanitized)
  set_target_properties(capi PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

if(SKBUILD)
  include(../cmake/Wheel.cmake)
endif()
