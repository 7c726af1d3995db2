#include "cli/prompts/prompt.h"

#include <nlohmann/json.hpp>

#include "base/format/printable.h"
#include "model/engine/generation.h"

namespace reprofarm {

void MakeChat(Prompt& prompt) {
  if (!prompt.IsPlainText()) return;
  const std::string& text = std::get<std::string>(prompt.content);
  if (!IsUtf8(text)) {
    throw BadInput(prompt.place, ": the prompt \"", Printable(text, 60), "\" is not UTF-8");
  }
  prompt.content = Chat{.record = nlohmann::json(text).dump(), .path = "[]"};
}

Tokens TokensOf(const Prompt& prompt, const Tokenizer* tokenizer) {
  if (prompt.IsChat()) throw BadInput(prompt.place, ": is a chat, which needs a chat template");
  if (!prompt.IsPlainText()) return std::get<Tokens>(prompt.content);
  return prompt.Blame([&] { return tokenizer->Encode(std::get<std::string>(prompt.content)); });
}

Tokens EncodePrompt(const Prompt& prompt, const Tokenizer* tokenizer, const ModelConfig& config,
                    int64_t new_tokens) {
  Tokens tokens = TokensOf(prompt, tokenizer);
  prompt.Blame([&] { CheckPrompt(config, tokens, new_tokens); });
  return tokens;
}

}  // namespace reprofarm
