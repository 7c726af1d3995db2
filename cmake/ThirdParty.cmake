# The libraries that the product uses, all linked statically. The binary then needs only glibc, and
# can be copied to a GPU node as it is.
#   third_party                  what base/ and model/ need
#   farm_libraries               what the farm needs as well
#   REPROFARM_THIRD_PARTY_FILES  a file of each, by which its licence is found for the packages
#   REPROFARM_MISSING            in a build by pip, the first library that was not found

set(REPROFARM_THIRD_PARTY_FILES libstdc++.a libgcc.a)
set(base_headers boost/beast.hpp boost/url.hpp fmt/core.h nlohmann/json.hpp oniguruma.h spdlog/spdlog.h)
set(base_packages openssl libutf8proc)

# Of the Python package, only the Engine needs these libraries, so pip can do without them.
if(SKBUILD)
  find_package(PkgConfig QUIET)
  foreach(header IN LISTS base_headers ITEMS openssl/ssl.h utf8proc.h)
    string(MAKE_C_IDENTIFIER "HEADER_${header}" variable)
    find_path(${variable} "${header}")
    if(NOT ${variable})
      set(REPROFARM_MISSING "<${header}>")
      return()
    endif()
  endforeach()
  foreach(archive IN ITEMS libboost_url.a libssl.a libcrypto.a libutf8proc.a)
    find_library(ARCHIVE_${archive} ${archive})
    if(NOT ARCHIVE_${archive})
      set(REPROFARM_MISSING ${archive})
      return()
    endif()
  endforeach()
  if(NOT PKG_CONFIG_FOUND)
    set(REPROFARM_MISSING pkg-config)
    return()
  endif()
endif()

find_package(PkgConfig REQUIRED)

# add_libraries(TARGET HEADERS header... PACKAGES pkg-config-name... ARCHIVES name...)
function(add_libraries target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;PACKAGES;ARCHIVES")
  foreach(header IN LISTS arg_HEADERS)
    string(MAKE_C_IDENTIFIER "HEADER_${header}" variable)
    find_path(${variable} "${header}")
    if(NOT ${variable})
      message(FATAL_ERROR "<${header}> is missing; run deploy/setup.sh to install it")
    endif()
    list(APPEND REPROFARM_THIRD_PARTY_FILES "${${variable}}/${header}")
  endforeach()

  pkg_check_modules(${target} REQUIRED ${arg_PACKAGES})
  set(archives ${arg_ARCHIVES} ${${target}_STATIC_LIBRARIES})
  list(REMOVE_DUPLICATES archives)
  list(REMOVE_ITEM archives dl m pthread rt)
  list(TRANSFORM archives REPLACE "(.+)" "lib\\1.a")
  set(REPROFARM_THIRD_PARTY_FILES ${REPROFARM_THIRD_PARTY_FILES} ${archives} PARENT_SCOPE)
  list(TRANSFORM archives PREPEND -l:)
  list(JOIN archives " " archives)

  add_library(${target} INTERFACE)
  # One string, so that CMake neither reorders the group nor splits it.
  target_link_libraries(${target} INTERFACE "-Wl,--start-group ${archives} -Wl,--end-group")
endfunction()

add_libraries(third_party HEADERS ${base_headers} PACKAGES ${base_packages} ARCHIVES boost_url)
# Debian 12 has no static Oniguruma, so scripts/common.sh builds one from the source of the installed
# package. Its licence is found through oniguruma.h.
find_library(ONIGURUMA libonig.a PATHS "${REPROFARM_ROOT}/build-third-party")
if(SKBUILD)
  # pip's own clone of a git URL has no such archive, so there the shared library will do.
  find_library(ONIGURUMA onig)
endif()
if(NOT ONIGURUMA)
  message(FATAL_ERROR "libonig.a is missing; run deploy/setup.sh to install or build it")
endif()
target_link_libraries(third_party INTERFACE "${ONIGURUMA}")
target_link_options(third_party INTERFACE -static-libstdc++ -static-libgcc)
# spdlog, fmt and toml++ have no static archives, so they are used header-only.
target_compile_definitions(third_party INTERFACE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)

find_program(MOLD mold)
if(MOLD)
  target_link_options(third_party INTERFACE -fuse-ld=mold)
endif()

if(REPROFARM_FARM)
  find_package(Protobuf MODULE REQUIRED)
  add_libraries(farm_libraries
    HEADERS CLI/CLI.hpp kainjow/mustache.hpp SQLiteCpp/SQLiteCpp.h toml++/toml.h
    PACKAGES grpc++ protobuf openssl sqlite3 zlib
    ARCHIVES SQLiteCpp grpc++_reflection)
endif()
