// These limits keep the time and memory of encoding near-linear in the prompt's length, whatever
// the tokenizer.json says.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>

#include "base/json_reader.h"

namespace reprofarm {

constexpr size_t kMaxPromptBytes = size_t{4} << 20;
constexpr size_t kMaxTokenBytes = 4096;
constexpr size_t kMaxAddedTokenBytes = size_t{2} << 20;  // This counts all added tokens together.
constexpr size_t kMaxStages = 16;                        // Each section may have this many.
constexpr size_t kMaxPatternBytes = 1024;
constexpr size_t kMaxTemplateTokens = 64;
constexpr size_t kMaxTemplateNameBytes = 256;

// All stages together may spend this much on each byte of a prompt.
constexpr int64_t kMaxGrowthPerByte = 8;
constexpr int64_t kMaxMatchStepsPerByte = 256;
constexpr int64_t kMaxMicrosecondsPerByte = 10;
// A prompt counts as this much longer than it is, so that a short one has room for fixed costs.
constexpr int64_t kBudgetSlackBytes = 1024;
constexpr int64_t kBudgetSlackMicroseconds = 1'000'000;

// Names the place of a value in its file, for errors. Unlike a JsonValue, it does not keep the
// document in memory.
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

// Tracks how much growth, matching and time the encoding of one text may still use. One thread uses
// a budget.
class TextBudget {
 public:
  explicit TextBudget(size_t text_bytes)
      : growth_(kMaxGrowthPerByte * (static_cast<int64_t>(text_bytes) + kBudgetSlackBytes)),
        steps_(kMaxMatchStepsPerByte * (static_cast<int64_t>(text_bytes) + kBudgetSlackBytes)),
        microseconds_(kMaxMicrosecondsPerByte * static_cast<int64_t>(text_bytes) +
                      kBudgetSlackMicroseconds) {}

  // Accounts for a stage that writes `after` bytes in place of `before`. Throws if that overspends.
  void Rewrite(size_t before, size_t after, const JsonPlace& stage) {
    if (after > before) growth_ -= static_cast<int64_t>(after - before);
    if (growth_ < 0) {
      throw stage.Bad("makes the text grow by more than ", kMaxGrowthPerByte, " times its length");
    }
  }

  // Accounts for steps of a pattern. Throws if that overspends. A step can hide a scan of the text,
  // as in "a*+b", so this also checks the processor time now and then.
  void TakeSteps(int64_t count, const JsonPlace& pattern) {
    steps_ -= count;
    if (steps_ < 0) {
      throw pattern.Bad("matching takes more than ", kMaxMatchStepsPerByte,
                        " steps for each byte of the text");
    }
    if (steps_ / kStepsPerTimeCheck == (steps_ + count) / kStepsPerTimeCheck) return;
    if (!deadline_) deadline_ = ThreadMicroseconds() + microseconds_;
    if (ThreadMicroseconds() > *deadline_) {
      throw pattern.Bad("matching takes more than ", kMaxMicrosecondsPerByte,
                        " microseconds for each byte of the text");
    }
  }

 private:
  static constexpr int64_t kStepsPerTimeCheck = 256;

  static int64_t ThreadMicroseconds() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (time.tv_sec * 1'000'000) + (time.tv_nsec / 1000);
  }

  int64_t growth_;
  int64_t steps_;
  int64_t microseconds_;
  std::optional<int64_t> deadline_;  // The first check sets it.
};

}  // namespace reprofarm
