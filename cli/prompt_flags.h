#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/prompts_file.h"

namespace reprofarm {

// --prompt, --tokens, and --prompts-file with its settings.
class PromptFlags {
 public:
  void Declare(Flags& flags);

  // In the order of the command line, and then the file's. There is at least one.
  std::vector<Prompt> Read() const;

 private:
  std::vector<Prompt> inline_;
  std::string path_;
  PromptsFile file_;
};

}  // namespace reprofarm
