// The first stages of a tokenizer.json: the normalizer, and the cutting of text into words.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_reader.h"

namespace reprofarm {

// All text must be valid UTF-8.
class PreTokenizer {
 public:
  explicit PreTokenizer(const JsonValue& tokenizer);

  std::string Normalize(std::string_view text) const;
  std::vector<std::string> Split(std::string_view text) const;

 private:
  class Pattern;

  // Cuts each word at the edges of the pattern's matches, if there is a pattern.
  struct Stage {
    std::shared_ptr<const Pattern> pattern;
    bool adds_space = false;  // Before each word that starts without one.
  };

  void ReadNormalizer(const JsonValue& json);
  void ReadStage(const JsonValue& json);

  bool composes_ = false;  // NFC.
  bool is_byte_level_ = false;
  std::vector<Stage> stages_;
};

}  // namespace reprofarm
