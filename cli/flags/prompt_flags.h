#pragma once

#include <string>
#include <vector>

#include "cli/flags/command.h"
#include "cli/suite/prompts_file.h"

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
