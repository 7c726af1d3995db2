#include "agent/worker/drill.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/format/suggest.h"
#include "proto/locations.h"

namespace reprofarm {
namespace {

void DisableCoreDump() { prctl(PR_SET_DUMPABLE, 0); }

template <typename Word>
void ChangeWord(Backend& backend, void* address, Word kept, Word flipped) {
  Word word = 0;
  backend.Download(address, std::as_writable_bytes(std::span(&word, 1)));
  word = (word & kept) ^ flipped;
  backend.Upload(std::as_bytes(std::span(&word, 1)), address);
}

}  // namespace

const std::vector<std::string>& Drill::Names() {
  static const std::vector<std::string> kNames = {"flip", "intermittent", "zero",  "memory",
                                                  "hang", "crash",        "stray", "slow"};
  return kNames;
}

Drill::Drill(const std::string& text) : name_(text.substr(0, text.find(':'))) {
  if (!text.empty() && std::ranges::count(Names(), name_) == 0) {
    throw BadInput("unknown fault \"", name_, '"', Suggest(name_, Names()));
  }
  if (name_ != text) aim_ = DrillAim::Parse(name_, text.substr(name_.size() + 1));
}

void Drill::BeginTask(Backend& backend, int attempt) const {
  if (name_ != "stray" || attempt > 1) return;
  ++hits_;
  DisableCoreDump();
  constexpr int64_t kColumns = 1024;
  backend.FingerprintRows(Tensor::RowMajor(nullptr, DType::kF32, 1, kColumns));
}

void Drill::BeginExecution(std::string_view unit) {
  constexpr int64_t kIntermittentPeriod = 4;
  if (name_ == "crash") {
    DisableCoreDump();
    std::abort();
  }
  while (name_ == "hang") pause();
  ++executions_;
  const bool is_screen = !unit.empty() && unit != kMemoryUnit;
  corrupting_ = name_ == "memory" ? unit == kMemoryUnit
                                  : name_ == "flip" || name_ == "intermittent" || name_ == "zero";
  if (aim_.IsAtScreens() && (!is_screen || (!aim_.unit.empty() && aim_.unit != unit)))
    corrupting_ = false;
  if (!corrupting_) return;
  ++executions_in_aim_;
  if (aim_.every > 0) {
    corrupting_ = executions_in_aim_ % aim_.every == 0;
  } else if (name_ == "intermittent") {
    corrupting_ = executions_in_aim_ % kIntermittentPeriod == 2;
  }
}

void Drill::Delay() const {
  if (name_ != "slow") return;
  NoteHit();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
}

bool Drill::StopsWorker(int attempt) const {
  return name_ == "crash" || name_ == "hang" || (name_ == "stray" && attempt <= 1);
}

void Drill::DiscountHit() {
  if (std::exchange(last_execution_hit_, -1) == executions_) --hits_;
}

void Drill::NoteHit() const {
  if (std::exchange(last_execution_hit_, executions_) != executions_) ++hits_;
}

void Drill::Corrupt(const std::function<void()>& flip) const {
  if (!DisturbsEveryOutput()) return;
  NoteHit();
  flip();
}

void Drill::Spoil(Backend& backend, float* element, int64_t bit) const {
  NoteHit();
  name_ == "zero" ? ChangeWord<uint32_t>(backend, element, 0, 0)
                  : ChangeWord<uint32_t>(backend, element, ~0U, 1U << bit);
}

// It takes the lowest bit of every row's first element, so that the fault is the same in any batch.
void Drill::Corrupt(Backend& backend, const Matrix& output) const {
  for (int64_t row = 0; DisturbsEveryOutput() && row < output.rows; ++row)
    Spoil(backend, output.Row(row), 0);
}

ScreenFault Drill::PlantedFault() const {
  if (!DisturbsEveryOutput()) return {};
  NoteHit();
  return {.effect = name_ == "zero" ? ScreenFault::Effect::kZero : ScreenFault::Effect::kFlip,
          .sm = static_cast<int>(aim_.sm),
          .band = static_cast<int>(aim_.band)};
}

void Drill::Corrupt(Backend& backend, std::span<const PatternRun> runs) const {
  for (const PatternRun& run : runs) {
    const int64_t i = (aim_.offset / int64_t{sizeof(uint64_t)}) - run.first;
    if (!DisturbsEveryOutput() || i < 0 || i >= run.count) continue;
    NoteHit();
    name_ == "zero"
        ? ChangeWord<uint64_t>(backend, run.words + i, 0, 0)
        : ChangeWord<uint64_t>(backend, run.words + i, ~uint64_t{0}, uint64_t{1} << aim_.bit);
  }
}

// The bit is high enough to survive the final rounding.
SelfCheck Drill::PlantedFlip() const {
  constexpr int kBit = 30;
  if (!DisturbsEveryOutput()) return {};
  NoteHit();
  return {.flip_m = 0, .flip_n = 0, .flip_bit = kBit};
}

void Drill::Corrupt(Backend& backend, const TracePoint& point) const {
  if (!corrupting_ || !is_aimed() || point.layer != aim_.layer ||
      point.operation != aim_.operation || aim_.column >= point.output.columns) {
    return;
  }
  for (int64_t row = 0; row < std::ssize(point.tokens); ++row) {
    if (point.tokens[row].position == aim_.position)
      Spoil(backend, point.output.Row(row) + aim_.column, aim_.bit);
  }
}

}  // namespace reprofarm
