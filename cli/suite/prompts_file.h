// Prompts from a file, one a line: plain text, or JSON Lines as benchmark sets come.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "model/checkpoint/source.h"

namespace reprofarm {

struct Prompt {
  std::variant<std::string, Tokens> content;
  std::string place;  // For errors: "test.jsonl:12".

  bool IsText() const { return std::holds_alternative<std::string>(content); }
};

struct PromptsFile {
  Path path;
  // The key of each line's prompt, which is a text or a list of token ids. With a field, or a name
  // that ends in .jsonl, .ndjson or .json, the file is JSON Lines. The default field is "prompt".
  std::string field;
  int64_t limit = 0;  // The most prompts to read; all if 0.
};

// Passes over a byte order mark and blank lines, and takes any kind of line end. Throws
// ErrorKind::kBadInput with the file, the line and the cause.
std::vector<Prompt> ReadPrompts(const PromptsFile& file);

// `tokenizer` may be null if the prompt is no text. Errors start with the prompt's place.
Tokens TokensOf(const Prompt& prompt, const Tokenizer* tokenizer);
// The same, for a prompt that the model must be able to continue by `new_tokens` tokens.
Tokens EncodePrompt(const Prompt& prompt, const Tokenizer* tokenizer, const ModelConfig& config,
                    int64_t new_tokens);

}  // namespace reprofarm
