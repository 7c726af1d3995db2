# What `cmake --install` installs, and the tarball and the .deb that `cpack` makes of it.

# An object and not an archive, as the compiler's own libraries, which need it, are linked last.
add_library(old_glibc OBJECT cmake/old_glibc.cc)
target_link_libraries(reprofarm PRIVATE old_glibc)

set(packaging "${PROJECT_SOURCE_DIR}/deploy/packaging")
set(generated "${PROJECT_BINARY_DIR}/packaging")

install(TARGETS reprofarm DESTINATION bin)
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system PATTERN sysusers.conf EXCLUDE)
install(FILES deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME reprofarm.conf)
install(DIRECTORY deploy/ci deploy/kubernetes deploy/prometheus deploy/python deploy/slurm
  deploy/suites
  DESTINATION share/reprofarm USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
# The names for a [[command]] need no C library, so the examples run with no pip.
install(DIRECTORY python/reprofarm DESTINATION share/reprofarm/python FILES_MATCHING PATTERN *.py
  PATTERN __pycache__ EXCLUDE)
install(DIRECTORY proto DESTINATION share/reprofarm FILES_MATCHING PATTERN *.proto)
install(FILES CHANGELOG.md LICENSE README.md DESTINATION share/doc/reprofarm)
install(DIRECTORY docs DESTINATION share/doc/reprofarm)

# The manual links to ../deploy and ../proto.
file(MAKE_DIRECTORY "${generated}")
file(CREATE_LINK ../../reprofarm "${generated}/deploy" SYMBOLIC)
file(CREATE_LINK ../../reprofarm/proto "${generated}/proto" SYMBOLIC)
install(FILES "${generated}/deploy" "${generated}/proto" DESTINATION share/doc/reprofarm)

# Runs a script of deploy/packaging when installing, so that a plain build needs no Python.
function(generate_at_install script)
  list(JOIN ARGN "]] [[" arguments)
  install(CODE "execute_process(COMMAND python3 -B [[${packaging}/${script}]] [[${arguments}]]
    COMMAND_ERROR_IS_FATAL ANY)")
endfunction()

generate_at_install(man_pages.py "$<TARGET_FILE:reprofarm>" "${generated}/man1")
install(DIRECTORY "${generated}/man1" DESTINATION share/man)

generate_at_install(completions.py "$<TARGET_FILE:reprofarm>" "${generated}")
install(FILES "${generated}/reprofarm.bash" DESTINATION share/bash-completion/completions
  RENAME reprofarm)
install(FILES "${generated}/reprofarm.fish" DESTINATION share/fish/vendor_completions.d)
# Debian's zsh looks in the first of these below /usr, and every zsh in the second below /usr/local.
foreach(folder IN ITEMS vendor-completions site-functions)
  install(FILES "${generated}/_reprofarm" DESTINATION "share/zsh/${folder}")
endforeach()

find_program(DPKG_QUERY dpkg-query)
if(NOT DPKG_QUERY)
  message(STATUS "reprofarm: the libraries' licences are read from dpkg, so cpack needs it")
  return()
endif()

set(notices "${generated}/copyright" --compiler "${CMAKE_CXX_COMPILER}")
if(REPROFARM_HAS_CUDA)
  list(APPEND notices --nvcc "${CMAKE_CUDA_COMPILER}")
endif()
generate_at_install(notices.py ${notices} --files ${REPROFARM_THIRD_PARTY_FILES})
install(FILES "${generated}/copyright" DESTINATION share/doc/reprofarm)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/packages")
set(CPACK_PACKAGE_FILE_NAME "reprofarm-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_CONTACT "The reprofarm project" CACHE STRING "The .deb's Maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "test farm for bit-exact results across GPUs and CPUs")
set(CPACK_PACKAGE_DESCRIPTION "An agent on each device runs deterministic matrix products and language
models. A coordinator compares their digests, says who is wrong and where,
and gives a nightly job its exit code.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, python3-jinja2")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "jq, libopenblas0")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
  "${packaging}/debian/postinst" "${packaging}/debian/prerm" "${packaging}/debian/postrm")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
