// The `normalizer` of a tokenizer.json rewrites text before it is split into words.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "model/tokenizer/limits.h"

namespace reprofarm {

class Normalizer {
 public:
  using Stage = std::function<std::string(std::string_view, TextBudget&)>;

  explicit Normalizer(const JsonValue& tokenizer);

  bool empty() const { return stages_.empty(); }
  // `text` must be valid UTF-8.
  std::string Apply(std::string_view text, TextBudget& budget) const;

 private:
  std::vector<Stage> stages_;
};

}  // namespace reprofarm
