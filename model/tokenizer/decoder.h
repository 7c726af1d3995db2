// The `decoder` of a tokenizer.json: from the spellings of tokens back to text.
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

  bool adds_spaces_ = false;  // Before each token: what the library does without a decoder.
  bool is_byte_level_ = false;
  std::string space_mark_;  // The character that stands for a space, if one does.
  bool reads_byte_tokens_ = false;
};

}  // namespace reprofarm
