// The `added_tokens` of a tokenizer.json are cut out of the text whole, before any merging.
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
  // A token is looked for in either the raw text or the normalized text.
  enum class Pass { kRaw, kNormalized };

  // A piece is an added token or the text between two. That text is never empty.
  struct Piece {
    std::optional<int32_t> id;
    std::string_view text;
    bool is_at_start = false;
  };

  AddedTokens(const JsonValue& tokenizer, const BytePairModel& model, const Normalizer& normalizer);

  // `text` must be valid UTF-8. The pieces point into it.
  std::vector<Piece> Cut(std::string_view text, Pass pass) const;
  // Returns null if the id is not that of an added token.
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
    StringFinder finder;  // It finds the spellings of `tokens`.
  };

  void Index(Group& group) const;

  JsonPlace place_;
  std::map<int32_t, std::string> spellings_;
  Group raw_;
  Group normalized_;
};

}  // namespace reprofarm
