# Compilers and flags for everything in the project.

option(REPROFARM_CUDA "Build the CUDA back end if nvcc is found" ON)
option(REPROFARM_WERROR "Treat compiler warnings as errors" OFF)
option(REPROFARM_KEEP_PTX "Keep the kernels' PTX for scripts/check_ptx.py" OFF)

get_filename_component(REPROFARM_ROOT "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(Threads REQUIRED)

find_program(CCACHE ccache)
if(CCACHE)
  # With paths relative to the checkout, a second clone reuses the first one's objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${REPROFARM_ROOT}"
    CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

# -ffp-contract=off and --fmad=false are what keeps the bits: without them, compilers fuse a
# multiply and an add wherever they like. The next two flags change no value; they let the compiler
# inline square roots and vectorise selects.
set(cxx_flags -ffp-contract=off -fno-math-errno -fno-trapping-math
  -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
  # A new variant of an enum must not build until every switch handles it.
  -Werror=switch
  # GCC takes the sources of a unit for headers.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
set(cuda_flags --fmad=false --ftz=false --prec-div=true --prec-sqrt=true
  --extended-lambda -Xcompiler=-ffp-contract=off,-Wall,-Wno-unknown-pragmas)
if(REPROFARM_WERROR)
  list(APPEND cxx_flags -Werror)
  list(APPEND cuda_flags --Werror=all-warnings -Xcompiler=-Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")

if(REPROFARM_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE nvcc_banner)
endif()

set(REPROFARM_HAS_CUDA OFF)
if(NOT REPROFARM_CUDA)
  message(NOTICE "reprofarm: REPROFARM_CUDA is off, so this build is for the CPU only")
elseif(NOT nvcc_banner MATCHES "release ([0-9.]+)")
  message(NOTICE "reprofarm: nvcc was not found, so this build is for the CPU only")
elseif(CMAKE_MATCH_1 VERSION_LESS 12.8)
  message(WARNING "reprofarm: ${CMAKE_CUDA_COMPILER} is CUDA ${CMAKE_MATCH_1}, so this build is for "
    "the CPU only. For GPUs, name the nvcc of CUDA 12.8 or later with -DCMAKE_CUDA_COMPILER.")
else()
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80-real 86-real 89-real 90a-real 100-real 120-real 75-virtual
      CACHE STRING "The GPU architectures to build for")
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  # CMake 3.25.1 does not know how to ask nvcc for C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  set(REPROFARM_HAS_CUDA ON)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " REPROFARM_CUDA_TARGETS)
  string(REGEX REPLACE "([0-9a]+)-real" "sm_\\1" REPROFARM_CUDA_TARGETS "${REPROFARM_CUDA_TARGETS}")
  string(REGEX REPLACE "([0-9]+)-virtual" "compute_\\1" REPROFARM_CUDA_TARGETS "${REPROFARM_CUDA_TARGETS}")
  message(STATUS "reprofarm: CUDA ${CMAKE_CUDA_COMPILER_VERSION} for ${REPROFARM_CUDA_TARGETS}")
endif()
