// Files that are built into the binary. The top-level CMakeLists.txt lists them.
#pragma once

#include <string_view>

namespace reprofarm {

// Returns an embedded file's contents, given its path in the source tree.
std::string_view EmbeddedFile(std::string_view path);

}  // namespace reprofarm
