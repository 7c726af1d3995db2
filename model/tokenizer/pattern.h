// The string or regular expression that a Split or a Replace stage looks for.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/tokenizer/limits.h"

namespace reprofarm {

// A pattern is immutable, so threads may share one.
class TextPattern {
 public:
  struct Stretch {
    size_t begin;
    size_t end;
    bool is_match;
  };

  // Reads {"String": ...} or {"Regex": ...}.
  static TextPattern Read(const JsonValue& json);
  static TextPattern Literal(std::string_view text, const JsonValue& place);
  static TextPattern Regex(std::string_view regex, const JsonValue& place);

  // Returns the matches and the text between them, in order. Only a match can be empty. `text` must
  // be valid UTF-8, and must not be empty.
  std::vector<Stretch> Cut(std::string_view text, TextBudget& budget) const;
  std::string Replace(std::string_view text, std::string_view content, TextBudget& budget) const;

 private:
  class Program;

  TextPattern(std::string_view source, const JsonValue& place);

  JsonPlace place_;
  std::string source_;
  std::shared_ptr<const Program> program_;  // It is null for a literal.
};

}  // namespace reprofarm
