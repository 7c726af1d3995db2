add_custom_target(version_source
  BYPRODUCTS version.cc
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DVERSION=${PROJECT_VERSION}"
          "-DCOMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
          "-DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/version.cc"
          -P "${PROJECT_SOURCE_DIR}/cmake/WriteVersion.cmake"
  VERBATIM)

list(TRANSFORM REPROFARM_EMBEDDED_FILES PREPEND "${PROJECT_SOURCE_DIR}/" OUTPUT_VARIABLE embedded)
add_custom_command(
  OUTPUT embedded.cc
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DFILES=${REPROFARM_EMBEDDED_FILES}"
          -DOUTPUT=embedded.cc -P "${PROJECT_SOURCE_DIR}/cmake/WriteEmbedded.cmake"
  DEPENDS ${embedded} "${PROJECT_SOURCE_DIR}/cmake/WriteEmbedded.cmake"
  VERBATIM)

add_part(base USES third_party)
target_sources(base PRIVATE
  "${CMAKE_CURRENT_BINARY_DIR}/embedded.cc" "${CMAKE_CURRENT_BINARY_DIR}/version.cc")
add_dependencies(base version_source)
