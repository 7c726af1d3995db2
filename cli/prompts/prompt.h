// A prompt as its user gave it, and its token ids.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "model/checkpoint/source.h"

namespace reprofarm {

// A chat stays the JSON that its user wrote, since templates print its keys in their order.
struct Chat {
  std::string record;  // One JSON value.
  std::string path;    // A JSON list of the keys and indices that lead to the messages or the text.
};

struct Prompt {
  std::variant<std::string, Tokens, Chat> content;
  std::string place;  // For errors: "test.jsonl:12".

  bool IsPlainText() const { return std::holds_alternative<std::string>(content); }
  bool IsChat() const { return std::holds_alternative<Chat>(content); }
  bool NeedsTokenizer() const { return !std::holds_alternative<Tokens>(content); }

  // Runs `work`, and puts this prompt's place before the message of any Error.
  template <typename Work>
  auto Blame(Work work) const {
    try {
      return work();
    } catch (const Error& error) {
      throw BadInput(place, ": ", error.what());
    }
  }
};

// Makes a plain text a user's message. Any other prompt stays as it is.
void MakeChat(Prompt& prompt);

// `tokenizer` may be null if the prompt needs none. A chat is refused: ApplyChatTemplate turns it
// into tokens first. Errors start with the prompt's place.
Tokens TokensOf(const Prompt& prompt, const Tokenizer* tokenizer);
// The same, for a prompt that the model must be able to continue by `new_tokens` tokens.
Tokens EncodePrompt(const Prompt& prompt, const Tokenizer* tokenizer, const ModelConfig& config,
                    int64_t new_tokens);

}  // namespace reprofarm
