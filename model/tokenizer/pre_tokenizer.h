// The `pre_tokenizer` of a tokenizer.json: cuts text into the words that merges stay inside.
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
    std::string text;  // Valid UTF-8, and not empty.
    bool starts_prompt;
  };
  // Appends the words that one word becomes.
  using Stage = std::function<void(Word, TextBudget&, std::vector<Word>&)>;

  PreTokenizer(const JsonValue& tokenizer, const Normalizer& normalizer);

  // The words, spelt as in the vocabulary.
  std::vector<Word> Split(Word whole, TextBudget& budget) const;

 private:
  std::vector<Stage> stages_;
};

}  // namespace reprofarm
