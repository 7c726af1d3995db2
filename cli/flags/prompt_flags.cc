#include "cli/flags/prompt_flags.h"

#include <algorithm>

namespace reprofarm {

void PromptFlags::Declare(Flags& flags) {
  const auto place = [this](const char* flag) {
    return Cat(flag, " (sequence ", inline_.size() + 1, ')');
  };
  flags
      .Add("--prompt", "TEXT", "A prompt; repeatable",
           [this, place](const std::string& text) { inline_.push_back({text, place("--prompt")}); })
      .Repeatable();
  flags
      .Add("--tokens", "1,2,3", "A prompt as token ids; repeatable",
           [this, place](const std::string& text) {
             const std::vector<int64_t> ids = ParseIntegers(text, 0, INT32_MAX);
             inline_.push_back({Tokens(ids.begin(), ids.end()), place("--tokens")});
           })
      .Repeatable();
  flags.Text("--prompts-file", "FILE", "A prompt on each line, as text or as JSON Lines", path_);
  flags.Text("--prompt-field", "KEY", "Where a line of JSON has its prompt (default: prompt)",
             file_.field);
  flags.Integer("--max-prompts", "Take only the file's first prompts", file_.limit, 1, INT32_MAX);
}

std::vector<Prompt> PromptFlags::Read() const {
  std::vector<Prompt> prompts = inline_;
  if (!path_.empty()) {
    std::ranges::move(ReadPrompts({.path = path_, .field = file_.field, .limit = file_.limit}),
                      std::back_inserter(prompts));
  } else if (!file_.field.empty() || file_.limit > 0) {
    throw BadInput("--prompt-field and --max-prompts need --prompts-file");
  }
  if (prompts.empty()) throw BadInput("give at least one --prompt, --tokens or --prompts-file");
  return prompts;
}

}  // namespace reprofarm
