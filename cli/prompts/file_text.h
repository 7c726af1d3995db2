// From the bytes of a prompts file to its text.
#pragma once

#include <string>

#include "base/system/files.h"

namespace reprofarm {

struct FileText {
  std::string text;
  bool was_compressed = false;
};

// Reads a file or a pipe, and unpacks it if it is gzip. Throws ErrorKind::kBadInput for one that is
// too large or holds no text, and says how to convert the formats that it knows.
FileText ReadFileText(const Path& path);

}  // namespace reprofarm
