// The `added_tokens` of a tokenizer.json, which are cut out of the text whole, before any merging.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/tokenizer/bpe.h"
#include "model/tokenizer/limits.h"
#include "model/tokenizer/normalizer.h"
#include "model/tokenizer/string_finder.h"

namespace reprofarm {

class AddedTokens {
 public:
  // Which text a token is looked for in.
  enum class Pass { kRaw, kNormalized };

  // An added token, or the text between two, which is never empty.
  struct Piece {
    std::optional<int32_t> id;
    std::string_view text;
    bool is_at_start = false;
  };

  AddedTokens(const JsonValue& tokenizer, const BytePairModel& model, const Normalizer& normalizer);

  // `text` must be valid UTF-8. The pieces point into it.
  std::vector<Piece> Cut(std::string_view text, Pass pass) const;
  // Null for any other id.
  const std::string* Spelling(int32_t id) const;

 private:
  struct Token {
    int32_t id;
    bool is_single_word;
    bool strips_left;
    bool strips_right;
  };
  struct Group {
    std::vector<Token> tokens;
    StringFinder finder;  // Of their spellings.
  };

  void Index(Group& group) const;

  JsonPlace place_;
  std::map<int32_t, std::string> spellings_;
  Group raw_;
  Group normalized_;
};

}  // namespace reprofarm
