// --prompt, --tokens, and --prompts-file with its settings.
#pragma once

#include <string>
#include <vector>

#include "cli/flags/command.h"
#include "cli/suite/prompts_file.h"

namespace reprofarm {

class PromptFlags {
 public:
  void Declare(Flags& flags);

  // Returns the command line's prompts in order, and then the file's. Throws if there are none.
  std::vector<Prompt> Read() const;

 private:
  std::vector<Prompt> inline_;
  std::string path_;
  PromptsFile file_;
};

}  // namespace reprofarm
