#pragma once

#include <string_view>

namespace reprofarm {

// A file that the build put inside the binary, by its path in the source tree. The top-level
// CMakeLists.txt lists them.
std::string_view EmbeddedFile(std::string_view path);

}  // namespace reprofarm
