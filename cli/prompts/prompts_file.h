// Prompts from a file or a pipe, in the formats that data sets come in; see docs/prompts.md.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/prompts/prompt.h"

namespace reprofarm {

struct PromptsFile {
  Path path;
  // The field of a JSON record, or the column of a table, that holds the prompt. May be empty.
  std::string field;
  int64_t limit = 0;     // The most prompts to read; all if 0.
  bool is_chat = false;  // Each text becomes a user's message.
};

// Throws ErrorKind::kBadInput with the file, the line and the cause.
std::vector<Prompt> ReadPrompts(const PromptsFile& file);

}  // namespace reprofarm
