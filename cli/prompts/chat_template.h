// A model's chat template, from the files in which transformers looks for it.
#pragma once

#include <map>
#include <string>

#include "base/system/files.h"

namespace reprofarm {

struct ChatTemplate {
  Path file;  // For errors.
  // Jinja by name: "default", and in some models "tool_use" for a chat that has tools.
  std::map<std::string, std::string> sources;
  // The spellings of the special tokens, by the names that templates use, such as "bos_token".
  std::map<std::string, std::string> special_tokens;
};

// `sources` is empty if the folder has no template, or if `folder` is empty.
ChatTemplate ReadChatTemplate(const Path& folder);

// Returns false, and does not throw, if the files cannot be read.
bool HasChatTemplate(const Path& folder);

}  // namespace reprofarm
