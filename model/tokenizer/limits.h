// What keeps the time and memory of encoding near-linear in the prompt, whatever the file says.
#pragma once

#include <cstdint>
#include <string>

#include "base/json_reader.h"

namespace reprofarm {

constexpr size_t kMaxPromptBytes = size_t{4} << 20;
constexpr size_t kMaxTokenBytes = 4096;
constexpr size_t kMaxAddedTokenBytes = size_t{2} << 20;  // Of all added tokens together.
constexpr size_t kMaxStages = 16;  // Of the normalizer, and of the pre-tokenizer.
constexpr size_t kMaxPatternBytes = 1024;
constexpr int kMaxRepeatCount = 64;  // The m and n of a pattern's {m,n}.
constexpr size_t kMaxTemplateTokens = 64;
constexpr size_t kMaxTemplateNameBytes = 256;

// What all stages together may spend on each byte of a prompt.
constexpr int64_t kMaxGrowthPerByte = 8;
constexpr int64_t kMaxMatchStepsPerByte = 256;
// A prompt counts as this much longer than it is, so that a short one has room for fixed costs.
constexpr int64_t kBudgetSlackBytes = 1024;

// Where a value stood in its file. Unlike a JsonValue, it does not keep the document in memory.
class JsonPlace {
 public:
  explicit JsonPlace(const JsonValue& value) : prefix_(value.Bad().what()) {}

  template <typename... Parts>
  Error Bad(const Parts&... parts) const {
    return BadInput(prefix_, parts...);
  }

 private:
  std::string prefix_;
};

// What is left to spend on one text.
class TextBudget {
 public:
  explicit TextBudget(size_t text_bytes)
      : growth_(kMaxGrowthPerByte * (static_cast<int64_t>(text_bytes) + kBudgetSlackBytes)),
        steps_(kMaxMatchStepsPerByte * (static_cast<int64_t>(text_bytes) + kBudgetSlackBytes)) {}

  // Accounts for a stage that writes `after` bytes in place of `before`. Throws if that overspends.
  void Rewrite(size_t before, size_t after, const JsonPlace& stage) {
    if (after > before) growth_ -= static_cast<int64_t>(after - before);
    if (growth_ < 0) {
      throw stage.Bad("makes the text grow by more than ", kMaxGrowthPerByte, " times its length");
    }
  }

  // False once the steps are overspent.
  [[nodiscard]] bool TakeSteps(int64_t count) {
    steps_ -= count;
    return steps_ >= 0;
  }

 private:
  int64_t growth_;
  int64_t steps_;
};

}  // namespace reprofarm
