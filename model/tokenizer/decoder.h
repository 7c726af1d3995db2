// The `decoder` of a tokenizer.json turns the spellings of tokens back into text.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/json_reader.h"

namespace reprofarm {

// Tokens are decoded as the continuation of a prompt. So a leading space is kept, where the library
// strips it from the start of a whole text.
class TokenDecoder {
 public:
  explicit TokenDecoder(const JsonValue& tokenizer);

  std::string Decode(std::span<const std::string_view> spellings) const;

 private:
  std::string TextOf(std::string_view spelling) const;

  bool adds_spaces_ = false;  // Without a decoder, the library puts a space before each token.
  bool is_byte_level_ = false;
  std::string space_mark_;  // This character stands for a space. It is empty if none does.
  bool reads_byte_tokens_ = false;
};

}  // namespace reprofarm
