#include "agent/drill.h"

#include <unistd.h>

#include <csignal>
#include <utility>

namespace reprofarm {

const std::vector<std::string>& Drill::Names() {
  static const std::vector<std::string> kNames = {"flip", "intermittent", "hang", "crash"};
  return kNames;
}

Drill::Drill(std::string name) : name_(std::move(name)) {}

void Drill::BeginExecution() {
  constexpr int64_t kIntermittentPeriod = 4;
  if (name_ == "crash") raise(SIGKILL);
  while (name_ == "hang") pause();
  corrupting_ =
      name_ == "flip" || (name_ == "intermittent" && executions_ % kIntermittentPeriod == 1);
  ++executions_;
}

// The lowest bit of every row's first element, so that the fault is the same in any batch.
void Drill::Corrupt(Backend& backend, const Matrix& output) const {
  for (int64_t row = 0; corrupting_ && row < output.rows; ++row) {
    std::byte lowest{};
    backend.Download(output.Row(row), {&lowest, 1});
    lowest ^= std::byte{1};
    backend.Upload({&lowest, 1}, output.Row(row));
  }
}

// The bit is high enough to survive the final rounding.
SelfCheck Drill::Corrupt(SelfCheck check) const {
  constexpr int kBit = 30;
  if (!corrupting_) return check;
  return {.residuals = check.residuals, .flip_m = 0, .flip_n = 0, .flip_bit = kBit};
}

}  // namespace reprofarm
