// --prompt, --tokens, --chat, and --prompts-file with its settings.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/flags/command.h"
#include "cli/prompts/prompts_file.h"
#include "model/checkpoint/named_model.h"

namespace reprofarm {

// A command calls Read, opens its model with the query from WithNeeds, and then calls Encode.
class PromptFlags {
 public:
  void Declare(Flags& flags);

  // Reads the command line's prompts in order, and then the file's. Throws if there are none.
  void Read();

  bool NeedsTokenizer() const;
  // Returns the query, with the model's files that these prompts need.
  ModelQuery WithNeeds(ModelQuery query) const;

  // Returns the token ids of each prompt, which the model must be able to continue by `new_tokens`
  // tokens. `tokenizer` may be null unless NeedsTokenizer().
  std::vector<Tokens> Encode(const NamedModel& model, const Tokenizer* tokenizer,
                             int64_t new_tokens);
  // The same with no model to check the ids against. `folder` is where a chat template would be.
  std::vector<Tokens> Encode(const Path& folder, const Tokenizer& tokenizer);

 private:
  void ApplyTemplate(const Path& folder, const Tokenizer* tokenizer);

  std::vector<Prompt> prompts_;
  std::string path_;
  PromptsFile file_;
};

}  // namespace reprofarm
