# A part is a top-level folder, built as one library. Folders are named from the checkout's root.

# Lets a target, and those that link it, include "FOLDER/...". The root is on no include path, so
# a source that includes a part which its own part does not use fails to compile.
function(share_headers target folder)
  set(includes "${CMAKE_BINARY_DIR}/include/${folder}")
  file(MAKE_DIRECTORY "${includes}")
  file(CREATE_LINK "${REPROFARM_ROOT}/${folder}" "${includes}/${folder}" SYMBOLIC)
  target_include_directories(${target} PUBLIC "${includes}")
endfunction()

# add_sources(TARGET FOLDER [EXCEPT pattern...] [ALONE pattern...])
# Adds the C++ sources in and below FOLDER, except those that match an EXCEPT pattern. The sources
# of one folder are compiled as one unit, so their private names must differ. A source that matches
# an ALONE pattern is compiled by itself.
function(add_sources target folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "EXCEPT;ALONE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${REPROFARM_ROOT}/${folder}/*.cc")
  foreach(pattern IN LISTS arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/${folder}/${pattern}$")
  endforeach()
  target_sources(${target} PRIVATE ${sources})

  foreach(pattern IN LISTS arg_ALONE)
    list(FILTER sources EXCLUDE REGEX "/${folder}/${pattern}$")
  endforeach()
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH unit)
    cmake_path(RELATIVE_PATH unit BASE_DIRECTORY "${REPROFARM_ROOT}")
    string(REPLACE / _ unit "${unit}")
    # Clang's analyzer looks into included sources only if the unit's name has "UnifiedSource".
    set_property(SOURCE "${source}" PROPERTY UNITY_GROUP UnifiedSource_${unit})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()

# add_part(FOLDER [USES library...] [EXCEPT pattern...] [ALONE pattern...])
function(add_part folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;EXCEPT;ALONE")
  add_library(${folder} STATIC)
  add_sources(${folder} ${folder} EXCEPT ${arg_EXCEPT} ALONE ${arg_ALONE})
  share_headers(${folder} ${folder})
  target_link_libraries(${folder} PUBLIC ${arg_USES})
endfunction()

# With REPROFARM_KEEP_PTX, keeps the PTX of the target's CUDA sources under `folder` of the build.
function(keep_ptx target folder)
  if(NOT REPROFARM_KEEP_PTX)
    return()
  endif()
  # Sources in different folders may share a name, so each keeps its files in a folder of its own.
  foreach(source IN LISTS ARGN)
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE name)
    set(own "${CMAKE_BINARY_DIR}/${folder}/${name}")
    file(MAKE_DIRECTORY "${own}")
    set_property(SOURCE "${source}" PROPERTY COMPILE_OPTIONS --keep "--keep-dir=${own}")
  endforeach()
  # A cached object would come without its PTX.
  set_property(TARGET ${target} PROPERTY CUDA_COMPILER_LAUNCHER "")
endfunction()
