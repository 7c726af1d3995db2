# Writes OUTPUT, which defines EmbeddedFile for FILES, a list of paths below ROOT.
set(entries "")
foreach(file IN LISTS FILES)
  file(READ "${ROOT}/${file}" bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND entries "  if (path == \"${file}\") return \"${bytes}\"sv;\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"base/embedded.h\"
#include \"base/error.h\"

std::string_view reprofarm::EmbeddedFile(std::string_view path) {
  using namespace std::string_view_literals;
${entries}  throw Error(ErrorKind::kInternal, path, \" is not built in\");
}
")
