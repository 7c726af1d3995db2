#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_reader.h"

namespace reprofarm {

using Tokens = std::vector<int32_t>;

class Tokenizer {
 public:
  Tokenizer() = default;
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;
  virtual ~Tokenizer() = default;

  // The result includes the tokenizer's special tokens. Text that is not UTF-8 is bad input.
  virtual Tokens Encode(std::string_view text) const = 0;
  // Puts no special tokens around the text, as a chat template has spelled them out already. Only a
  // tokenizer that has such tokens needs to override it.
  virtual Tokens EncodeVerbatim(std::string_view text) const { return Encode(text); }
  // The result may end inside a character. An unknown id adds nothing to it.
  virtual std::string Decode(const Tokens& tokens) const = 0;
};

// Reads a byte-level or byte-fallback BPE tokenizer.json. Throws ErrorKind::kBadInput, naming the
// component, for any other. Stored truncation and padding are not applied.
std::unique_ptr<Tokenizer> ParseTokenizer(const JsonValue& json);

}  // namespace reprofarm
