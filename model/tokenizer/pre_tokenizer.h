// The `pre_tokenizer` of a tokenizer.json splits text into words. No merge crosses a word's edge.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/tokenizer/limits.h"
#include "model/tokenizer/normalizer.h"

namespace reprofarm {

class PreTokenizer {
 public:
  struct Word {
    std::string text;  // It is valid UTF-8, and is not empty.
    bool starts_prompt;
  };
  // A stage appends the words that one word becomes.
  using Stage = std::function<void(Word, TextBudget&, std::vector<Word>&)>;

  PreTokenizer(const JsonValue& tokenizer, const Normalizer& normalizer);

  // Returns the words, spelt as the vocabulary spells them.
  std::vector<Word> Split(Word whole, TextBudget& budget) const;

 private:
  std::vector<Stage> stages_;
};

}  // namespace reprofarm
