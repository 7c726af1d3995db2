# Run at every build, with ROOT, OUTPUT, VERSION and COMPILER. OUTPUT is touched only if it changes.
execute_process(COMMAND git -C "${ROOT}" describe --always --dirty --abbrev=12 --exclude=*
  OUTPUT_VARIABLE COMMIT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(COMMIT STREQUAL "")
  set(COMMIT "unknown commit")
endif()
configure_file("${ROOT}/cmake/version.cc.in" "${OUTPUT}" @ONLY)
