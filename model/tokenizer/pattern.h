// What a Split or a Replace looks for: a string, or a regular expression.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/tokenizer/limits.h"

namespace reprofarm {

// Never matches the empty text. Immutable, so threads may share one.
class TextPattern {
 public:
  struct Stretch {
    size_t begin;
    size_t end;
    bool is_match;
  };

  // {"String": ...} or {"Regex": ...}.
  static TextPattern Read(const JsonValue& json);
  static TextPattern Literal(std::string_view text, const JsonValue& place);
  static TextPattern Regex(std::string_view regex, const JsonValue& place);

  // The matches and the text between them, in order. `text` must be valid UTF-8.
  std::vector<Stretch> Cut(std::string_view text, TextBudget& budget) const;
  std::string Replace(std::string_view text, std::string_view content, TextBudget& budget) const;

 private:
  class Program;

  TextPattern(std::string_view source, const JsonValue& place);

  JsonPlace place_;
  std::string source_;
  std::shared_ptr<const Program> program_;  // Null for a literal.
};

}  // namespace reprofarm
